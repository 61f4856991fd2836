"""The pull-in guard: the device model's largest travel over a plan, before any of it plays."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from labctl.core.drives import Carrier, Drive, Levels, tone
from labctl.core.errors import LimitError
from labctl.core.steps import Action, LoadPart, Measure, Play, Set, Wait
from labctl.core.units import format_quantity
from labctl.physics import Accelerometer
from labctl.physics.constants import ROOM_TEMPERATURE

from .setups import AccelerometerSetup, BeamSetup, Setup

if TYPE_CHECKING:
    from labctl.physics.beam_envelope import BeamEnvelope

# Pull-in is a cliff, so the model is driven this much harder than the plan asks.
MARGIN = 1.05
# The averaged equation holds this close to the resonance. Beyond three times it, nothing moves.
_NEAR, _FAR = 0.1, 3.0
_DECAY_TIMES_TO_SETTLE = 30
_SAMPLES_PER_CYCLE = 12
_PIECE = 1 << 18
_BISECTIONS = 11


class PullIn(LimitError):
    """`quantity` is "drive" or "bias"."""

    def __init__(self, quantity: str, message: str) -> None:
        super().__init__(message)
        self.quantity = quantity


def check_travel(plan: Callable[[], Iterable[Action | None]], setup: Setup) -> float:
    """The largest travel, in gaps. Beyond the limit, raises with the largest safe value.

    None in the plan marks where a pause or a slow step may let the device come to rest.
    """
    limit = setup.travel_limit
    if (travel := _predict(plan, setup, MARGIN, 1.0)) <= limit:
        return travel
    by_bias = _predict(plan, setup, 0.0, 1.0) > limit
    safe, unsafe = 0.0, 1.0
    for _ in range(_BISECTIONS):
        share = (safe + unsafe) / 2
        scales = (0.0, MARGIN * share) if by_bias else (MARGIN * share, 1.0)
        if _predict(plan, setup, *scales) <= limit:
            safe = share
        else:
            unsafe = share
    quantity = "bias" if by_bias else "drive"
    asked = max(_levels(plan(), quantity))
    outcome = "pull the device in" if travel >= 1 else "move the device too far"
    raise PullIn(
        quantity,
        f"by its model, {format_quantity(asked, 'V', 4)} could {outcome}, and its limit is "
        f"{limit:.0%} of the gap. The largest safe {quantity} here is "
        f"{format_quantity(_rounded_down(safe * asked), 'V', 3)}",
    )


def _levels(actions: Iterable[Action | None], quantity: str) -> Iterator[float]:
    yield 0.0
    for action in actions:
        if quantity == "bias":
            yield abs(action.bias or 0) if isinstance(action, Set) else 0
        elif drive := _drive_of(action):
            yield drive.peak


def _rounded_down(value: float) -> float:
    step = 10.0 ** (math.floor(math.log10(value)) - 2) if value else 1.0
    return math.floor(value / step) * step


def _drive_of(action: Action | None) -> Drive | None:
    if isinstance(action, Measure):
        return tone(action.frequency, action.amplitude, action.dwell)
    return action.drive if isinstance(action, Play) else None


def _predict(
    plan: Callable[[], Iterable[Action | None]], setup: Setup, drive_scale: float, bias_scale: float
) -> float:
    """It stops at the first travel beyond the limit."""
    travels: Iterator[float]
    if isinstance(setup, BeamSetup):
        scales = setup, drive_scale, bias_scale
        unbroken = (action for action in plan() if action is not None)
        travels = chain(_BeamTravel(*scales).over(unbroken), _BeamTravel(*scales).over(plan()))
    else:
        assert isinstance(setup, AccelerometerSetup)
        travels = _accelerometer_travels(plan(), setup.model, drive_scale, bias_scale)
    highest = 0.0
    for travel in travels:
        if (highest := max(highest, travel)) > setup.travel_limit:
            break
    return highest


def _accelerometer_travels(
    actions: Iterable[Action | None], model: Accelerometer, drive_scale: float, bias_scale: float
) -> Iterator[float]:
    bias = 0.0
    for action in actions:
        if isinstance(action, Set) and action.bias is not None:
            yield _worst_travel(model, bias := abs(action.bias) * bias_scale)
        elif drive := _drive_of(action):
            yield _worst_travel(model, bias + drive.peak * drive_scale)


_worst_travel = lru_cache(maxsize=256)(Accelerometer.worst_travel)


class _BeamTravel:
    def __init__(self, setup: BeamSetup, drive_scale: float, bias_scale: float) -> None:
        self._beam, self._drive_scale, self._bias_scale = setup.model, drive_scale, bias_scale
        self._bias, self._temperature = 0.0, ROOM_TEMPERATURE
        # A nominal Q above the model's raises it at every pressure.
        self._q_scale = max(1, setup.q / setup.model.q(setup.pressure)) if setup.pressure else 1
        # Until the plan sets it, the chamber may be anywhere that an earlier run left it.
        lowest = self._q_scale * setup.model.q(setup.limits.pressure[0])
        self._q = lowest if setup.pressure else setup.q
        self._envelope = self._at_rest()

    def over(self, actions: Iterable[Action | None]) -> Iterator[float]:
        for action in actions:
            if action is None:
                self._envelope.state = 0j
            elif isinstance(action, Set):
                self._set(action)
            elif isinstance(action, Wait):
                self._envelope.state *= math.exp(-action.seconds / self._decay_time)
            elif isinstance(action, LoadPart):
                self._envelope = self._at_rest()
            elif (drive := _drive_of(action)) and self._drive_scale:
                self._play(drive)
            yield self._envelope.peak if self._beam.softening(self._bias) > 0 else 1.0

    @property
    def _decay_time(self) -> float:
        return max(self._q, 1) / (math.pi * self._beam.natural_frequency)

    def _at_rest(self) -> "BeamEnvelope":
        from labctl.physics.beam_envelope import BeamEnvelope

        return BeamEnvelope(self._beam)

    def _set(self, step: Set) -> None:
        if step.bias is not None:
            self._bias = step.bias * self._bias_scale
        if step.pressure is not None:
            self._q = self._q_scale * self._beam.q(step.pressure)
        self._temperature = step.temperature or self._temperature

    def _play(self, drive: Drive) -> None:
        volts = drive.volts.reshape(-1, len(drive.ends))[0] * self._drive_scale
        durations = np.minimum(
            np.diff(drive.ends, prepend=0), _DECAY_TIMES_TO_SETTLE * self._decay_time
        )
        frequency = drive.frequency if isinstance(drive, Carrier) else 0.0
        ratio = frequency / (
            self._beam.natural_frequency * math.sqrt(self._beam.softening(self._bias))
        )
        offsets = getattr(drive, "offsets", None)
        if abs(ratio - 1) < _NEAR:
            conditions = self._bias, self._q, self._temperature
            self._envelope.advance(frequency, volts, durations, *conditions, offsets)
        elif ratio < _FAR:
            self._play_in_full(
                Carrier(frequency, volts, durations, offsets)
                if frequency
                else Levels(volts, durations)
            )

    def _play_in_full(self, drive: Drive) -> None:
        """Half and twice the resonance excite it too, which the averaged equation cannot see."""
        from labctl.dsp import Timeline
        from labctl.physics.beam_motion import BeamMotion

        envelope = self._envelope
        motion = BeamMotion(self._beam, travel=abs(envelope.state))
        rate = _SAMPLES_PER_CYCLE * max(
            self._beam.natural_frequency, getattr(drive, "frequency", 0)
        )
        segment = Timeline(rate).append(drive)
        for first in range(0, segment.stop, _PIECE):
            samples = np.zeros((1, min(_PIECE, segment.stop - first)))
            segment.render(first, samples)
            travel = np.abs(
                motion.advance(samples[0], rate, self._bias, self._q, self._temperature)
            )
            envelope.peak = max(envelope.peak, float(travel.max()))
            envelope.state = complex(travel[-4 * _SAMPLES_PER_CYCLE :].max())
