"""Steps taken by hand or by a script, outside a run. They pass the same checks as a plan's."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from labctl.bench import BenchFile
from labctl.bench.travel import check_travel
from labctl.core.declared import Declared
from labctl.core.drives import Carrier, tone
from labctl.core.errors import InputError, Stopped
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Play, Set, Wait
from labctl.core.units import BiasVolts, ChamberKelvin, ChamberPascals, Unit

from .field_limits import check_limits
from .link import Link
from .messages import Hold
from .tasks import Stage, check_plan

_Reply = TypeVar("_Reply")
_MOST_RECENT = 16
_FOR_EVER = 1e9


class Conditions(Declared):
    bias: BiasVolts | None = None
    pressure: ChamberPascals | None = None
    temperature: ChamberKelvin | None = None
    angle: Annotated[float, Unit("rad", limit="angle")] | None = None
    setup: str | None = None
    realtime: bool = False


class Direct:
    """`free_link` is called under `lock`, and raises while a run has the bench."""

    def __init__(
        self, file: BenchFile, lock: threading.RLock, free_link: Callable[[], Link]
    ) -> None:
        self._file, self._lock, self._free_link = file, lock, free_link
        self._last_set: Future[None] = Future()
        self._last_set.set_result(None)
        self._setup: str | None = None
        self._realtime = False
        # The device may still ring from these, so the guard plays them first.
        self._recent: deque[list[Action]] = deque(maxlen=_MOST_RECENT)
        self._rung, self._quiet_since = "", time.monotonic()

    def choose_setup(self, name: str | None) -> str:
        """By default, that of the last `set`."""
        return self._file.choose_setup(None, name or self._setup)

    def set(self, values: Mapping[str, Any]) -> Future[None]:
        wanted = Conditions.parse(values)
        name = self.choose_setup(wanted.setup)
        check_limits(wanted, self._file.setups[name])
        step = Set(**wanted.model_dump(exclude={"setup", "realtime"}))
        hold = self._checked(step, Set(), name, wanted.realtime, [])
        with self._lock:
            self._last_set = self._free_link().request(hold)
            self._setup, self._realtime = name, wanted.realtime
            return self._last_set

    def take(
        self,
        action: Action,
        setup: str | None,
        cancelled: Callable[[], bool],
        for_scope: bool = False,
    ) -> RecordedUnit:
        """At the conditions that are held once every `set` so far has been carried out."""
        while True:
            with self._lock:
                link, last = self._free_link(), self._last_set
            if not last.done():
                awaited(last)
            name = self.choose_setup(setup)
            held, quiet = link.held(name), time.monotonic() - self._quiet_since
            # Simulated time does not pass between two calls.
            rest = Wait(quiet * (not self._file.simulated))
            steps: list[Action] = [rest, replace(held, bias=held.bias or 0.0), action]
            before = [step for each in tuple(self._recent) for step in each if name == self._rung]
            guarded = [held, _steady(action)] if for_scope else [*before, *steps]
            hold = self._checked(action, held, name, self._realtime, guarded)
            with self._lock:
                if cancelled():
                    raise Stopped("the outputs were switched off")
                if last is self._last_set:
                    task = replace(hold.task, in_full=for_scope)
                    reply = self._free_link().request(replace(hold, task=task))
                    break
        unit: RecordedUnit = awaited(reply)
        if name != self._rung:
            self._recent.clear()
        self._recent.append(steps)
        self._rung, self._quiet_since = name, time.monotonic()
        return unit

    def _checked(
        self, action: Action, held: Set, name: str, realtime: bool, guarded: Sequence[Action]
    ) -> Hold:
        file, stage = self._file, Stage(lambda: [action], conditions=held)
        tally = check_plan(stage, setup := file.setups[name], file.instruments, lambda: None)
        by_hand = {role for role, found in file.instruments.items() if found.backend == "manual"}
        if roles := by_hand & tally.demands.roles.keys():
            raise InputError(f"the {min(roles)} is worked by hand, so labctl cannot set it")
        if tally.peak_drive and "bias" in by_hand and setup.limits.bias:
            raise InputError("the bias is worked by hand, so a drive can be checked only in a run")
        if file.has_model(name):
            check_travel(lambda: [held, action], setup)
            check_travel(lambda: guarded, setup)
        return Hold(name, next(stage.tasks())[0], tally.demands, realtime)


def _steady(action: Action) -> Action:
    """A scope's tone comes again and again, and so can build up as far as one that never ends."""
    if isinstance(action, Play) and isinstance(drive := action.drive, Carrier):
        return Play(tone(drive.frequency, drive.peak, _FOR_EVER))
    return action


def awaited(future: Future[_Reply]) -> _Reply:
    # A wait without a timeout cannot be interrupted on Windows.
    while not wait([future], 0.05).done:
        pass
    return future.result()
