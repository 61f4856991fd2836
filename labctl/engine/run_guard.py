"""Asks the pull-in guard about each stage of a run, in the chamber as it is."""

import math
from collections.abc import Callable, Iterator, Mapping

from labctl.bench import BenchFile
from labctl.bench.travel import PullIn, check_travel
from labctl.core.errors import LimitError
from labctl.core.steps import Action, Measure, Play, Set

from .field_limits import only_field_for
from .request import Request
from .tasks import Stage

BEYOND_TWIN = ", which is more than its twin has seen"
# The guard's margin covers this much change in the chamber.
_PRESSURE_SHARE, _KELVINS = 0.04, 0.1


class RunGuard:
    """`poll` may raise, to cancel a check."""

    def __init__(self, request: Request, file: BenchFile, poll: Callable[[], None]) -> None:
        self._request, self._poll = request, poll
        setup = request.experiment.setup
        # What is believed of the device can refuse more than the bench file's model, never less.
        stated = [file.setups[request.setup]] * file.has_model(request.setup)
        believed = bool(stated or getattr(setup, "twin", None)) and setup not in stated
        self._models = stated + [setup] * believed
        self._passed: tuple[Stage, Set, str] | None = None

    def check(self, stage: Stage, readings: Mapping[str, float]) -> str:
        """Return what the guard found, in words. `readings` stand for what the plan leaves alone.

        Asking again costs nothing while the stage and the chamber stay the same.
        """
        if self._request.options.allow_pull_in:
            return "WITHOUT THE PULL-IN GUARD"
        if not self._models:
            return "which has no model to predict the travel"
        start = Set(**chamber_of(readings) | stage.conditions.targets())
        if not (self._passed and self._passed[0] is stage and _alike(self._passed[1], start)):
            self._passed = stage, start, self._predict(stage, start)
        return self._passed[2]

    def _predict(self, stage: Stage, start: Set) -> str:
        def actions() -> Iterator[Action | None]:
            yield start
            for tasks in stage.tasks():
                self._poll()
                for task in tasks:
                    plays = isinstance(task.action, Play | Measure)
                    if not plays or (task.opens and not getattr(task.action, "continues", False)):
                        yield None
                    yield task.action

        experiment = self._request.experiment
        try:
            travel = max(check_travel(actions, model) for model in self._models)
        except PullIn as error:
            reason = f"{error}. To pull it in on purpose, set allow_pull_in"
            name = only_field_for(error.quantity, type(experiment))
            raise (LimitError(fields={name: reason}) if name else LimitError(reason)) from None
        beyond = BEYOND_TWIN * (travel > experiment.setup.known_travel)
        is_guess = getattr(experiment.setup, "travel_is_guessed", False)
        guess = ". That is a GUESS until travel_gain is set" * is_guess
        return f"with travel up to {travel:.0%} of the gap{beyond}{guess}"


def chamber_of(readings: Mapping[str, float]) -> dict[str, float]:
    """The readings on which the travel depends."""
    return {name: readings[name] for name in ("pressure", "temperature") if name in readings}


def _alike(one: Set, other: Set) -> bool:
    return math.isclose(
        one.pressure or 0, other.pressure or 0, rel_tol=_PRESSURE_SHARE
    ) and math.isclose(one.temperature or 0, other.temperature or 0, abs_tol=_KELVINS)
