"""The steady response of a Duffing resonator, as an instrument sees it.

With x the frequency across the range and d the relative drive, the response is

    exp(-i delay x) [peak w + d (background(x) + other modes)]

where harmonic balance gives, with p = |w|^2,

    w [f / f0 + i (Q (f^2 / f0^2 - 1) - a1 p - a2 p^2 - a3 p^3)]
        = d [1 + g1 (2 p - w^2) + g2 p (3 p - 2 w^2) - i h (w - conj(w) / 2)]

The a terms bend the resonance. The g terms are an electrode's extra pull at large travel, and h is
the pull of the drive's own square. Left out, those would pass for another Q and f0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Complexes, Flags, Floats

# A complex parameter takes two places. Each other mode adds a centre, a log half-width and a peak.
CENTRE, LOG_Q, PEAK, BACKGROUND, A1, G1, A2, H, G2, A3, DELAY, SLOPE, BOW, MODES = (
    0, 1, 2, 4, 6, 7, 8, 9, 10, 11, 12, 13, 15, 17,
)  # fmt: skip
# Each real parameter of the background multiplies a power of x, and 1 or i.
_BACKGROUND_TERMS = {
    first + part: (power, 1j**part)
    for power, first in enumerate((BACKGROUND, SLOPE, BOW))
    for part in (0, 1)
}
_BISTABLE_A1 = 8 / (3 * math.sqrt(3))
# Keeps the distance finite at the curve's turning points.
_FOLD_SOFTENING = 0.05
# A second of Newton's steps is not taken where it would be this small a share of the first.
_NEGLIGIBLE = 3e-4
_ROOTS_OF_ONE = np.exp(2j * math.pi * np.arange(3) / 3)[:, np.newaxis]
_BRANCH_EXTENSION = 0.3


@dataclass(frozen=True)
class SweepData:
    """A sweep in units near 1. `response` is real where only its amplitude is known."""

    x: Floats
    response: NDArray[Any]
    drive: Floats
    middle: float
    span: float
    last_projection: dict[bytes, "_Projection"] = field(
        default_factory=dict, init=False, repr=False
    )
    """The key is the curve's parameters. A fit asks for the same several times in a row."""

    @property
    def has_phase(self) -> bool:
        return self.response.dtype.kind == "c"

    def where(self, chosen: Flags) -> Self:
        if chosen.all():
            return self
        return replace(
            self, x=self.x[chosen], response=self.response[chosen], drive=self.drive[chosen]
        )


class _Inverse(NamedTuple):
    """The inverse of the equation's derivative, which acts on a value and on its conjugate."""

    direct: Complexes
    crossed: Complexes

    def of(self, imbalance: Complexes) -> Complexes:
        change = imbalance.conj()
        change *= self.crossed
        change += self.direct * imbalance
        return change


class _Projection(NamedTuple):
    """The point on the curve that lies nearest to each measured point."""

    w: Complexes
    inverse: _Inverse
    ratio: Floats
    """This is f / f0."""
    model: Complexes
    """This is the response without the delay."""


