"""Reads channels, and brings them to their targets on the bench's clock."""

import math
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping

from labctl.bench.instruments.rack import Rack
from labctl.bench.safety.limits import check_channel
from labctl.core.errors import InstrumentError, LimitError, Stopped, Tripped, explain
from labctl.core.events import Event, Notice, Readings
from labctl.core.units import format_duration, format_quantity

from .channel import Channel

_RAMP_INTERVAL = 0.02
# A channel is steady once the readings of a minute lie within its tolerance.
_STEADY_INTERVAL, _STEADY_READINGS, _LONGEST_DRIFT = 5.0, 13, 4 * 3600.0
# Gauges are good to tens of percent, and Torr taken for mbar is off by a third.
_SENSOR_AGREEMENT = 1.25


def read_channels(rack: Rack, report: Callable[[str], None]) -> Readings:
    """Read all that needs no operator. A failure goes to `report`."""
    values = {}
    for name, channel in rack.channels.items():
        for role in rack.automatic_sensors(channel):
            try:
                values[name] = channel.read(rack[role])
            except Stopped:
                raise
            except Exception as error:
                report(f"The {name} cannot be read: {explain(error)}")
    return Readings(values)


def ramp(rack: Rack, channel: Channel, target: float) -> Iterator[float]:
    """Step from the value that the instrument reports, and yield each level as it is set."""
    instrument = rack[channel.instrument]
    if not channel.slew:
        channel.write(instrument, target)
        return
    start = channel.read(instrument)
    if instrument.by_hand:
        steps = int(start != target)
    else:
        steps = math.ceil(abs(target - start) / (channel.slew * _RAMP_INTERVAL))
    for remaining in reversed(range(steps)):
        rack.clock.sleep(_RAMP_INTERVAL)
        level = target - (target - start) * remaining / steps if remaining else target
        channel.write(instrument, level)
        yield level


