"""Asks the pull-in guard about each stage of a run, in the chamber as it is."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from labctl.bench import BenchFile, Channel, Task
from labctl.bench.channels.channel import channels_of
from labctl.bench.safety.pull_in_guard import PullIn, Ringing, check_travel, ringing_after
from labctl.core.errors import LimitError
from labctl.core.steps import Action, Excitation, Set
from labctl.devices.device import Conditions, Travel
from labctl.engine.run.request import Request

from .stage import Stage
from .validation import PlanSummary

BEYOND_TWIN = ", which is more than its twin has seen"
# The guard's margin covers this much ringing, as a share of the gap.
_NEGLIGIBLE_RINGING = 1e-3
_BYTES_PER_STEP, _MOST_BYTES_KEPT = 1000, 30e6


class _Passed(NamedTuple):
    stage: Stage
    start: Conditions
    travel: Travel


class PullInCheck:
    """A preview has no `ringing`, and takes a chamber that has not been read to be as usual."""

    def __init__(
        self,
        request: Request,
        file: BenchFile,
        check_cancelled: Callable[[], None],
        ringing: Ringing | None = None,
    ) -> None:
        self._request, self._check_cancelled = request, check_cancelled
        self._roles, self._ringing = file.instruments if ringing else (), ringing or Ringing(file)
        setup = request.experiment.setup
        self._channels = channels_of(setup)
        # What is believed of the device can refuse more than the bench file's model, never less.
        stated = [file.setups[request.setup]] * file.has_model(request.setup)
        is_believed = bool(stated or request.options.twin) and setup not in stated
        self._models = stated + [setup] * is_believed
        self._passed: _Passed | None = None
        self._kept: tuple[Stage, list[list[Task]]] | None = None
        self._playing: tuple[int, Travel] | None = None

    def check(self, stage: Stage, summary: PlanSummary, readings: Mapping[str, float]) -> str:
        """Return what the guard found, in words. `readings` stand for what the plan leaves alone.

        Asking again costs nothing while the stage and the chamber stay the same.
        """
        if self._request.options.allow_pull_in:
            return "WITHOUT THE PULL-IN GUARD"
        if not self._models:
            return "which has no model to predict the travel"
        left_alone = {name: readings[name] for name in summary.left_alone & readings.keys()}
        start, passed = (
            chamber_of(left_alone, self._channels) | dict(stage.conditions),
            self._passed,
        )
        experiment = self._request.experiment
        if not (passed and passed.stage is stage and self._is_alike(passed.start, start)):
            try:
                self._passed = passed = _Passed(stage, start, self._predict(stage, start, 0.0))
            except PullIn as error:
                reason = f"{error}. To pull it in on purpose, set allow_pull_in"
                name = experiment.field_for(error.quantity)
                raise (LimitError(fields={name: reason}) if name else LimitError(reason)) from None
        beyond = BEYOND_TWIN * (passed.travel.peak > experiment.setup.known_travel)
        guess = ". That is a GUESS until travel_gain is set" * experiment.setup.travel_is_guessed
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

    def _time_to_rest(self, ringing: float, start: Conditions) -> float:
        seconds = 1e-3
        for model in self._models:
            while ringing_after(ringing, seconds, model, start) > _NEGLIGIBLE_RINGING:
                seconds *= 1.2
        return seconds

    def _predict(self, stage: Stage, start: Conditions, ringing: float) -> Travel:
        def actions() -> Iterator[Action | None]:
            yield Set(**start)
            for tasks in self._tasks_of(stage):
                self._check_cancelled()
                for task in tasks:
                    may_pause = task.opens and not task.action.continues
                    if may_pause or not isinstance(task.action, Excitation):
                        yield None
                    yield task.action

        travels = [check_travel(actions, model, ringing, self._roles) for model in self._models]
        return Travel(*map(max, zip(*travels, strict=True)))

    def _tasks_of(self, stage: Stage) -> Iterator[list[Task]]:
        """The guard goes through a stage many times, so one that is small enough is kept."""
        if self._kept and self._kept[0] is stage:
            yield from self._kept[1]
            return
        kept, size = list[list[Task]](), 0.0
        for tasks in stage.tasks():
            yield tasks
            drives = (task.action.waveform for task in tasks if isinstance(task.action, Excitation))
            size += _BYTES_PER_STEP + sum(3 * drive.volts.nbytes for drive in drives)
            kept += [tasks] if size < _MOST_BYTES_KEPT else []
        self._kept = (stage, kept) if size < _MOST_BYTES_KEPT else None

    def _is_alike(self, one: Conditions, other: Conditions) -> bool:
        return one.keys() == other.keys() and all(
            abs(value - other[name]) <= self._channels[name].negligible_change_at(value)
            for name, value in one.items()
        )


def chamber_of(readings: Mapping[str, float], channels: Mapping[str, Channel]) -> dict[str, float]:
    """Return the readings that a run starts from. Outputs always start from their safe values."""
    chamber = (name for name, c in channels.items() if c.is_monitored and not c.is_output)
    return {name: readings[name] for name in chamber if name in readings}