class Resonance:
    """The curve for one vector of parameters. `middle` and `span` turn x into hertz."""

    def __init__(self, values: Floats, middle: float, span: float) -> None:
        self.values, self._middle, self._span = values, middle, span
        self.f0 = float(middle + span * values[CENTRE])
        self.q = math.exp(min(values[LOG_Q], 50))
        self.peak = _complex(values, PEAK)
        self.modes = values[MODES:].reshape(-1, 4)

    @property
    def half_width(self) -> float:
        """The half-width of the line, in units of x."""
        return self.f0 / (2 * self.q * self._span)

    @property
    def duffing(self) -> float:
        """The backbone's shift in hertz for each squared unit of response."""
        return float(self.values[A1] * self.f0 / (2 * self.q * abs(self.peak) ** 2))

    @property
    def bistable(self) -> bool:
        return bool(abs(self.values[A1]) > _BISTABLE_A1)

    def background(self, x: Floats) -> Complexes:
        """Return all but the resonance itself, at unit drive and without the delay."""
        values = self.values
        found = np.full(len(x), _complex(values, BACKGROUND))
        if values[SLOPE:MODES].any():
            found += x * (_complex(values, SLOPE) + x * _complex(values, BOW))
        for mode in self.modes:
            found = found + _complex(mode, 2) * _line(x, mode)
        return np.asarray(found)

    def motion(self, points: SweepData) -> Complexes:
        """Return w at each point, on the branch that the point lies nearest to."""
        return self._projection(points).w

    def response(self, x: Floats, w: Complexes, drive: Floats | float) -> Complexes:
        return np.asarray(self._turn(x) * (self.peak * w + drive * self.background(x)))

    def linearised(self, points: SweepData, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        """Return the residuals and the Jacobian, with real and imaginary parts side by side."""
        projection, x = self._projection(points), points.x
        jacobian = np.empty((len(wanted), len(x)), complex)
        for row, index in zip(jacobian, wanted, strict=True):
            row[:] = self._derivative(index, points, projection)
        if points.has_phase:
            residuals = (self._undelayed(points) - projection.model).view(float)
        else:
            residuals = points.response - np.abs(projection.model)
        return residuals, self._as_measured(points, jacobian)

    def mode_jacobians(self, points: SweepData, centres: Floats, half_widths: Floats) -> Floats:
        """Return the Jacobian for the complex peak of a further mode, at each of several places."""
        detuning = (points.x - centres[:, None]) / half_widths[:, None]
        real = points.drive / (1 + detuning * detuning)
        lines = np.empty((len(centres), 2, len(points.x)), complex)
        lines.real[:, 0] = lines.imag[:, 1] = real
        lines.real[:, 1] = detuning = detuning * real
        lines.imag[:, 0] = -detuning
        return self._as_measured(points, lines)

    def trace(self, drive: float, low: float, high: float) -> tuple[Floats, Complexes]:
        """Return x and w along the whole curve, its unstable branch included."""
        # With w = r exp(-i angle), the real part of the equation fixes r and the other part f.
        wings = np.arctan((np.linspace(low, high, 800) - self.values[CENTRE]) / self.half_width)
        angle = np.sort(np.append(np.linspace(-1, 1, 800)[1:-1] * math.pi / 2, wings))
        r, ratio = drive * np.cos(angle), np.ones_like(angle)
        with np.errstate(all="ignore"):
            for _ in range(20):
                w = r * np.exp(-1j * angle)
                balance = drive * self._force(w, r * r) * np.exp(1j * angle)
                r = balance.real / ratio
                ratio = np.sqrt(1 + (balance.imag / r + self._bend(r * r)) / self.q)
        x = (self.f0 * ratio - self._middle) / self._span
        shown = np.where((low <= x) & (x <= high), 1, np.nan)
        return shown * x, shown * w

    def _as_measured(self, points: SweepData, derivatives: Complexes) -> Floats:
        """Turn derivatives of the complex response into those of x and y, or of the amplitude."""
        if points.has_phase:
            return derivatives.view(float)
        model = self._projection(points).model
        return np.asarray((derivatives * (model.conj() / (np.abs(model) + 1e-300))).real)

    def _turn(self, x: Floats) -> Complexes | float:
        return np.exp(-1j * self.values[DELAY] * x) if self.values[DELAY] else 1.0

    def _undelayed(self, points: SweepData) -> Complexes:
        seen, has_delay = points.response, self.values[DELAY]
        return np.asarray(seen * np.conj(self._turn(points.x)) if has_delay else seen)

    def _projection(self, points: SweepData) -> _Projection:
        if (projection := points.last_projection.get(key := self.values.tobytes())) is None:
            points.last_projection.clear()
            projection = points.last_projection[key] = self._nearest(points)
        return projection

    def _nearest(self, points: SweepData) -> _Projection:
        """Take Newton steps from the data itself, or from the branch nearest to an amplitude."""
        ratio = (self._middle + self._span * points.x) / self.f0
        linear = ratio.astype(complex)
        linear.imag = self.q * (ratio * ratio - 1)
        background = points.drive * self.background(points.x)
        w: Complexes
        if points.has_phase:
            w = (self._undelayed(points) - background) * (1 / self.peak)
        else:
            w = self._motion_from_amplitude(points, linear, background)
        is_exact = not (points.has_phase or self.values[[G1, A2, H]].any())
        a1, g1, a2, h, g2, a3 = self.values[A1:DELAY].tolist()
        curvature = sum(map(abs, (a1, g1, a2, g2, a3)))
        for _ in range(2):
            p = w.real**2 + w.imag**2
            bent = linear.copy()
            bent.imag -= self._bend(p)
            bending = a1 + p * (2 * a2 + 3 * a3 * p) if a2 or a3 else a1
            # These are the derivatives with respect to w and its conjugate.
            direct, crossed = bent.copy(), -1j * bending * w * w
            direct.imag -= bending * p
            if g1 or g2 or h:
                direct -= points.drive * (-4j * g1 * w.imag + 6 * g2 * p * (w.conj() - w) - 1j * h)
                crossed -= points.drive * (2 * w * (g1 + g2 * (3 * p - w * w)) + 0.5j * h)
            along, across = np.abs(direct), np.abs(crossed) + 1e-300
            strong, weak = (
                0.5 / (along + across),
                0.5 / np.maximum(abs(along - across), _FOLD_SOFTENING),
            )
            inverse = _Inverse(
                direct.conj() * ((strong + weak) / along), crossed * ((strong - weak) / across)
            )
            if is_exact:
                break
            w = w - (step := inverse.of(w * bent - points.drive * self._force(w, p)))
            if curvature**2 * np.vdot(step, step).real < _NEGLIGIBLE**2 * len(w):
                break
        return _Projection(w, inverse, ratio, self.peak * w + background)

    def _motion_from_amplitude(
        self, points: SweepData, linear: Complexes, background: Complexes
    ) -> Complexes:
        """Choose the nearer stable branch, since noise must not pass for the unstable one."""
        p = np.minimum(np.abs(points.response / self.peak), points.drive) ** 2 + 1e-12
        low, high = stable_branches(linear, self._bend(p) / p, points.drive)
        misses = [np.abs(np.abs(background + self.peak * w) - points.response) for w in (low, high)]
        return np.asarray(np.where(misses[0] < misses[1], low, high))

    def _derivative(self, index: int, points: SweepData, projection: _Projection) -> Any:
        x, drive, w = points.x, points.drive, projection.w
        if index >= MODES:
            mode, part = self.modes[(index - MODES) // 4], (index - MODES) % 4
            line, width = _line(x, mode), math.exp(mode[1])
            moved = 1j * _complex(mode, 2) * line * line / width
            return drive * (moved, moved * (x - mode[0]), line, 1j * line)[part]
        if index in _BACKGROUND_TERMS:
            power, factor = _BACKGROUND_TERMS[index]
            return (drive * x**power if power else drive) * factor
        if index in (PEAK, PEAK + 1):
            return w * 1j ** (index - PEAK)
        if index == DELAY:
            return -1j * x * projection.model
        return -self.peak * projection.inverse.of(
            self._imbalance_derivative(index, points, w, projection.ratio)
        )

    def _imbalance_derivative(
        self, index: int, points: SweepData, w: Complexes, ratio: Floats
    ) -> Any:
        if index == CENTRE:
            return w * (ratio * (-self._span / self.f0)) * (1 + 2j * self.q * ratio)
        if index == LOG_Q:
            return 1j * self.q * (ratio * ratio - 1) * w
        p = w.real**2 + w.imag**2
        if index in (A1, A2, A3):
            return -1j * w * (p if index == A1 else p ** (2 if index == A2 else 3))
        if index == H:
            return 1j * points.drive * (w - w.conj() / 2)
        return -points.drive * (2 * p - w * w if index == G1 else p * (3 * p - 2 * w * w))

    def _bend(self, p: Floats) -> Floats:
        a1, _, a2, _, _, a3 = self.values[A1:DELAY].tolist()
        return np.asarray(p * (a1 + p * (a2 + p * a3) if a2 or a3 else a1))

    def _force(self, w: Complexes, p: Floats) -> Any:
        _, g1, _, h, g2, _ = self.values[A1:DELAY].tolist()
        if not (g1 or g2 or h):
            return 1.0
        square = w * w
        return (
            1 + g1 * (2 * p - square) + g2 * p * (3 * p - 2 * square) - 1j * h * (w - w.conj() / 2)
        )


def _complex(values: Floats, first: int) -> complex:
    return complex(values[first], values[first + 1])


def _line(x: Floats, mode: Floats) -> Complexes:
    return np.asarray(1 / (1 + 1j * (x - mode[0]) * math.exp(-max(-50, min(mode[1], 50)))))


def stable_branches(linear: Complexes, bend: Floats, drive: Floats) -> Complexes:
    """Solve w (linear - i bend abs(w)^2) = drive for its two stable branches, which may be equal.

    Each goes on a little past its turning point, so that a fit can move that point.
    """
    loss, sign = linear.real, np.where(bend < 0, -1, 1)
    detuning, strength = sign * linear.imag, np.abs(bend) * drive**2
    # Cardano's formula for the shift s in s (loss^2 + (detuning - s)^2) = strength.
    p = loss**2 / 3 - detuning**2 / 9
    q = strength / 2 - detuning * (detuning**2 / 27 + loss**2 / 3)
    cube = q + np.where(q < 0, -1, 1) * np.sqrt(q * q + p * p * p + 0j)
    parts = _ROOTS_OF_ONE * (np.cbrt(np.abs(cube)) * np.exp(1j * np.angle(cube) / 3))
    roots = parts - p / parts + 2 * detuning / 3
    only = roots.real[np.abs(roots.imag).argmin(axis=0), np.arange(len(loss))]
    has_choice = (p < 0) & (detuning > 0) & (strength > 8 / math.sqrt(27) * loss**3)
    # Far past it, a branch would come close to the other, and take points of that one by chance.
    has_choice &= np.abs(roots.imag).max(axis=0) <= _BRANCH_EXTENSION * np.ptp(roots.real, axis=0)
    shifts = np.where(has_choice, [roots.real.min(axis=0), roots.real.max(axis=0)], only)
    return np.asarray(drive / (linear - 1j * sign * shifts))
