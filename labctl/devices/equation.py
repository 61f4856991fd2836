"""A device that is given by its equation, from which its simulation and its guard follow."""

import math
from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.drives import Carrier, Drive, Levels
from labctl.core.errors import InputError, explain
from labctl.core.recorded import Part
from labctl.core.steps import Excitation, LoadPart

from .constants import USUAL_PRESSURE
from .device import MARGIN, Conditions, Device, Plan, Simulation, Travel
from .setup import Setup

# Runge-Kutta adds damping of its own, which at this many steps is that of a Q of 2 million.
_STEPS_PER_CYCLE = 50
# The device has forgotten its past after this many decay times.
_MEMORY = 12
# In gaps. The guard follows only one of two states that are closer than this.
_ALIKE = 1e-3
_RINGING_PHASES = 8
_LONGEST_PIECE = 1 << 16
# In gaps: the noise that seeds an instability, and the change in a decay time that counts as none.
_NOISE, _SETTLED = 1e-5, 1e-8
# A motion that has not settled after this many decay times has shown its largest travel.
_LONGEST_HOLD = 300
_OVERSHOOT_CYCLES, _HIGHEST_DRIVE = 20, 21.3


class EquationDevice(Device[Setup]):
    """The base of a lab's own device: its `Constants`, its `derivatives` and its `readout`.

    Numba compiles the two functions, so they may use arithmetic, `math` and NumPy. The first
    element of the state is the travel as a share of the gap. At 1 the device sticks.

    Parameters
    ----------
    setup : Setup
        The set-up in which the device is wired. Its `model` holds the constants.

    Examples
    --------
    >>> import math
    >>> class Cantilever(labctl.EquationDevice):
    ...     class Constants(labctl.EquationDevice.Constants):
    ...         f0: labctl.Hertz = 20e3
    ...         q: float = 100
    ...
    ...     @staticmethod
    ...     def derivatives(state, drive, p):
    ...         x, v, w = state[0], state[1], 2 * math.pi * p.f0
    ...         return v, w**2 * (1e-3 * drive[0] - x) - w / p.q * v
    ...
    ...     @staticmethod
    ...     def readout(state, drive, p):
    ...         return 2.0 * state[0]
    """

    states: ClassVar[int] = 2
    """The length of the state."""

    @staticmethod
    def derivatives(state: Floats, drive: Floats, p: Any) -> Sequence[float]:
        """Return the rate of change of each element of the state, as a tuple.

        `drive` holds the volts on each output. `p` has each constant and each channel as an
        attribute, such as `p.bias`.
        """
        raise NotImplementedError

    @staticmethod
    def readout(state: Floats, drive: Floats, p: Any) -> float:
        """Return the volts that the device gives, before the set-up's `readout_gain`."""
        raise NotImplementedError

    def simulate(self, options: Any) -> Simulation:
        return _Simulation(self, options.noise)

    def predict_travel(
        self, plan: Plan, start: Conditions, drive_scale: float, ringing: float
    ) -> Travel:
        motion = _Motion(self, start)
        if abs(motion.at_rest()[0]) == 1:
            raise InputError(
                f"{type(self).__name__} has no stable rest: check its equation's signs"
            )
        states, peak, cycles, path = motion.ringing_states(ringing), ringing, 0.0, None
        for action in plan():
            if action is None:
                states = motion.distinct([*states, motion.at_rest()])
                continue
            before, path = path, action.path if isinstance(action, Excitation) else None
            left = 0.0 if isinstance(action, LoadPart) else max(map(motion.amplitude, states))
            if path != before or path is None:
                states = motion.ringing_states(
                    left * math.exp(-action.waiting_time / motion.decay_time)
                )
            if isinstance(action, Excitation):
                scale = MARGIN * drive_scale
                peak = max(peak, *(motion.play(s, action.waveform, scale, cycles) for s in states))
                cycles += action.frequency_of_drive * action.drive_time
            elif action.targets:
                motion = _Motion(self, {**motion.conditions, **action.targets})
                peak = max(peak, abs(motion.at_rest()[0]))
                if any(name in self.stepped for name in action.targets):
                    # The swing is followed for a while, but it may still last when a drive begins.
                    silence = Levels([0], _OVERSHOOT_CYCLES / motion.slowest_frequency)
                    peak = max(peak, *(motion.play(s.copy(), silence, 0, 0) for s in states))
                    left = max(map(motion.amplitude, states))
                states = motion.ringing_states(left)
            if peak > self.setup.travel_limit:
                return Travel(peak, peak)
        return Travel(peak, max(map(motion.amplitude, states)))

    def ringing_after(self, ringing: float, seconds: float, conditions: Conditions) -> float:
        return ringing * math.exp(-seconds / _Motion(self, conditions).decay_time)


