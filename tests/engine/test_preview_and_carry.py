from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Axis, Bars, Experiment, Image, Line, Play, Plot, Points, Result, Tiles, tone
from labctl.core.events import Live


def test_a_preview_agrees_with_the_run_and_leaves_no_trace(bench, events):
    settings = {"points": 20, "dwell": 0.05, "vac": 0.7, "vdc": -20, "raw": True}
    with labctl.Bench(connect=False) as unconnected:
        preview = unconnected.preview("amplitude-sweep", **settings)
    assert list(Path().iterdir()) == []
    run = bench.run("amplitude-sweep", **settings)
    assert preview.bench_time == pytest.approx(run.results["bench_time"])
    assert (preview.peak_voltage, preview.waiting_time, preview.adaptive) == (20.7, 2, False)
    assert preview.disk_bytes == pytest.approx(run.path.stat().st_size, rel=0.15)
    with pytest.raises(labctl.LimitError, match="largest safe"):
        bench.preview("sweep", vac=4, start=189e3, stop=193e3, points=81, direction="up")


@pytest.mark.parametrize("name", ["identify", "ringdown"])
def test_an_adaptive_run_stays_below_its_preview(bench, name):
    preview = bench.preview(name)
    assert preview.adaptive
    run = bench.run(name, seed=1)
    assert 0 < run.read("plays")["peak"].max() <= preview.peak_drive <= 1
    assert 0.5 < preview.bench_time / run.results["bench_time"] < 2


def test_a_stopped_run_keeps_its_plots(bench, events):
    series = [
        Line([1e-9, 2e-9], [np.nan, 0.1], "a", guide=True),
        Points(np.arange(2), [3, 4], low=[2, 3], high=[4, 5]),
        Bars(np.array(["x", "é"]), [1, 2]),
        Image(np.eye(2, dtype="f4")),
        Tiles([], [], [], names=["good"]),
    ]
    drawn = Plot("All", series, Axis("t", "s", (np.float32(0), 1), log=True))

    class Drawn(Result):
        def plots(self):
            return [drawn]

    class Drawing(Experiment):
        def plan(self):
            return [Play(tone(189e3, 0.01, 0.01))] * 1000

        def analyse(self, recording):
            return (Drawn() for _ in recording)

    job = bench.start(Drawing, realtime=True)
    events.wait_for(Live)
    job.abort()
    (kept,) = (run := job.wait()).plots()
    assert (run.status, kept.title, kept.x, kept.y) == ("aborted", "All", drawn.x, drawn.y)
    for before, after in zip(series, kept.series, strict=True):
        assert type(after) is type(before)
        np.testing.assert_equal(vars(after), vars(before))


def test_a_resonance_that_the_set_up_has_wrong_is_carried(bench_file):
    with labctl.Bench(bench_file({'"189.146 kHz"': '"188 kHz"', "q = 1500": "q = 700"})) as bench:
        found = bench.run("identify", sample="A1", pressure=200)
        carried = labctl.carry(found, "amplitude-sweep")
        assert (carried["sample"], carried["pressure"], carried["vdc"]) == ("A1", 200, 30)
        assert carried["nominal_q"] == pytest.approx(1486.5, rel=0.02)
        run = bench.run("amplitude-sweep", **carried, points=5)
        assert run.read("plays")["frequency"][0] == pytest.approx(189_146 * 1.00188, abs=15)
        assert run.setup_values["twin"] == str(found.path)
        assert run.setup_values["limits"] == found.setup_values["limits"]
        assert labctl.replay(run.path).results == run.results
        with pytest.raises(labctl.InputError, match=r"twin: .* not a finished run of identify"):
            bench.validate("sweep", twin=run.path)
    assert labctl.carry(found, "accelerometer-test") == {}
    assert "pressure" not in labctl.carry(found, "digits")
    assert labctl.carry(found, "fit-ringdown").keys() == {"f0", "sample"}


def test_a_readout_and_a_table_are_carried(bench):
    trained, swept = bench.run("digits", count=20, folds=2), bench.run("sweep", points=41, vac=0.05)
    assert labctl.carry(trained, "classify") == {"readout": str(trained.path)}
    assert labctl.carry(trained, "fit-sweep") == labctl.carry(swept, "classify") == {}
    assert labctl.carry(swept, "extract") == {}
    extractor = replace(trained, experiment="train-extractor", source="train-extractor")
    assert labctl.carry(extractor, "extract") == {"extractor": str(trained.path)}
    again = bench.run("fit-sweep", **labctl.carry(swept, "fit-sweep"))
    assert again.results["q"] == pytest.approx(swept.results["q"], rel=0.01)
