"""The pull-in guard: the device model's largest travel over a plan, before any of it plays."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from labctl.core.drives import Carrier, Drive, tone
from labctl.core.errors import LimitError
from labctl.core.steps import Action, LoadPart, Measure, Play, Set, Wait
from labctl.core.units import format_quantity
from labctl.physics import Accelerometer
from labctl.physics.constants import ROOM_TEMPERATURE

from .roles import Role
from .setups import AccelerometerSetup, BeamSetup, Setup

if TYPE_CHECKING:
    from labctl.physics.beam_envelope import OperatingPoint

# Pull-in is a cliff, so the model is driven this much harder than the plan asks.
MARGIN = 1.05
# A nonlinear beam may travel further under a weaker drive, so these shares of it are tried too.
_FEW_SHARES = (1.0, 0.95, 1.025, 0.975)
_MORE_SHARES = (1.04, 1.03, 1.02, 1.015, 1.01, 1.005, 0.995, 0.99, 0.985, 0.98, 0.97, 0.96)
# The travel is erratic if a stronger drive lowers it by more than this share.
_ERRATIC = 0.002
# A nonlinear beam's travel hardly grows with the drive, so the model's error needs its own margin.
_TRAVEL_MARGIN = 1.02
_SMALLEST_VOLTS = 1e-6
# In decay times. After a silence as long as this, the phase of what is left does not matter.
_LONG_SILENCE = 8
_UNTIL_SETTLED = 1e6
_PRESSURE_ROLES: set[Role] = {"pressure_gauge", "pressure_controller"}

Plan = Callable[[], Iterable[Action | None]]


class PullIn(LimitError):
    """`quantity` is "drive" or "bias", and `safe` is its largest safe value in volts."""

    def __init__(self, quantity: str, message: str, safe: float = 0.0) -> None:
        super().__init__(message)
        self.quantity, self.safe = quantity, safe


class Travel(NamedTuple):
    """In gaps."""

    peak: float
    """The largest travel. A plan that is stopped on the way may leave this much ringing."""
    ringing: float
    """The largest amplitude that the plan may leave behind at its end."""


def check_travel(
    plan: Plan, setup: Setup, ringing: float = 0.0, roles: Collection[Role] | None = None
) -> Travel:
    """The travel over a plan. Beyond the limit, raises with the largest safe value.

    The device may start with any amplitude up to `ringing`, at any phase. The `Set` steps before
    the first drive say how the bench is, and take no time. None in the plan marks where a pause
    may let the device come to rest. `roles` are the bench's instruments: see `_unread_chamber`.
    """
    limit, chamber = setup.travel_limit, _unread_chamber(setup, roles)

    def predict(drive_scale: float, bias_scale: float, start: float) -> Travel:
        if isinstance(setup, BeamSetup):
            return _beam_travel(
                plan,
                lambda share, phase: _BeamTravel(
                    setup, chamber, share * drive_scale, bias_scale, start, phase
                ),
                limit,
            )
        assert isinstance(setup, AccelerometerSetup)
        travels = _accelerometer_travels(plan(), setup.model, MARGIN * drive_scale, bias_scale)
        return Travel(max(travels, default=0.0), 0.0)

    if (travel := predict(1.0, 1.0, ringing)).peak <= limit:
        return travel
    by_bias = predict(0.0, 1.0, ringing).peak > limit
    quantity = "bias" if by_bias else "drive"
    asked = max(_levels(plan(), quantity))

    def passes(volts: float) -> bool:
        scales = (0.0, MARGIN * volts / asked) if by_bias else (volts / asked, 1.0)
        return predict(*scales, ringing).peak <= limit

    safe = _largest_passing(passes, asked)
    outcome = "pull the device in" if travel.peak >= 1 else "move the device too far"
    advice = ""
    if ringing and predict(1.0, 1.0, 0.0).peak <= limit:
        advice = (
            f"Earlier drives may have left it ringing at {100 * ringing:.2g}% of the gap, and "
            "this is safe after a wait. "
        )
    raise PullIn(
        quantity,
        f"by its model, {format_quantity(asked, 'V', 4)} could {outcome}, and its limit is "
        f"{limit:.0%} of the gap. {advice}The largest safe {quantity} here is "
        f"{format_quantity(safe, 'V', 3)}",
        safe,
    )


def ringing_after(ringing: float, seconds: float, setup: Setup, conditions: Set) -> float:
    """What is left of an amplitude after a time without drive."""
    if not (ringing and isinstance(setup, BeamSetup)):
        return 0.0
    from labctl.physics.beam_ensemble import decayed

    known = replace(_unread_chamber(setup, None), **conditions.targets())
    return decayed(ringing, max(seconds, 0.0), _operating_point(setup, known))


def _unread_chamber(setup: Setup, roles: Collection[Role] | None) -> Set:
    """A chamber may be anywhere that an earlier run left it, and the lowest pressure is the worst.

    A bench without a pressure instrument has no chamber that a run could have changed. Where the
    instruments are not given, a set-up that states a pressure is taken to have them.
    """
    has_chamber = setup.pressure if roles is None else _PRESSURE_ROLES.intersection(roles)
    return Set(pressure=setup.limits.pressure[0] if has_chamber else setup.pressure)


def _operating_point(setup: BeamSetup, conditions: Set) -> "OperatingPoint":
    """Of the nominal Q and the model's, the higher counts."""
    beam, q = setup.model, setup.q
    if conditions.pressure is not None:
        # A gauge can read below zero at the end of its range.
        modelled = beam.q(max(conditions.pressure, 0))
        if setup.pressure:
            q = modelled * max(1, setup.q / beam.q(setup.pressure))
        else:
            # Nothing says at which pressure the nominal Q holds, so it may be this one.
            q = max(modelled, setup.q)
    w = beam.angular_frequency(conditions.temperature or ROOM_TEMPERATURE)
    return w, float(q), beam.gamma, float(beam.beta), float(conditions.bias or 0)


