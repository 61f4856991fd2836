"""Brings the outputs to their safe state: before a run, after it, and after the worker's death."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from labctl.bench.acquirers.acquirer import drive_roles
from labctl.bench.channels.channel import Channel
from labctl.bench.channels.ramp_and_settle import ChannelControl, ramp
from labctl.bench.config.bench_file import BenchFile
from labctl.bench.instruments.backend import Unattended
from labctl.bench.instruments.background_call import BackgroundCall
from labctl.bench.instruments.locks import Holder, InstrumentLocks
from labctl.bench.instruments.rack import HUNG, Rack
from labctl.core.errors import BenchInUse, InstrumentError, LimitError, explain
from labctl.core.events import Event, Instruction, Notice, Readings
from labctl.core.units import format_quantity

from .limits import check_channel

# The outputs wait for the drives, but no longer than this for one that does not answer.
_HEAD_START = 0.5


def report_live_outputs(rack: Rack) -> None:
    """Warn of what is found on when connecting, which must not change it."""
    for role, instrument in rack.instruments.items():
        with suppress(InstrumentError):
            if live := instrument.live_output():
                for channel in rack.channels.values():
                    if channel.drifts_back and channel.instrument == role:
                        rack.drift_mark(channel).set()
                rack.operator.warn(
                    f"The {role} is ON: {live}. Outputs off, or `labctl bench safe`, ends that."
                )


def start_clean(rack: Rack, control: ChannelControl) -> None:
    """Switch off whatever source was left on. Some can be set up only while they are off."""
    for role, why in rack.missing.items():
        rack.operator.warn(f"This run goes without the {role}: {why}")
    for role in drive_roles():
        if (drive := rack.instruments.get(role)) and not drive.by_hand:
            if live := drive.live_output():
                rack.operator.warn(f"The {role} was already on ({live}), and is switched off.")
            rack.end_drive(role)
    outputs = [each for each in rack.outputs() if each.instrument in rack.automatic_sensors(each)]
    for output in outputs:
        try:
            check_channel(output, found := output.read(rack[output.instrument]), is_reading=True)
        except LimitError as error:
            raise InstrumentError(f"the {output.name} was already on: {error}") from None
        if found != (safe := output.safe or 0.0):
            if output.is_on(found):
                level = format_quantity(found, output.unit)
                text = f"The {output.name} was already on, at {level}, and is ramped down first."
                rack.operator.warn(text)
            control.apply({output.name: safe})
    for role in {output.instrument for output in outputs}:
        rack[role].make_safe()


def make_safe(rack: Rack, emit: Callable[[Event], None], also: Collection[str] = ()) -> list[str]:
    """Return a sentence for each instrument that could not be made safe.

    Each instrument has its own thread, so that no failure holds up the rest. Those in `also` are
    tried even if they are not connected.
    """
    # A gauge has no output.
    passive = {role for channel in rack.channels.values() for role in channel.sensors}
    passive -= {c.instrument for c in rack.channels.values() if c.set} | set(drive_roles())
    reachable = {*also, *rack.instruments} - passive
    return _Shutdown(rack, emit, [r for r in rack.file.instruments if r in reachable]).failures()


class _Shutdown:
    """The drives go off first, and then the outputs return to their safe values in their order."""

    def __init__(self, rack: Rack, emit: Callable[[Event], None], roles: list[str]) -> None:
        self._rack, self._emit = rack, emit
        self._deadline = time.monotonic() + _HEAD_START
        self._drives = {role: threading.Event() for role in drive_roles() if role in roles}
        self._drives_off: set[str] = set()
        self._outputs = {c: threading.Event() for c in rack.outputs() if c.instrument in roles}
        self._calls = {
            role: BackgroundCall(role, partial(self._switch_off, role))
            for role in sorted(roles, key=lambda role: role not in self._drives)
        }

    def failures(self) -> list[str]:
        failures = []
        for role, call in self._calls.items():
            if not call.wait(partial(self._rack.is_hung, role)):
                failures.append(f"{role} MAY STILL BE ON: {HUNG}")
            elif call.error:
                failures.append(f"{role} MAY STILL BE ON: {explain(call.error)}")
        return failures

    def _switch_off(self, role: str) -> None:
        rack, outputs = self._rack, self._rack.outputs(role)
        try:
            rack.connect_one(role)
            try:
                if outputs and role in self._drives:
                    with suppress(Exception):
                        rack.end_drive(role)
                    self._drives[role].set()
                self._return_to_safe([] if rack[role].by_hand else outputs)
            finally:
                # If a ramp failed, a sudden drop is better than an output that is left on.
                _twice(rack[role].make_safe)
            if role in self._drives:
                self._drives_off.add(role)
                if self._drives_off.issuperset(self._drives):
                    self._emit(Readings({"drive": 0.0}))
        finally:
            for done in (self._drives.get(role), *map(self._outputs.get, outputs)):
                if done:
                    done.set()

    def _return_to_safe(self, outputs: list[Channel]) -> None:
        """An output that fails does not keep the next one on. Its error is raised at the end."""
        errors = []
        for output in outputs:
            self._await_turn(output)
            try:
                _twice(partial(self._ramp_down, output))
                self._await_safe_reading(output)
            except Exception as error:
                errors.append(error)
            self._outputs[output].set()
        if errors:
            raise errors[0]

    def _await_turn(self, output: Channel) -> None:
        for done in self._drives.values():
            done.wait(max(0.0, self._deadline - time.monotonic()))
        for earlier, done in self._outputs.items():
            while earlier.order > output.order and not done.wait(0.05):
                if self._rack.is_hung(earlier.instrument):
                    break

    def _ramp_down(self, output: Channel) -> None:
        for level in ramp(self._rack, output, output.safe or 0.0):
            self._emit(Readings({output.name: level}))

    def _await_safe_reading(self, output: Channel) -> None:
        """An instrument such as a magnet's supply may still be on its way."""
        rack = self._rack
        deadline = rack.clock.now() + output.longest_settling
        while output.poll_interval:
            self._emit(Readings({output.name: (value := output.read(rack[output.instrument]))}))
            if not output.is_on(value):
                return
            if rack.clock.now() > deadline:
                raise InstrumentError(
                    f"the {output.name} is still {format_quantity(value, output.unit)}"
                )
            rack.clock.sleep(output.poll_interval)


def rescue(file: BenchFile, emit: Callable[[Event], None], setup: str = "") -> list[str]:
    """Make a bench safe from outside its worker: after the worker's death, or on request.

    It returns a sentence for each output that may still be on, and raises only BenchInUse.
    """
    try:
        with InstrumentLocks(file, Holder.this_program()):
            rack = Rack(file, Unattended(emit), lambda kind, text: None, connect=False)
            try:
                if setup:
                    rack.use(setup)
                failures = make_safe(rack, emit, also=file.instruments)
            finally:
                rack.close()
    except BenchInUse:
        raise
    except Exception as error:
        failures = [f"OUTPUTS MAY STILL BE ON: {explain(error)}"]
    channels = file.channels_until_wired().values()
    sources = {*drive_roles(), *(c.instrument for c in channels if c.is_output or c.drifts_back)}
    for role, binding in file.instruments.items():
        if binding.backend == "manual" and role in sources:
            emit(Instruction(f"Turn the {role} slowly down and off, if it is on."))
    for failure in failures:
        emit(Notice(failure, warning=True))
    return failures


def _twice(action: Callable[[], None]) -> None:
    """The first try may be what finds a link dropped, and the second reopens it."""
    with suppress(Exception):
        action()
        return
    action()
