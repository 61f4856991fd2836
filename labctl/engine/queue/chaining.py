"""What a finished run can hand on to another experiment."""

from typing import Any

from labctl.devices.beam.setup import BeamSetup
from labctl.devices.device import check_measured
from labctl.devices.setup import parse_setup
from labctl.devices.beam.twin import WORST_MISFIT
from labctl.storage import Run

from labctl.engine.catalogue import find_experiment
from labctl.engine.experiment import Experiment
from labctl.bench.safety.limits import only_field_for


def carry(
    run: Run, experiment: str | type[Experiment], *, real_bench: bool = False
) -> dict[str, Any]:
    """Settings for `experiment`, from what `run` found. Empty if it has nothing of use to it.

    With `real_bench`, the resonance of a simulated run is refused.
    """
    kind = find_experiment(experiment) if isinstance(experiment, str) else experiment
    if run.status != "finished":
        return {}
    offered = kind.takes_from(run, _files(run, kind) | _resonance(run, kind))
    if real_bench and "nominal_f0" in offered:
        check_measured(run.path, "carry")
    return offered | ({"sample": run.sample} if offered and run.sample else {})


def _files(run: Run, kind: type[Experiment]) -> dict[str, Any]:
    """A run of train-extractor is an `extractor`, and one with a table is a study's `file`."""
    if run.experiment.startswith("train-"):
        name = run.experiment.removeprefix("train-")
        return {name: str(run.path)} if name in kind.model_fields else {}
    is_reader = "file" in kind.model_fields and not kind.drives_bench()
    has_table = run.tables and run.streams[run.tables[0]].rows
    fits = run.experiment.startswith(kind.reads_runs_of)
    return {"file": str(run.path)} if is_reader and has_table and fits else {}


def _resonance(run: Run, kind: type[Experiment]) -> dict[str, Any]:
    f0, q = run.results.get("f0"), run.results.get("q")
    if not isinstance(f0, float) or kind.device != "beam":
        return {}
    if not kind.drives_bench() and kind.needs_setup is Experiment.needs_setup:
        return {"f0": f0} if "f0" in kind.model_fields else {}
    settings: dict[str, Any] = {"nominal_f0": float(f"{f0:.9g}")}
    if isinstance(q, float):
        settings["nominal_q"] = float(f"{q * _to_usual_pressure(run):.5g}")
    if run.experiment == "identify" and run.results["check_error"] <= WORST_MISFIT:
        settings["twin"] = str(run.path)
    # One without a fixed default takes its own from the nominal values.
    if (frequency := kind.model_fields.get("frequency")) and frequency.default is not None:
        settings["frequency"] = settings["nominal_f0"]
    # f0 and Q hold only where they were measured.
    for quantity, value in _operating_point(run).items():
        if name := only_field_for(quantity, kind):
            settings[name] = value
    return settings


def _operating_point(run: Run) -> dict[str, float]:
    given = {name: run.parameters.get(name) for name in ("pressure", "temperature")}
    given["bias"] = run.parameters.get("vdc")
    return {quantity: value for quantity, value in given.items() if value is not None}


def _to_usual_pressure(run: Run) -> float:
    """A set-up's nominal Q is that at its usual pressure."""
    setup = parse_setup(run.setup_values) if run.setup_values else None
    if isinstance(setup, BeamSetup) and setup.pressure:
        measured_at = _operating_point(run).get("pressure", setup.pressure)
        return setup.model.q(setup.pressure) / setup.model.q(measured_at)
    return 1.0
