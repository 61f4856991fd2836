"""Plays drives on all the states in which a beam may be, and keeps the largest travel of any.

A state is a complex amplitude Z against the carrier's phase p: x = Im(Z exp(i p)). Where the phase
between the ringing and the next drive is unknown, the states lie on a circle. Whatever starts
inside that circle stays inside its image, so the circle holds the worst case. Damping brings states
together, and they are then merged: most of a plan is played on one state.
"""

import cmath
import math

import numpy as np
from numba import njit

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import decay_time

from .envelope import CONTACT, NO_WEIGHTS, OperatingPoint, constants_at, hold

_PHASES = np.exp(1j * math.tau * np.arange(24) / 24)
_MOST_PAUSES = 3
# In gaps. A real beam is never more still than this, and a parametric drive grows from it.
_STILL = 1e-5
# Two states are one when they differ by less than this share.
_SAME = 0.005
# The averaged equation holds within this share of the resonance. Beyond three times the resonance,
# the beam feels only the drive's mean square.
_NEAR, _FAR = 0.25, 3.0
# In decay times. Just above its threshold, a parametric swing grows far more slowly than it decays.
_TO_SETTLE, _TO_SETTLE_PUMPED = 24.0, 300.0
# In gaps. The averaged equation also needs the drive's own push to be less than this.
_LARGEST_RIPPLE = 0.01
# In a shorter symbol, it matters where in a cycle the drive switches.
_FEWEST_CYCLES = 5
# Where the cubic force exceeds this share of the linear one, the swing is too far from a sine.
_LARGEST_HARDENING = 0.2
# Close to the unstable equilibrium the motion turns chaotic, so this share of it counts as pull-in.
_SHARE_OF_UNSTABLE = 0.9
_STEPS_PER_CYCLE = 12
_CYCLES_PER_PIECE = 200


class BeamEnsemble:
    """`peak` is the largest travel so far, and 1 after a pull-in.

    `ringing` is the largest amplitude that can be left, even if the drive was cut short.
    `is_linear` is true while no weaker drive and no other starting phase could travel further.
    """

    def __init__(self, ringing: float, phase: float = 0.0) -> None:
        """`phase` is that at which a carrier starts after a break."""
        self._first_phase = phase
        self._states = np.zeros(1 + len(_PHASES) + _MOST_PAUSES, complex)
        self.peak, self.is_linear = 0.0, True
        self.lose_phase(ringing)

    def lose_phase(self, ringing: float) -> None:
        """From now on the beam has any amplitude up to `ringing`, at any phase."""
        self.ringing, self._carrier = ringing, 0.0
        self._states[0], self._count, self._pauses, self._phase = 0, 1, 0, self._first_phase
        if ringing > _STILL:
            self._count += len(_PHASES)
            self._states[1 : self._count] = ringing * _PHASES

    def may_rest(self) -> None:
        """Add the state at rest. If too many of those have not merged, the newest gives way."""
        self._pauses = min(self._pauses, self._count - 1)
        if self._pauses < _MOST_PAUSES:
            self._pauses, self._count = self._pauses + 1, self._count + 1
        self._count = min(self._count, len(self._states))
        self._states[self._count - 1] = 0

    def play(
        self, frequency: float, volts: Floats, ends: Floats, offsets: Floats, point: OperatingPoint
    ) -> None:
        """A frequency of 0 plays levels, while the last carrier's phase runs on."""
        self._carrier = frequency or self._carrier
        after = math.tau * ((self._phase / math.tau + self._carrier * float(ends[-1])) % 1)
        states, phases = self._states[: self._count], (self._phase, after)
        self._count, peak, self.ringing, is_linear = _play(
            states, self.ringing, frequency, volts, ends, offsets, phases, point
        )
        self._phase, self.peak = after, max(self.peak, peak)
        self.is_linear = self.is_linear and is_linear


def time_to_settle(point: OperatingPoint) -> float:
    """Return the decay time of a small amplitude. An overdamped beam creeps back."""
    return decay_time(point[0] / math.tau, max(point[1], 1 / point[1]))


