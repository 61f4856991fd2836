"""What a finished run hands on to another experiment."""

from typing import Any

from labctl.core.parameters import FieldSpec
from labctl.core.units import round_significant
from labctl.devices.device import check_measured, device_of, find_device, parse_setup
from labctl.devices.setup import KnownDevice
from labctl.engine.catalogue import experiment_names, find_experiment
from labctl.engine.experiment import Experiment
from labctl.storage import Run


def carry(
    run: Run, experiment: str | type[Experiment], *, real_bench: bool = False
) -> dict[str, Any]:
    """Return the settings that a finished run offers an experiment.

    Parameters
    ----------
    run : Run
        The earlier run.
    experiment : str or type
        The experiment that is to follow.
    real_bench : bool
        Refuse the resonance of a simulated run, because the settings are for a real bench.

    Returns
    -------
    dict
        Keywords for `labctl.run`. It is empty if the run has nothing of use to the experiment.

    Examples
    --------
    >>> found = bench.run("sweep", points=41, vac=0.1)
    >>> round(labctl.carry(found, "ringdown")["nominal_f0"], -3)
    189000.0
    """
    taker = find_experiment(experiment) if isinstance(experiment, str) else experiment
    if run.status != "finished":
        return {}
    # A file that only the run names is never loaded, since that would run its code.
    is_own = run.source in experiment_names() and run.experiment == run.source
    giver = find_experiment(run.source) if is_own else Experiment
    handed_on = giver.hands_on(run)
    offered = {name: value for name, value in handed_on.items() if name in taker.model_fields}
    if taker.drives_bench() or not run.experiment.startswith(taker.reads_runs_of):
        offered.pop(taker.data_parameter, None)
    if taker.device and find_device(taker.device).is_resonator:
        offered |= _resonance(run, giver, taker, handed_on)
    offered = taker.takes_from(run, offered)
    if real_bench and "nominal_f0" in offered:
        check_measured(run, "carry")
    return offered | ({"sample": run.sample} if offered and run.sample else {})


def _resonance(
    run: Run, giver: type[Experiment], taker: type[Experiment], handed_on: dict[str, Any]
) -> dict[str, Any]:
    """A run with the results f0 and q hands them on, with the conditions in which they hold."""
    f0, q = run.results.get("f0"), run.results.get("q")
    if not isinstance(f0, float):
        return {}
    if not taker.may_use_setup():
        return {"f0": f0} if "f0" in taker.model_fields else {}
    settings = {
        name: value for name, value in handed_on.items() if name in KnownDevice.model_fields
    }
    settings["nominal_f0"] = round_significant(f0, 9)
    conditions = _conditions(run, giver.specs() or taker.specs())
    if isinstance(q, float):
        if run.setup_values:
            q = device_of(parse_setup(run.setup_values)).nominal_q(q, conditions)
        settings["nominal_q"] = round_significant(q, 5)
    # A frequency without a fixed default takes its own from the nominal values.
    if (name := taker.field_for("frequency")) and taker.model_fields[name].default is not None:
        settings[name] = settings["nominal_f0"]
    fields = {taker.field_for(channel): value for channel, value in conditions.items()}
    return settings | {name: value for name, value in fields.items() if name}


def _conditions(run: Run, specs: tuple[FieldSpec, ...]) -> dict[str, float]:
    """Return the value of each channel for which the run had exactly one parameter."""
    limits = [spec.limit for spec in specs]
    return {
        spec.limit: value
        for spec in specs
        if spec.limit and spec.limit not in ("drive", "frequency") and limits.count(spec.limit) == 1
        if (value := run.parameters.get(spec.name)) is not None
    }
