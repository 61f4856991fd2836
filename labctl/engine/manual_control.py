"""Steps taken by hand or by a script, outside a run. They pass the same checks as a plan's."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any, TypeVar

from labctl.bench.safety.pull_in_guard import Travel, check_travel
from labctl.core.errors import InputError, Stopped
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Set, Wait

from labctl.bench.safety.limits import Conditions, check_limits
from labctl.engine.ipc.messages import Hold
from labctl.engine.plan.pull_in_check import chamber_of
from .session import Session
from labctl.engine.plan.validation import Stage, check_plan

_Reply = TypeVar("_Reply")


class Direct:
    def __init__(self, session: Session) -> None:
        self._session, self._file, self.ringing = session, session.file, session.ringing
        self._lock, self._free_link = session.lock, session.free_link
        self._last_set: Future[None] = Future()
        self._last_set.set_result(None)
        self._setup: str | None = None
        self._realtime = False

    def choose_setup(self, name: str | None) -> str:
        """By default, that of the last `set`."""
        return self._file.choose_setup(None, name or self._setup)

    def set(self, values: Mapping[str, Any]) -> Future[None]:
        wanted = Conditions.parse(values)
        name = self.choose_setup(wanted.setup)
        check_limits(wanted, self._file.setups[name])
        step = Set(**wanted.model_dump(exclude={"setup", "realtime"}))
        hold = self._checked(step, Set(), name, wanted.realtime)
        self._guard(step, Set(), name, 0.0)
        with self._lock:
            link = self._free_link()
            if step.bias is not None and self._last_set.done():
                ramp = abs(step.bias - (link.held(name).bias or 0))
                self.ringing.count(ramp / self._file.setups[name].limits.bias_slew)
            self._last_set = link.request(hold)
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
            awaited(link.opened)
            if not last.done():
                awaited(last)
            name = self.choose_setup(setup)
            held, drives = link.held(name), self.ringing.drives
            hold = self._checked(action, held, name, self._realtime)
            start = Set(**chamber_of(self._session.readings) | held.targets())
            travel = self._guard(action, start, name, self.ringing.now(name, start))
            with self._lock:
                if cancelled():
                    raise Stopped("the outputs were switched off")
                if last is self._last_set and drives == self.ringing.drives:
                    task = replace(hold.task, in_full=for_scope)
                    reply = self._free_link().request(replace(hold, task=task))
                    drive = self.ringing.begin(name, start, max(travel))
                    break
        left = max(travel)
        try:
            unit: RecordedUnit = awaited(reply)
            left = travel.ringing
        finally:
            with self._lock:
                self.ringing.end(name, drive, left)
        return unit

    def _guard(self, action: Action, held: Set, name: str, ringing: float) -> Travel:
        file = self._file
        if not file.has_model(name):
            return Travel(0.0, 0.0)
        travel = check_travel(lambda: [held, action], file.setups[name], ringing, file.instruments)
        # A wait that is cut short leaves what it found.
        return travel._replace(peak=ringing) if isinstance(action, Wait) else travel

    def _checked(self, action: Action, held: Set, name: str, realtime: bool) -> Hold:
        file, stage = self._file, Stage(lambda: [action], conditions=held)
        tally = check_plan(stage, setup := file.setups[name], file.instruments, lambda: None)
        by_hand = {role for role, found in file.instruments.items() if found.backend == "manual"}
        if roles := by_hand & tally.demands.roles.keys():
            raise InputError(f"the {min(roles)} is worked by hand, so labctl cannot set it")
        if tally.peak_drive and "bias" in by_hand and setup.limits.bias:
            raise InputError("the bias is worked by hand, so a drive can be checked only in a run")
        return Hold(name, next(stage.tasks())[0], tally.demands, realtime)


def awaited(future: Future[_Reply]) -> _Reply:
    # A wait without a timeout cannot be interrupted on Windows.
    while not wait([future], 0.05).done:
        pass
    return future.result()