def decayed(amplitude: float, seconds: float, point: OperatingPoint) -> float:
    """What decays evenly is amplitude^2 times frequency, so a hardened swing lasts longer."""
    _, _, gamma, beta, bias = point
    hardening = 0.75 * max(beta, 0) / max(1 - 4 * gamma * bias**2, 1e-3)
    linear, left = amplitude * math.exp(-seconds / time_to_settle(point)), amplitude
    for _ in range(30 if hardening and linear else 0):
        left = linear * ((1 + hardening * amplitude**2) / (1 + hardening * left**2)) ** 0.25
    return min(amplitude, left) if hardening and linear else linear


@njit(cache=True, nogil=True, error_model="numpy")
def _play(
    states: Complexes,
    ringing: float,
    frequency: float,
    volts: Floats,
    ends: Floats,
    offsets: Floats,
    phases: tuple[float, float],
    point: OperatingPoint,
) -> tuple[int, float, float, bool]:
    """Returns the number of states left, the largest travel, the ringing, and `is_linear`."""
    w, _, gamma, beta, bias = point
    softening, strongest = 1 - 4 * gamma * bias * bias, np.abs(volts).max()
    resonance = w * math.sqrt(softening) / math.tau
    lowest, highest = (frequency + offsets.min()), (frequency + offsets.max())
    # The fast part of the motion, which an averaged equation leaves out.
    ripple = gamma * strongest * (abs(bias) + strongest) / softening
    pulling = math.sqrt(bias * bias + strongest * strongest / 2)
    is_near = (1 - _NEAR) * resonance < lowest and highest < (1 + _NEAR) * resonance
    shortest = np.diff(ends).min() if len(ends) > 1 else ends[0]
    is_slow = min(shortest, ends[0]) * frequency >= _FEWEST_CYCLES
    is_averaged = is_near and is_slow and ripple < _LARGEST_RIPPLE
    if is_averaged:
        first_states, first_ringing = states.copy(), ringing
        count, peak, ringing = _play_averaged(
            states, ringing, frequency, volts, ends, offsets, point
        )
        hardening = max(beta, 0) * peak * peak
        if peak < CONTACT and hardening > _LARGEST_HARDENING * softening:
            states[:] = first_states
            count, peak, ringing = _play_in_full(
                states, first_ringing, frequency, volts, ends, offsets, phases, point
            )
        else:
            third_harmonic = peak * hardening / (32 * softening + 21 * hardening)
            peak += third_harmonic + ripple
        # The averaged equation does not see the top of each cycle, so allow for it here.
        pulling = abs(bias) + strongest
    elif lowest > _FAR * resonance:
        levels = (np.sqrt(bias * bias + volts * volts / 2) - abs(bias)) * math.copysign(1, bias)
        count, peak, ringing = _play_in_full(
            states, ringing, 0.0, levels, ends, 0 * offsets, phases, point
        )
        peak += 2 * ripple / (lowest / resonance - 1) / (lowest / resonance)
    else:
        count, peak, ringing = _play_in_full(
            states, ringing, frequency, volts, ends, offsets, phases, point
        )
    if peak >= CONTACT or _nears_pull_in(peak, pulling, point):
        return count, 1.0, 1.0, False
    is_linear = _detuning(peak, strongest, is_averaged, point) < 1
    return count, peak, ringing, is_linear and (is_slow or frequency == 0)