def _levels(actions: Iterable[Action | None], quantity: str) -> Iterator[float]:
    yield 0.0
    for action in actions:
        if quantity == "bias":
            yield abs(action.bias or 0) if isinstance(action, Set) else 0
        elif drive := _drive_of(action):
            yield drive.peak


def _largest_passing(passes: Callable[[float], bool], refused: float) -> float:
    """To three digits. The very value is tried, since a weaker drive is not always safer."""
    safe = 0.0
    while refused > _SMALLEST_VOLTS:
        volts = float(f"{(safe + refused) / 2 if safe else refused / 3:.3g}")
        if not safe < volts < refused:
            break
        safe, refused = (volts, refused) if passes(volts) else (safe, volts)
    return safe


def _drive_of(action: Action | None) -> Drive | None:
    if isinstance(action, Measure):
        # The generator stays on until the lock-in has been read, however long that takes.
        return tone(action.frequency, action.amplitude, _UNTIL_SETTLED)
    return action.drive if isinstance(action, Play) else None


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


def _beam_travel(
    plan: Plan, beam_at: Callable[[float, float], "_BeamTravel"], limit: float
) -> Travel:
    """The worst travel among drives that are a little weaker or stronger than the plan's.

    Where the travel rises and falls with the drive, it depends on phases that no model knows well
    enough. The guard then tries more drives, and adds half the largest fall to the travel.
    """
    strongest = beam_at(MARGIN, 0.0)
    found = {MARGIN: strongest.over(plan())}
    worst, fall = found[MARGIN], 0.0
    for share in () if strongest.is_linear else _FEW_SHARES + _MORE_SHARES:
        if worst.peak > limit or (share in _MORE_SHARES and fall <= _ERRATIC * worst.peak):
            break
        # Each carrier starts two radians later than the last, which spreads the phases evenly.
        found[share] = beam_at(share, 2.0 * len(found)).over(plan())
        peaks, ringings = np.array([found[each] for each in sorted(found)]).T
        fall = float((np.maximum.accumulate(peaks) - peaks).max())
        worst = Travel(_TRAVEL_MARGIN * float(peaks.max()) + fall / 2, float(ringings.max()))
    return worst


class _BeamTravel:
    def __init__(
        self,
        setup: BeamSetup,
        chamber: Set,
        drive_scale: float,
        bias_scale: float,
        ringing: float,
        phase: float,
    ) -> None:
        from labctl.physics.beam_ensemble import BeamEnsemble

        self._setup, self._drive_scale, self._bias_scale = setup, drive_scale, bias_scale
        self._conditions, self._point = chamber, _operating_point(setup, chamber)
        self._beam, self._has_played = BeamEnsemble(ringing, phase), False

    @property
    def is_linear(self) -> bool:
        return self._beam.is_linear or not self._drive_scale

    def over(self, actions: Iterable[Action | None]) -> Travel:
        """It stops at the first travel beyond the limit."""
        beam, limit, path = self._beam, self._setup.travel_limit, None
        for action in actions:
            if action is None:
                if path:
                    beam.may_rest()
                continue
            # Only drives that follow each other on one signal path keep their phase.
            drive = _drive_of(action)
            before, path = path, drive and (type(action), getattr(action, "loopback", False))
            if before and path != before:
                beam.lose_phase(beam.ringing)
            if drive:
                self._play(drive)
            elif isinstance(action, Set):
                self._set(action)
            elif isinstance(action, Wait):
                self._rest(action.seconds, self._point)
            elif isinstance(action, LoadPart):
                beam.lose_phase(0.0)
            if beam.peak > limit:
                break
        return Travel(beam.peak, beam.ringing)

    def _rest(self, seconds: float, point: "OperatingPoint") -> None:
        from labctl.physics.beam_ensemble import decayed

        self._beam.lose_phase(decayed(self._beam.ringing, seconds, point))

    def _set(self, step: Set) -> None:
        if step.bias is not None:
            step = replace(step, bias=step.bias * self._bias_scale)
        model, before = self._setup.model, self._conditions.bias or 0.0
        self._conditions = replace(self._conditions, **step.targets())
        self._point = _operating_point(self._setup, self._conditions)
        after = self._conditions.bias or 0.0
        if model.softening(after) <= 0:
            self._beam.peak = 1.0
        elif self._has_played and after != before:
            # The bias ramps last, and a swing widens as the bias softens the beam.
            self._rest(abs(after - before) / self._setup.limits.bias_slew, self._point)
            widening = max(1, model.softening(before) / model.softening(after)) ** 0.25
            self._beam.lose_phase(self._beam.ringing * widening)

    def _play(self, drive: Drive) -> None:
        from labctl.physics.beam_ensemble import decay_time

        self._has_played = True
        is_carrier = isinstance(drive, Carrier)
        volts = (drive.volts if is_carrier else drive.volts[0]) * self._drive_scale
        is_long = drive.duration > _LONG_SILENCE * decay_time(self._point)
        if not self._drive_scale or ((is_long or not self._beam.ringing) and not volts.any()):
            self._rest(drive.duration, self._point)
            return
        offsets = getattr(drive, "offsets", None)
        self._beam.play(
            getattr(drive, "frequency", 0.0),
            volts,
            drive.ends.copy(),
            np.zeros(len(volts)) if offsets is None else offsets.copy(),
            self._point,
        )
