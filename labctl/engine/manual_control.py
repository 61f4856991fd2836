"""Steps taken by hand or by a script, outside a run. They pass the same checks as a plan's."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from labctl.bench import Setup
from labctl.bench.channels.channel import channels_of, units_of
from labctl.bench.safety.limits import check_values
from labctl.bench.safety.pull_in_guard import check_travel
from labctl.core.errors import InputError, Stopped
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Set
from labctl.devices.device import Conditions, Travel

from .ipc.messages import ManualStep
from .ipc.worker_client import awaited
from .plan.pull_in_check import chamber_of
from .plan.stage import FixedSteps, Stage
from .plan.validation import validate
from .session import Session


def checked_targets(values: Mapping[str, Any], setup: Setup) -> dict[str, float]:
    """Return the values in SI units, or refuse by name each one that the set-up does not allow."""
    units, targets, reasons = units_of(channels_of(setup)), dict[str, float](), {}
    for name, value in values.items():
        try:
            targets |= Set(**{name: value}).in_si(units).targets
        except InputError as error:
            reasons[name] = str(error)
    if reasons:
        raise InputError(fields=reasons)
    check_values({name: (name, value) for name, value in targets.items()}, setup)
    return targets


class ManualControl:
    def __init__(self, session: Session) -> None:
        self._session, self._file, self._ringing = session, session.file, session.ringing
        self._last_set: Future[None] = Future()
        self._last_set.set_result(None)
        self._setup: str | None = None
        self._realtime = False

    def choose_setup(self, name: str | None) -> str:
        """The default is the set-up of the last `set`."""
        return self._file.choose_setup(None, name or self._setup)

    def set(self, values: Mapping[str, Any], setup: str | None, realtime: bool) -> Future[None]:
        name = self.choose_setup(setup)
        step = Set(**checked_targets(values, self._file.setups[name]))
        message = self._checked(step, {}, name, realtime)
        self._predict_travel(step, {}, name, 0.0)
        with self._session.lock:
            worker = self._session.idle_worker()
            if self._last_set.done():
                held = worker.held(name)
                for key, channel in channels_of(self._file.setups[name]).items():
                    if key in step.targets and channel.is_output:
                        self._ringing.count(channel.ramp_time(held.get(key), step.targets[key]))
            self._last_set = worker.request(message)
            self._setup, self._realtime = name, realtime
            return self._last_set

    def take(
        self, action: Action, setup: str | None, cancelled: Callable[[], bool]
    ) -> RecordedUnit:
        """Carry out an action, once every `set` so far has been carried out."""
        session, ringing = self._session, self._ringing
        while True:
            with session.lock:
                worker, last = session.idle_worker(), self._last_set
            awaited(worker.opened)
            if not last.done():
                awaited(last)
            name = self.choose_setup(setup)
            held, drives = worker.held(name), ringing.drives
            message = self._checked(action, held, name, self._realtime)
            start = chamber_of(session.readings, channels_of(self._file.setups[name])) | dict(held)
            travel = self._predict_travel(action, start, name, ringing.now(name, start))
            with session.lock:
                if cancelled():
                    raise Stopped("the outputs were switched off")
                # Another thread may have changed what the checks were made for.
                if last is self._last_set and drives == ringing.drives:
                    reply = session.idle_worker().request(message)
                    drive = ringing.begin(name, start, max(travel))
                    break
        left = max(travel)
        try:
            unit: RecordedUnit = awaited(reply)
            left = travel.ringing
        finally:
            with session.lock:
                ringing.end(name, drive, left)
        return unit

    def _predict_travel(
        self, action: Action, start: Conditions, name: str, ringing: float
    ) -> Travel:
        file = self._file
        if not file.has_model(name):
            return Travel(0.0, 0.0)
        setup, roles = file.setups[name], file.instruments
        travel = check_travel(lambda: [Set(**start), action], setup, ringing, roles)
        # A wait that is cut short leaves the ringing that it found.
        return travel._replace(peak=ringing) if action.waiting_time else travel

    def _checked(self, action: Action, held: Conditions, name: str, realtime: bool) -> ManualStep:
        file, setup = self._file, self._file.setups[name]
        channels = channels_of(setup)
        stage = Stage(FixedSteps(lambda: [action], units_of(channels)), conditions=held)
        required = validate(stage, setup, file.instruments, lambda: None).requirements
        by_hand = {role for role, found in file.instruments.items() if found.backend == "manual"}
        if roles := by_hand & required.roles.keys():
            raise InputError(f"the {min(roles)} is worked by hand, so labctl cannot set it")
        for channel in channels.values() if action.peak else ():
            if channel.is_output and channel.instrument in by_hand and any(channel.limits or ()):
                raise InputError(
                    f"the {channel.name} is worked by hand, so a drive can be checked only in a run"
                )
        made_safe = {key for key, value in action.targets.items() if value == channels[key].safe}
        return ManualStep(name, next(stage.tasks())[0], required, realtime, frozenset(made_safe))