@njit(cache=True, error_model="numpy")
def _play_averaged(
    states: Complexes,
    ringing: float,
    frequency: float,
    volts: Floats,
    ends: Floats,
    offsets: Floats,
    point: OperatingPoint,
) -> tuple[int, float, float]:
    gamma, weights = point[2], NO_WEIGHTS
    count, highest, crest, gained = len(states), 0.0, ringing * ringing, 0.0
    for n in range(len(volts)):
        a, duration = volts[n], ends[n] - (ends[n - 1] if n else 0.0)
        gained += offsets[n] * duration
        if n == 0 or offsets[n] != offsets[n - 1]:
            shared = constants_at(math.tau * (frequency + offsets[n]), point)
        linear, lifetime = shared[0], -1 / shared[0].real
        left = min(duration, lifetime * _to_settle(gamma * a * a, point))
        while left > 0:
            piece = min(left, 2 * lifetime) if count > 1 else left
            left -= piece
            crest *= math.exp(-2 * piece / lifetime)
            for k in range(count):
                # Without a bias, only the jolt of switching on starts a parametric swing.
                z, jolt = states[k], gamma * a * a
                if abs(z.real) + abs(z.imag) < jolt and jolt * point[1] > 1:
                    z = jolt + 0j
                states[k], power, own, weights = hold(z, a, piece, linear, shared, weights)
                highest, crest = max(highest, power), max(crest, own)
            if highest == 1:
                return count, 1.0, 1.0
            count = _merge(states, count)
    # The next drive takes up the phase of the carrier, without what the offsets have added.
    states *= cmath.exp(1j * math.tau * gained)
    return count, math.sqrt(highest), math.sqrt(crest)


@njit(cache=True, error_model="numpy")
def _play_in_full(
    states: Complexes,
    ringing: float,
    frequency: float,
    volts: Floats,
    ends: Floats,
    offsets: Floats,
    phases: tuple[float, float],
    point: OperatingPoint,
) -> tuple[int, float, float]:
    """Half and twice the resonance excite it too. Here a state is speed + i travel."""
    w, q, gamma, beta, bias = point
    count, peak, phase, lifetime = len(states), ringing, phases[0], 2 * max(q, 1 / q) / w
    for k in range(count):
        z = states[k] * cmath.exp(1j * phase)
        stiffness = max(_stiffness(abs(z) ** 2, z.imag**2, point), 0)
        states[k] = complex(z.real * math.sqrt(stiffness), z.imag)
    for n in range(len(volts)):
        a, left, own = volts[n], ends[n] - (ends[n - 1] if n else 0.0), frequency + offsets[n]
        is_pump = own * math.tau > 1.25 * w * math.sqrt(1 - 4 * gamma * bias * bias)
        longest = lifetime * _to_settle(4 * gamma * abs(bias * a) * is_pump, point)
        if left > longest:
            # Pairs of cycles are left out, so that a swing at half the carrier keeps its phase.
            left = longest + ((left - longest) % (2 / own) if own else 0.0)
        if longest > lifetime * _TO_SETTLE and n == 0:
            states += 1j * _STILL
        while left > 0:
            piece = min(left, _CYCLES_PER_PIECE * math.tau / w)
            left -= piece
            reach = min(1.0, max(peak, 4 * gamma * abs(a) * (abs(bias) + abs(a))))
            fastest = max(own, w / math.tau * math.sqrt(1 + 3 * max(beta, 0) * reach * reach))
            steps = math.ceil(piece * fastest * _STEPS_PER_CYCLE)
            fading = math.exp(-piece / lifetime)
            ringing *= fading
            for k in range(count):
                states[k], travel = _swing(states[k], a, own, phase, piece, steps, point)
                peak, ringing = max(peak, travel), max(ringing, travel * fading)
            if peak >= CONTACT:
                return count, 1.0, 1.0
            phase = (phase + math.tau * own * piece) % math.tau
            count = _merge(states, count)
    for k in range(count):
        # The amplitude of a free swing with the same energy.
        speed, travel = states[k].real, states[k].imag
        power, stiffness = travel * travel, 1.0
        for _ in range(20):
            stiffness = _stiffness(power, travel**2, point)
            if power >= CONTACT**2 or stiffness <= 0:
                return count, 1.0, 1.0
            power = travel * travel + speed * speed / stiffness
        states[k] = complex(speed / math.sqrt(stiffness), travel) * cmath.exp(-1j * phases[1])
        ringing = max(ringing, abs(states[k]))
    return count, max(peak, ringing), ringing


