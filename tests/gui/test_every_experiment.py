"""Every installed experiment runs from its generated form."""

from pathlib import Path

import numpy as np
import pytest
from qtpy.QtCore import QPoint

from labctl.engine import experiment_names, find_experiment
from labctl.gui.forms import Form

pytestmark = pytest.mark.usefixtures("pool_of_one")


def decay_file(user):
    time = np.arange(4000) / 1e5
    volts = np.exp(-time / 0.01) * np.sin(2 * np.pi * 5e3 * time)
    volts += np.random.default_rng(0).normal(0, 0.01, len(time))
    np.savetxt("decay.csv", np.c_[time, volts], delimiter=",", header="time (s),signal (V)")
    return Path("decay.csv")


def run_of(experiment):
    """The file of a small run of another experiment, which is made if no test has yet."""
    return lambda user: small_run(user, experiment).path


# Small settings for each experiment, as typed into its form. A function is called for its value.
SMALL = {
    "accelerometer-test": {"wafer": 5, "extractor": run_of("train-extractor")},
    "amplitude-sweep": {"points": 21},
    "bias-sweep": {"points": 3},
    "calibrate-readout": {"parts": 5},
    "classify": {"readout": run_of("digits"), "count": 3},
    "digit-states": {"count": 30, "protocol": "paper", "folds": 2},
    "digits": {"count": 100, "seed": 1},
    "digits-vs-drive": {"count": 30, "points": 2, "verify": 1},
    "digits-vs-q": {"count": 30, "points": 2, "verify": 1},
    "dynamics": {"points": 3, "cycles": 200},
    "extract": {"file": run_of("accelerometer-test"), "extractor": run_of("train-extractor")},
    "fit-ringdown": {"file": decay_file},
    "fit-sweep": {"file": run_of("sweep")},
    "fit-tensile": {},
    "identify": {},
    "loopback": {},
    "optimize-design": {"model": "linear", "points": 1000, "suggest": 1},
    "process-window": {"model": "power-law", "draws": 100},
    "qualify": {"model": "power-law", "draws": 100},
    "q-vs-pressure": {"points": 3},
    "reservoir": {"task": "parity", "count": 200, "nodes": 10},
    "ringdown": {"repeats": 2},
    "select-variables": {"steps": 50, "shortlist": 4},
    "sweep": {"points": 61, "vac": "400 mV"},
    "train-extractor": {"parts": 2000},
    "tune-reservoir": {"task": "parity", "count": 200, "nodes": 10, "trials": 5, "verify": 1},
    "uq-study": {"studies": "noise", "methods": "polynomial"},
}
RUNS = {}


def small_run(user, name):
    """Run and looked at once, whichever test asks first."""
    if name not in RUNS:
        assert name in SMALL, f"add small settings for {name} to the table"
        fields = {
            key: value(user) if callable(value) else value for key, value in SMALL[name].items()
        }
        run, page = user.run(name, sample="<b>A", **fields), user.window.experiment
        assert user.status() == f"Finished. Saved as {run.path.name}", user.error()
        assert page.results.texts.keys() & run.results.keys()
        assert [chart.plot.title for chart in page.plots.charts] == [p.title for p in run.plots()]
        assert not user.window.grab().isNull()
        assert user.reading("bias") == "0 V"
        RUNS[name] = run
    return RUNS[name]


@pytest.mark.parametrize("name", experiment_names())
def test_it_runs_from_its_form_which_takes_its_settings_back(user, name):
    run = small_run(user, name)
    assert (run.experiment, run.status, run.sample) == (name, "finished", "<b>A")
    kind = find_experiment(name)
    (form := Form(kind.specs())).fill(run.parameters)
    assert kind(**form.values()).model_dump(mode="json") == run.parameters


def test_a_drawn_digit_gets_the_beams_answer(user):
    prompt, results = user.window.prompt, user.window.experiment.results
    user.fill("classify", readout=run_of("digits")(user), draw=True)
    job = user.start()
    user.until(prompt.pad.isVisible)
    angles = np.linspace(0, 2 * np.pi, 20)
    ring = [QPoint(round(84 + 40 * np.cos(a)), round(84 + 60 * np.sin(a))) for a in angles]
    user.drag(prompt.pad, *ring)
    user.click(prompt.confirm)
    user.until(lambda: prompt.pad.isVisible() and "prediction" in results.texts)
    assert results.texts["prediction"] == "0"
    user.click(prompt.confirm)
    assert user.finish(job).status == "finished"