class _Motion:
    """The equation in fixed conditions. Its time scales are those of small swings."""

    def __init__(self, device: EquationDevice, conditions: Conditions) -> None:
        self.conditions, self._kind = conditions, type(device)
        values, constants = {"pressure": USUAL_PRESSURE, **conditions}, dict(device.setup.model)
        if clash := values.keys() & constants.keys():
            raise InputError(f"rename the constant {min(clash)}: a channel has that name")
        values |= constants
        self._p = _record(tuple(values))(*map(float, values.values()))
        self._no_drive = np.zeros(len(device.setup.outputs))
        self._rest: Floats = np.zeros(device.states)
        rates, modes = np.linalg.eig(self._jacobian(self._rest))
        if (rest := self._equilibrium()) is None:
            self._rest[0] = 1.0
        else:
            self._rest, (rates, modes) = rest, np.linalg.eig(self._jacobian(rest))
        slowest = np.argmax(rates.real)
        self.decay_time = 1 / max(-float(rates[slowest].real), 1e-6)
        self.rate = _STEPS_PER_CYCLE * float(np.abs(rates).max()) / math.tau
        self.slowest_frequency = max(float(np.abs(rates).min()), 1e-3) / math.tau
        self._mode = modes[:, slowest] / (modes[0, slowest] or 1)

    def at_rest(self) -> Floats:
        return self._rest.copy()

    def amplitude(self, state: Floats) -> float:
        """Return the size of the swing about the rest that this state would begin."""
        return self._distance(state, self._rest)

    def ringing_states(self, amplitude: float) -> list[Floats]:
        phases = np.exp(1j * math.tau * np.arange(_RINGING_PHASES) / _RINGING_PHASES)
        swings = [self._rest + amplitude * (phase * self._mode).real for phase in phases]
        return self.distinct([self.at_rest(), *swings])

    def distinct(self, states: list[Floats]) -> list[Floats]:
        kept: list[Floats] = []
        for state in states:
            if all(self._distance(state, other) > _ALIKE for other in kept):
                kept.append(state)
        return kept

    def play(self, state: Floats, drive: Drive, scale: float, cycles: float) -> float:
        """Move `state` through a drive that starts at this phase, and return the peak travel."""
        volts, offsets = scale * np.atleast_2d(drive.volts), getattr(drive, "offsets", None)
        levels, peak = self._no_drive.copy(), 0.0
        for n, seconds in enumerate(np.diff(drive.ends, prepend=0)):
            frequency = drive.frequency if isinstance(drive, Carrier) else 0.0
            frequency += 0 if offsets is None else offsets[n]
            levels[: len(volts)] = volts[:, n]
            # Without some noise, a parametric drive would never leave the exact rest.
            state[0] += _NOISE * (abs(state[0]) < 1 - _NOISE)
            peak = max(peak, self._hold(state, levels, frequency, cycles, seconds))
            cycles += frequency * seconds
        return peak

    def _hold(
        self, state: Floats, levels: Floats, frequency: float, cycles: float, seconds: float
    ) -> float:
        """Once an odd number of cycles leaves the state as it was, such stretches are skipped."""
        # Far above every mode, a drive moves the device no more than this lower one does.
        frequency = min(frequency, _HIGHEST_DRIVE * self.rate / _STEPS_PER_CYCLE)
        per_cycle = max(math.ceil(self.rate / frequency), _STEPS_PER_CYCLE) if frequency else 1
        rate = per_cycle * frequency or self.rate
        count = per_cycle * (min(round(self.decay_time * rate), _LONGEST_PIECE) // per_cycle | 1)
        left, most, peak = round(seconds * rate), _LONGEST_HOLD * self.decay_time * rate, 0.0
        left -= count * max(0, math.floor((left - most) / count))
        phases = math.tau * (cycles + (np.arange(min(count, left)) + 0.5) / per_cycle)
        piece = np.outer(levels, np.sin(phases) if frequency else np.ones(len(phases)))
        while left and peak < 1:
            before = state.copy()
            peak = max(peak, self.advance(state, piece[:, :left], rate)[0])
            left = max(left - count, 0)
            if self._distance(state, before) < _SETTLED * count / (rate * self.decay_time):
                left %= count
        return peak

    def advance(self, state: Floats, volts: Floats, rate: float) -> tuple[float, Floats]:
        """Move `state` on in place. Return the largest travel, and the readout at each sample."""
        from numba.core.errors import NumbaError

        readout, substeps = np.empty(volts.shape[1]), math.ceil(self.rate / rate - 1e-9)
        drives = np.ascontiguousarray(volts.T, np.float64)
        integrate = _integrator(self._kind.derivatives, self._kind.readout)
        try:
            return integrate(
                state, drives, self._p, 1 / (rate * substeps), substeps, readout
            ), readout
        except NumbaError as error:
            raise InputError(
                f"Numba cannot compile {self._kind.__name__}. Its functions may use only "
                "arithmetic, math and NumPy, and `derivatives` must return a tuple of floats"
            ) from error

    def _distance(self, one: Floats, other: Floats) -> float:
        scales = np.abs(self._mode)
        return math.hypot(*((one - other)[scales > 0] / scales[scales > 0]))

    def _derivatives(self, state: Floats) -> Floats:
        name = self._kind.__name__
        try:
            float(self._kind.readout(state, self._no_drive, self._p))
            rates = np.array(self._kind.derivatives(state, self._no_drive, self._p), float)
        except Exception as error:
            raise InputError(f"{name} cannot be evaluated: {explain(error)}") from error
        if rates.shape != state.shape or not np.isfinite(rates).all():
            raise InputError(
                f"{name}.derivatives must return {len(state)} finite numbers; see `states`"
            )
        return rates

    def _jacobian(self, state: Floats) -> Floats:
        steps = 1e-6 * np.eye(len(state))
        changes = [self._derivatives(state + h) - self._derivatives(state - h) for h in steps]
        return np.transpose(changes) / 2e-6

    def _equilibrium(self) -> Floats | None:
        """Return the stable rest that Newton's method finds, or None if the device pulls in."""
        state = self._rest
        for _ in range(50):
            jacobian = self._jacobian(state)
            state = state - (step := np.linalg.lstsq(jacobian, self._derivatives(state))[0])
            if not abs(state[0]) < 1:
                return None
            if abs(step[0]) < 1e-10:
                return state if np.linalg.eigvals(jacobian).real.max() <= 0 else None
        return None


class _Simulation:
    def __init__(self, device: EquationDevice, noise: float) -> None:
        self._device, self.noise = device, noise
        self._motion: _Motion | None = None
        self._state: Floats | None = None

    def respond(self, volts: Floats, rate: float, conditions: Conditions) -> Floats:
        motion = self._in(conditions)
        self._state = motion.at_rest() if self._state is None else self._state
        return motion.advance(self._state, volts, rate)[1]

    def memory(self, conditions: Conditions) -> float:
        return _MEMORY * self._in(conditions).decay_time

    def load(self, index: int, rng: np.random.Generator) -> Part:
        self._state = None
        return Part("")

    def _in(self, conditions: Conditions) -> _Motion:
        if self._motion is None or self._motion.conditions != conditions:
            self._motion = _Motion(self._device, dict(conditions))
        return self._motion


@cache
def _record(names: tuple[str, ...]) -> Any:
    return namedtuple("Values", names)


@cache
def _integrator(derivatives: Any, readout: Any) -> Callable[..., float]:
    from numba import njit

    rates_of, volts_of = (njit(error_model="numpy")(each) for each in (derivatives, readout))

    @njit(nogil=True, error_model="numpy")
    def integrate(
        state: Floats, drives: Floats, p: Any, h: float, substeps: int, out: Floats
    ) -> float:
        trial, change, peak = state.copy(), state.copy(), abs(state[0])
        for n in range(len(drives)):
            out[n] = volts_of(state, drives[n], p)
            for _ in range(substeps if peak < 1 else 0):
                for k in range(len(state)):
                    trial[k], change[k] = state[k], 0.0
                for weight, reach in ((1.0, 0.5), (2.0, 0.5), (2.0, 1.0), (1.0, 0.0)):
                    for k, rate in enumerate(rates_of(trial, drives[n], p)):
                        change[k] += weight * rate
                        trial[k] = state[k] + reach * h * rate
                for k in range(len(state)):
                    state[k] += h / 6 * change[k]
                if not abs(state[0]) < 1:
                    state[0], state[1:] = -1.0 if state[0] < 0 else 1.0, 0.0
                    peak = 1.0
                    break
                peak = max(peak, abs(state[0]))
        return float(peak)

    return integrate