@njit(cache=True, fastmath=True, error_model="numpy")
def _swing(
    state: complex,
    a: float,
    frequency: float,
    phase: float,
    seconds: float,
    steps: int,
    point: OperatingPoint,
) -> tuple[complex, float]:
    """Integrate as integrator.py does, with the drive computed at each kick, and keep the peak."""
    w, q, gamma, beta, bias = point
    h, static, loss = w * seconds / steps, gamma * bias * bias, 1 / (2 * q)
    softening = 1 - 4 * static
    own = cmath.sqrt(softening - loss * loss + 0j) + 1e-12
    cos = math.exp(-loss * h / 2) * cmath.cos(own * h / 2).real
    sin = math.exp(-loss * h / 2) * (cmath.sin(own * h / 2) / own).real
    xx, xu, ux, uu = cos + loss * sin, sin, -softening * sin, cos - loss * sin
    angle = math.tau * frequency * seconds / steps
    turn = cmath.exp(1j * angle)
    # A level is a sine that stands at its top.
    start = phase + angle / 2 if frequency > 0 else math.pi / 2
    drive = a * cmath.exp(1j * start)
    u, x, peak = state.real, state.imag, 0.0
    for _ in range(steps):
        x, u = xx * x + xu * u, ux * x + uu * u
        peak = max(peak, abs(x))
        if peak >= CONTACT:
            return 0j, 1.0
        near, far = (bias + drive.imag) / (1 - x), bias / (1 + x)
        u += h * (gamma * (near * near - far * far) - x * (4 * static + beta * x * x))
        x, u = xx * x + xu * u, ux * x + uu * u
        peak, drive = max(peak, abs(x)), drive * turn
    return complex(u, x), peak


@njit(cache=True, error_model="numpy")
def _stiffness(amplitude_squared: float, travel_squared: float, point: OperatingPoint) -> float:
    """In a free swing, speed^2 is this times (amplitude^2 - travel^2)."""
    _, _, gamma, beta, bias = point
    pull = 4 * gamma * bias * bias / ((1 - amplitude_squared) * (1 - travel_squared))
    return 1 + beta * (amplitude_squared + travel_squared) / 2 - pull


@njit(cache=True, error_model="numpy")
def _nears_pull_in(travel: float, volts: float, point: OperatingPoint) -> bool:
    """Whether the travel is close to the unstable equilibrium, with `volts` on the near side."""
    _, _, gamma, beta, bias = point
    x = min(travel / _SHARE_OF_UNSTABLE, CONTACT)
    near, far = gamma * (volts / (1 - x)) ** 2, gamma * (bias / (1 + x)) ** 2
    # Close to rest the pull can exceed the spring's force too, but there it grows more slowly.
    grows_faster = 2 * near / (1 - x) + 2 * far / (1 + x) > 1 + 3 * beta * x * x
    return grows_faster and near - far >= x + beta * x**3


@njit(cache=True, error_model="numpy")
def _detuning(travel: float, volts: float, is_averaged: bool, point: OperatingPoint) -> float:
    """How far the swing and the drive move the resonance, in half line widths."""
    _, q, gamma, beta, bias = point
    static, power = 4 * gamma * bias * bias, travel * travel
    change = abs(0.75 * beta * power - static * ((1 - power) ** -1.5 - 1)) + gamma * volts * volts
    if not is_averaged:
        change += 4 * gamma * abs(bias) * volts
    return float(change * q / math.sqrt(1 - static))


@njit(cache=True)
def _to_settle(modulation: float, point: OperatingPoint) -> float:
    """A modulation of the stiffness by more than 2 / Q pumps the beam."""
    _, q, gamma, _, bias = point
    pumps = modulation * q > 1.8 * math.sqrt(1 - 4 * gamma * bias * bias)
    return _TO_SETTLE_PUMPED if pumps else _TO_SETTLE


@njit(cache=True, fastmath=True)
def _merge(states: Complexes, count: int) -> int:
    """Moves the states that differ to the front, and returns their number."""
    kept = 1
    for k in range(1, count):
        z = states[k]
        close = _SAME * _SAME * (z.real**2 + z.imag**2) + _STILL * _STILL
        for other in states[:kept]:
            if (z - other).real ** 2 + (z - other).imag ** 2 < close:
                break
        else:
            states[kept] = z
            kept += 1
    return kept
