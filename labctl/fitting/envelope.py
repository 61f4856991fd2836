"""Fits the envelope equation to the response to any known drive.

With u the drive's envelope, and time in units of 1 / `scale`,

    w' = (i (detuning + k p + k5 p^2) - rate) w - i (u (1 + 2 g p) + g conj(u) w^2),   p = |w|^2
    y = gain w + (feedthrough + tilt (f - f0)) u

k is the cubic term. k5 and g, an electrode's pull at large travel, are kept only if the data
supports them. y then passes through the demodulator's own filter.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import Carrier, decay_time
from labctl.dsp.filter_design import decimation_for, window_for

from .least_squares import WHITE_NOISE_LIMIT, Solution, finite_differences, solve

DETUNING, RATE, K, GAIN, FEEDTHROUGH, TILT, FIRST, G, K5, SIZE = 0, 1, 2, 3, 5, 7, 9, 11, 12, 13
# Rows at each end whose filter reaches into other drives.
_EDGE = 3
_LONG = 20_000
# What the terms that are left out can hide in the cubic one.
_CUBIC_FLOOR = 0.003


@dataclass(frozen=True)
class Record:
    """A drive whose symbols last whole rows of the envelope, and that envelope."""

    drive: Carrier
    envelope: Complexes
    sample_rate: float

    @cached_property
    def window(self) -> Floats:
        return window_for(self._decimation)

    @property
    def step(self) -> float:
        return self._decimation / self.sample_rate

    @property
    def substeps(self) -> int:
        return 4 if len(self.envelope) < _LONG else 2

    @cached_property
    def fine(self) -> tuple[Complexes, Floats]:
        """The drive's envelope and its offset, in the middle of each substep."""
        drive, h = self.drive, self.step / self.substeps
        counts = np.diff(np.rint(drive.ends / h).astype(int), prepend=0)
        offsets = np.repeat(
            np.zeros(len(counts)) if drive.offsets is None else drive.offsets, counts
        )
        phase = math.tau * h * (np.cumsum(offsets) - offsets / 2)
        return np.repeat(drive.volts, counts) * np.exp(1j * phase), offsets

    @property
    def rows(self) -> Complexes:
        return self.envelope[_EDGE : len(self.fine[0]) // self.substeps - _EDGE]

    def filtered(self, fine: Complexes, in_middle: bool) -> Complexes:
        """Filter a signal, given at the start or middle of each substep, like the demodulator."""
        reach, window = _EDGE * self.substeps, self.window
        places = (np.arange(-reach, reach) + 0.5 * in_middle) * self._decimation / self.substeps
        taps = np.interp(places, np.arange(len(window)) - len(window) // 2, window, 0, 0)
        windows = sliding_window_view(fine, 2 * reach)[:: self.substeps][: len(self.rows)]
        return np.asarray(np.einsum("ij,j->i", windows, taps / taps.sum() + 0j))

    @property
    def _decimation(self) -> int:
        return decimation_for(self.drive.frequency / self.sample_rate)


@dataclass(frozen=True)
class EnvelopeFit:
    f0: float
    q: float
    gain: complex
    """This is the resonance's small-signal response at f0, for each volt of drive."""
    f0_error: float = math.inf
    q_error: float = math.inf
    gain_error: float = math.inf
    duffing: float = 0.0
    duffing_error: float = math.inf
    feedthrough: complex = 0j
    feedthrough_error: float = math.inf
    noise: float = math.nan
    """This is the noise of one sample at the input."""
    highest: float = 0.0
    """This is the resonance's largest amplitude in the data."""
    signal_to_noise: float = 0.0
    """This is the resonance's whole signal over one row's noise."""
    misfit: float = math.nan
    """Beyond noise, the model misses this share of the resonance's own signal."""
    fitted: Complexes = field(default_factory=lambda: np.empty(0, complex))
    _model: "_Model | None" = None
    _values: Floats | None = None

    @property
    def rate(self) -> float:
        return 1 / decay_time(self.f0, self.q)

    def predict(self, record: Record) -> tuple[Complexes, float]:
        """Predict another record, fitting only its first state. Return its rows and the misfit."""
        assert self._model is not None
        assert self._values is not None
        model, values = self._model.on([record]), self._values.copy()
        values[FIRST : FIRST + 2] = 0
        solution = solve(
            finite_differences(model.predict, model.data), values, [FIRST, FIRST + 1], 2
        )
        return model.fitted(solution), model.misfit(solution)


def fit_envelope(records: Sequence[Record], start: EnvelopeFit) -> EnvelopeFit:
    """Fit records, or raise ArithmeticError. The device rests before each but the first."""
    duration = max(record.drive.duration for record in records)
    size = max(float(np.abs(record.rows).max()) for record in records)
    volts = max(record.drive.peak for record in records)
    model = _Model(records, start.f0, max(start.rate, 3 / duration), size, volts)
    problem, values = finite_differences(model.predict, model.data), np.zeros(SIZE)
    values[RATE] = start.rate / model.scale
    bend = math.tau * abs(start.gain * start.rate / model.scale * volts) ** 2 / model.scale
    with np.errstate(all="ignore"):
        tries = []
        for k in (start.duffing * bend * (abs(start.duffing) > 2 * start.duffing_error), 3, -3):
            values[K] = k
            tries.append(solve(problem, model.with_linear_terms(values), range(G), 2))
            if (
                model.misfit(best := min(tries, key=lambda solution: solution.sum_of_squares))
                < 0.01
                or tries[-1].autocorrelation < 2 * WHITE_NOISE_LIMIT
            ):
                break
        richer = solve(problem, best.values, range(SIZE), 2, steps=8)
        if best.justifies(best.sum_of_squares - richer.sum_of_squares, 2 * (SIZE - G)):
            best = richer
        found, errors = model.reported(best.values), best.error_of(model.reported)
        # Terms too weak to keep may still be there, and averaging neglects the shift's square.
        errors = np.hypot(errors, (model.reported(richer.values) - found) / 2)
    own = _complex(best.values, GAIN) * model.motions(best.values)
    highest = size * float(np.abs(own).max())
    shift = abs(found[2]) * highest**2 / found[0]
    errors[1:4] = np.hypot(
        errors[1:4], np.abs(found[1:4]) * (shift * np.array([0.3, 1, 0.3]) + (0, _CUBIC_FLOOR, 0))
    )
    if not (np.isfinite(errors).all() and found[1] > 0):
        raise ArithmeticError("the envelope equation does not fit")
    return EnvelopeFit(
        f0=found[0],
        q=found[1],
        gain=found[3] * cmath.exp(1j * cmath.phase(-1j * _complex(best.values, GAIN))),
        f0_error=errors[0],
        q_error=errors[1],
        gain_error=errors[3],
        duffing=found[2],
        duffing_error=errors[2],
        feedthrough=_complex(best.values, FEEDTHROUGH) * size / volts,
        feedthrough_error=best.error(FEEDTHROUGH) * size / volts,
        noise=size
        * math.sqrt(
            best.sum_of_squares / len(best.residuals) / (2 * records[0].window @ records[0].window)
        ),
        highest=highest,
        signal_to_noise=float(
            np.linalg.norm(own) / math.sqrt(best.sum_of_squares / len(best.residuals))
        ),
        misfit=model.misfit(best),
        fitted=model.fitted(best),
        _model=model,
        _values=best.values,
    )


class _Model:
    """The equation in units of `scale` (1/s), the largest response `size` and the largest drive."""

    def __init__(
        self, records: Sequence[Record], f0: float, scale: float, size: float, volts: float
    ) -> None:
        self._records, self._f0, self.scale, self._size, self._volts = (
            records,
            f0,
            scale,
            size,
            volts,
        )
        self.data = (
            np.concatenate([record.rows for record in records]).astype(complex) / size
        ).view(float)
        self._drives, direct, tilted = [], [], []
        for record in records:
            drive, offsets = record.fine
            # Held steps of a tone have only this much of it.
            self._drives.append(drive / (volts * np.sinc(offsets * record.step / record.substeps)))
            direct.append(record.filtered(drive / volts, True))
            tilted.append(
                record.filtered(drive / volts * (record.drive.frequency + offsets - f0), True)
            )
        self._direct, self._tilted = (
            np.concatenate(direct),
            np.concatenate(tilted) * math.tau / scale,
        )
        self._last: tuple[bytes, Complexes] = b"", self._direct

    def on(self, records: Sequence[Record]) -> "_Model":
        return _Model(records, self._f0, self.scale, self._size, self._volts)

    def motions(self, values: Floats) -> Complexes:
        key = values[[DETUNING, RATE, K, FIRST, FIRST + 1, G, K5]].tobytes()
        if key != self._last[0]:
            pieces, first = [], _complex(values, FIRST)
            for record, drive in zip(self._records, self._drives, strict=True):
                detuning = (
                    values[DETUNING] + math.tau * (self._f0 - record.drive.frequency) / self.scale
                )
                h, linear = (
                    self.scale * record.step / record.substeps,
                    complex(-values[RATE], detuning),
                )
                pieces.append(
                    record.filtered(_integrate(first, drive, h, linear, *values[[K, K5, G]]), False)
                )
                first = 0j
            self._last = key, np.concatenate(pieces)
        return self._last[1]

    def predict(self, values: Floats) -> Floats:
        background = (
            _complex(values, FEEDTHROUGH) * self._direct + _complex(values, TILT) * self._tilted
        )
        return np.asarray((_complex(values, GAIN) * self.motions(values) + background).view(float))

    def with_linear_terms(self, values: Floats) -> Floats:
        terms = np.array([self.motions(values), self._direct, self._tilted]).T
        values = values.copy()
        values[GAIN:FIRST] = np.linalg.lstsq(terms, self.data.view(complex))[0].view(float)
        return values

    def reported(self, values: Floats) -> Floats:
        """Return f0, Q, the backbone's shift and the gain's size."""
        rate, gain = values[RATE] * self.scale, abs(_complex(values, GAIN)) * self._size
        f0 = math.hypot(self._f0 + values[DETUNING] * self.scale / math.tau, rate / math.tau)
        duffing = values[K] * self.scale / (math.tau * gain**2)
        return np.array([f0, math.pi * f0 / rate, duffing, gain / (values[RATE] * self._volts)])

    def fitted(self, solution: Solution) -> Complexes:
        return np.asarray(self._size * self.predict(solution.values).view(complex))

    def misfit(self, solution: Solution) -> float:
        """Rows share their noise only with their nearest neighbours, and a flaw lasts longer."""
        left, own = (
            solution.residuals,
            _complex(solution.values, GAIN) * self.motions(solution.values),
        )
        return math.sqrt(max(0.0, left[6:] @ left[:-6]) / (np.vdot(own, own).real + 1e-300))


def _complex(values: Floats, first: int) -> complex:
    return complex(values[first], values[first + 1])


@njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    w: complex, drive: Complexes, h: float, linear: complex, k: float, k5: float, g: float
) -> Complexes:
    """Each step is exact for the frequency and the force that it has in its middle."""
    motion = np.empty(len(drive), np.complex128)
    half, pushed = np.exp(linear * h / 2), -1j * np.expm1(linear * h / 2) / linear
    for n in range(len(drive)):
        motion[n], u = w, drive[n]
        p = w.real**2 + w.imag**2
        middle = half * w * (1 + 0.5j * h * k * p) + pushed * u
        p = (middle.real**2 + middle.imag**2) / (1 + (0.5 * h * k * p) ** 2)
        turning = linear + 1j * p * (k + k5 * p)
        growth = np.exp(turning * h)
        w = growth * w - 1j * (growth - 1) / turning * (
            u * (1 + 2 * g * p) + g * np.conj(u) * middle**2
        )
    return np.asarray(motion)
