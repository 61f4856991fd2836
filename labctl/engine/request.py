"""Turns what a user asked for into a checked experiment, bound to a set-up and a seed."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from labctl.bench import BenchFile
from labctl.bench.limits import check_limit
from labctl.core.errors import InputError, LimitError

from .catalogue import find_experiment
from .experiment import Experiment
from .options import RunOptions

Runnable = str | Experiment | type[Experiment]
_RESERVED = {*RunOptions.model_fields, "bench", "json", "help"}


@dataclass(frozen=True)
class Request:
    experiment: Experiment
    options: RunOptions
    setup: str
    """Empty for a study."""
    seed: int


def prepare(runnable: Runnable, settings: Mapping[str, Any], file: BenchFile) -> Request:
    """`settings` holds the experiment's parameters and the run's options together."""
    parameters = dict(settings)
    given = {name: parameters.pop(name) for name in RunOptions.model_fields if name in parameters}
    if isinstance(runnable, Experiment):
        parameters = runnable.model_dump() | parameters
        runnable = type(runnable)
    kind = find_experiment(runnable) if isinstance(runnable, str) else runnable
    if taken := _RESERVED & set(kind.model_fields):
        raise InputError(f"rename the parameter {taken.pop()}: every run has such an option")
    if hasattr(kind, "analyze") and kind.analyse is Experiment.analyse:
        raise InputError(f"{kind.__name__} has a method analyze; labctl calls it analyse")
    experiment, options = kind(**parameters), RunOptions.parse(given)
    seed = secrets.randbelow(10**9) if options.seed is None else options.seed
    setup = file.choose_setup(kind.device, options.setup) if kind.drives_bench() else ""
    experiment = experiment.bound(file.setups.get(setup), seed)
    if setup:
        _check_limits(experiment)
    return Request(experiment, options, setup, seed)


def _check_limits(experiment: Experiment) -> None:
    """Refuse by name each parameter that is declared with a limit and lies beyond it."""
    reasons = {}
    for spec in experiment.specs():
        if spec.limit and (value := getattr(experiment, spec.name)) is not None:
            try:
                check_limit(spec.limit, value, experiment.setup)
            except LimitError as error:
                reasons[spec.name] = str(error)
    if reasons:
        raise LimitError(fields=reasons)
