"""Asks the pull-in guard about each stage of a run, in the chamber as it is."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from labctl.bench import BenchFile
from labctl.bench.safety.ringing import Ringing
from labctl.bench.safety.pull_in_guard import PullIn, Travel, check_travel, ringing_after
from labctl.core.errors import LimitError
from labctl.core.steps import Action, Measure, Play, Set

from labctl.bench.safety.limits import only_field_for
from labctl.engine.run.request import Request
from .validation import Stage

BEYOND_TWIN = ", which is more than its twin has seen"
# The guard's margin covers this much change in the chamber, and this much ringing in gaps.
_PRESSURE_SHARE, _KELVINS, _NEGLIGIBLE_RINGING = 0.04, 0.1, 1e-3


class _Passed(NamedTuple):
    stage: Stage
    start: Set
    travel: Travel


class RunGuard:
    """`poll` may raise, to cancel a check.

    A preview has no `ringing`, and takes a chamber that has not been read to be as usual.
    """

    def __init__(
        self,
        request: Request,
        file: BenchFile,
        poll: Callable[[], None],
        ringing: Ringing | None = None,
    ) -> None:
        self._request, self._poll = request, poll
        self._roles, self._ringing = file.instruments if ringing else (), ringing or Ringing(file)
        setup = request.experiment.setup
        # What is believed of the device can refuse more than the bench file's model, never less.
        stated = [file.setups[request.setup]] * file.has_model(request.setup)
        believed = bool(stated or getattr(setup, "twin", None)) and setup not in stated
        self._models = stated + [setup] * believed
        self._passed: _Passed | None = None
        self._playing: tuple[int, Travel] | None = None

    def check(self, stage: Stage, readings: Mapping[str, float]) -> str:
        """Return what the guard found, in words. `readings` stand for what the plan leaves alone.

        Asking again costs nothing while the stage and the chamber stay the same.
        """
        if self._request.options.allow_pull_in:
            return "WITHOUT THE PULL-IN GUARD"
        if not self._models:
            return "which has no model to predict the travel"
        start, passed = Set(**chamber_of(readings) | stage.conditions.targets()), self._passed
        experiment = self._request.experiment
        if not (passed and passed.stage is stage and _alike(passed.start, start)):
            try:
                self._passed = passed = _Passed(stage, start, self._predict(stage, start, 0.0))
            except PullIn as error:
                reason = f"{error}. To pull it in on purpose, set allow_pull_in"
                name = only_field_for(error.quantity, type(experiment))
                raise (LimitError(fields={name: reason}) if name else LimitError(reason)) from None
        beyond = BEYOND_TWIN * (passed.travel.peak > experiment.setup.known_travel)
        is_guess = getattr(experiment.setup, "travel_is_guessed", False)
        guess = ". That is a GUESS until travel_gain is set" * is_guess
        return f"with travel up to {passed.travel.peak:.0%} of the gap{beyond}{guess}"

    def begin_stage(self) -> float:
        """Return the seconds for which the device must ring down before the checked stage plays."""
        if not self._passed:
            return 0.0
        (stage, start, travel), name = self._passed, self._request.setup
        ringing, seconds = self._ringing.now(name, start), 0.0
        if ringing > _NEGLIGIBLE_RINGING:
            try:
                travel = self._predict(stage, start, ringing)
            except PullIn:
                seconds = self._time_to_rest(ringing, start)
        self._playing = self._ringing.begin(name, start, max(ringing, *travel)), travel
        return seconds

    def end_stage(self, is_whole: bool) -> None:
        """A stage that was cut short may leave the device at its largest travel."""
        if playing := self._playing:
            self._playing, (drive, travel) = None, playing
            left = travel.ringing if is_whole else max(travel)
            self._ringing.end(self._request.setup, drive, left)

    def _time_to_rest(self, ringing: float, start: Set) -> float:
        seconds = 1e-3
        for model in self._models:
            while ringing_after(ringing, seconds, model, start) > _NEGLIGIBLE_RINGING:
                seconds *= 1.2
        return seconds

    def _predict(self, stage: Stage, start: Set, ringing: float) -> Travel:
        def actions() -> Iterator[Action | None]:
            yield start
            for tasks in stage.tasks():
                self._poll()
                for task in tasks:
                    plays = isinstance(task.action, Play | Measure)
                    if not plays or (task.opens and not getattr(task.action, "continues", False)):
                        yield None
                    yield task.action

        travels = [check_travel(actions, model, ringing, self._roles) for model in self._models]
        return Travel(*map(max, zip(*travels, strict=True)))


def chamber_of(readings: Mapping[str, float]) -> dict[str, float]:
    """The readings on which the travel depends."""
    return {name: readings[name] for name in ("pressure", "temperature") if name in readings}


def _alike(one: Set, other: Set) -> bool:
    return math.isclose(
        one.pressure or 0, other.pressure or 0, rel_tol=_PRESSURE_SHARE
    ) and math.isclose(one.temperature or 0, other.temperature or 0, abs_tol=_KELVINS)