class ChannelControl:
    """Carries out the slow steps of one run. Setting `stop` ends any wait with Stopped.

    Outputs whose names appear in `made_safe` go to their safe values at once, and stay there, even
    while the chamber settles.
    """

    def __init__(
        self,
        rack: Rack,
        stop: threading.Event,
        emit: Callable[[Event], None],
        made_safe: Collection[str] = (),
    ) -> None:
        self._rack, self._stop, self._emit, self._made_safe = rack, stop, emit, made_safe

    def wait(self, seconds: float) -> None:
        self._rack.clock.sleep(seconds, self._stop)
        if self._stop.is_set():
            raise Stopped

    def apply(
        self, targets: Mapping[str, float], before_output: Callable[[], None] = lambda: None
    ) -> None:
        """The outputs go last, so that a run does not switch them on while the chamber settles."""
        rack = self._rack
        chosen = [channel for name, channel in rack.channels.items() if name in targets]
        chamber = [channel for channel in chosen if not channel.is_output]
        for channel in chamber:
            if channel.drifts_back:
                rack.drift_mark(channel).set()
            self.ramp(channel, targets[channel.name])
        for channel in chamber:
            self._settle(channel, targets[channel.name])
        for channel in chosen:
            if channel.is_output and channel.name not in self._made_safe:
                if (target := targets[channel.name]) != channel.safe:
                    before_output()
                self.ramp(channel, target)
                if fault := rack[channel.instrument].fault():
                    raise Tripped(fault)
                self._settle(channel, target)

    def ramp(self, channel: Channel, target: float) -> None:
        for level in ramp(self._rack, channel, target):
            self._emit(Readings({channel.name: level}))
            self.wait(0)

    def read(self, names: Collection[str]) -> dict[str, float]:
        """Read these channels by their best sensors. No names stand for all automatic ones."""
        rack, values = self._rack, {}
        for name, channel in rack.channels.items():
            roles = rack.automatic_sensors(channel)
            if name in names or (roles and not names):
                roles = roles or [role for role in channel.sensors if role in rack.instruments]
                values[name] = channel.read(rack[roles[-1]])
        self._emit(Readings(values))
        return values

    def await_steady(self, name: str) -> None:
        """A run that leaves a channel alone must not measure while that still drifts."""
        rack, channel = self._rack, self._rack.channels[name]
        why = f"The {name} was set earlier, and may still be drifting back."
        if (instrument := rack[channel.instrument]).by_hand:
            rack.operator.ask(f"{why} Wait until it is steady.")
        else:
            self._emit(Notice(f"{why} Waiting until it is steady for a minute."))
            self._await_steady_readings(channel)
        # An instrument that is on now is switched off when this run ends.
        if not instrument.live_output():
            rack.drift_mark(channel).clear()

    def _await_steady_readings(self, channel: Channel) -> None:
        rack, name, recent = self._rack, channel.name, deque[float](maxlen=_STEADY_READINGS)
        deadline = rack.clock.now() + _LONGEST_DRIFT
        while True:
            recent.append(value := channel.read(rack[channel.instrument]))
            self._emit(Readings({name: value}))
            change = max(recent) - min(recent)
            if len(recent) == _STEADY_READINGS and change <= channel.tolerance_at(value):
                return
            if rack.clock.now() > deadline:
                raise InstrumentError(
                    f"after four hours the {name} still changes by {change:.2g} {channel.unit} a "
                    f"minute. Set a {name} for the run, or raise its tolerance"
                )
            self.wait(_STEADY_INTERVAL)

    def _settle(self, channel: Channel, target: float) -> None:
        """A controller regulates by its own sensor, so a better one might never show the target."""
        if not channel.poll_interval:
            return
        own, better = (
            self._rack[channel.instrument],
            self._rack.instruments.get(channel.better_sensor),
        )
        self._await_target(channel, target, (own.by_hand and better) or own)
        channel.after_settling(own)
        if better and not own.by_hand:
            self._confirm(channel, target, better)

    def _confirm(self, channel: Channel, target: float, sensor: object) -> None:
        name, which = channel.name, channel.better_sensor.replace("_", " ")
        try:
            self._emit(Readings({name: (shown := channel.read(sensor))}))
        except InstrumentError as error:
            self._emit(Notice(f"The {which} cannot confirm the {name}: {error}", warning=True))
            return
        if not 1 / _SENSOR_AGREEMENT < shown / target < _SENSOR_AGREEMENT:
            text = (
                f"The {which} shows {format_quantity(shown, channel.unit, digits=3)} where the "
                f"controller holds {format_quantity(target, channel.unit)}. Check their units, "
                "and any correction for the gas."
            )
            self._emit(Notice(text, warning=True))

    def _await_target(self, channel: Channel, target: float, sensor: object) -> None:
        """Wait for two readings in a row near the target, as one may be a swing through it."""
        rack, name, by_hand = self._rack, channel.name, getattr(sensor, "by_hand", False)
        wanted = format_quantity(target, channel.unit)
        deadline = rack.clock.now() + channel.longest_settling
        was_near = announced = False
        while name not in self._made_safe:
            self._emit(Readings({name: (value := channel.read(sensor))}))
            near = abs(value - target) <= channel.tolerance_at(target)
            mismatch = f"{name} is {format_quantity(value, channel.unit, digits=4)}, not {wanted}"
            if near and (was_near or by_hand):
                return
            if by_hand:
                if self._is_accepted(channel, value, f"The {mismatch}."):
                    return
                continue
            if not near and rack.clock.now() > deadline:
                waited = format_duration(channel.longest_settling)
                raise InstrumentError(f"after a wait of {waited}, the {mismatch}")
            if channel.is_slow and not (near or announced):
                self._emit(Notice(f"Waiting for the {name} to reach {wanted}."))
                announced = True
            was_near = near
            for output in map(rack.channels.__getitem__, list(self._made_safe)):
                self.ramp(output, output.safe or 0.0)
            self.wait(channel.poll_interval)

    def _is_accepted(self, channel: Channel, value: float, mismatch: str) -> bool:
        """The operator may go on off target, but never beyond a limit."""
        try:
            check_channel(channel, value)
        except LimitError as error:
            self._rack.operator.ask(f"{error}. Correct it, and read it again.")
            return False
        question = f"{mismatch} Type yes to go on like this, or nothing to read it again."
        accepted = self._rack.operator.ask(question, wants_reply=True).strip().lower() == "yes"
        if accepted:
            self._emit(Notice(mismatch, warning=True))
        return accepted
