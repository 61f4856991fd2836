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

from .branches import stable_branches

# A complex parameter takes two places. Each other mode adds a centre, a log half-width and a peak.
CENTRE, LOG_Q, PEAK, BACKGROUND, A1, G1, A2, H, G2, A3, DELAY, SLOPE, BOW, MODES = (
    0, 1, 2, 4, 6, 7, 8, 9, 10, 11, 12, 13, 15, 17,
)  # fmt: skip
_BISTABLE_A1 = 8 / (3 * math.sqrt(3))
# Keeps the distance finite at the curve's turning points.
_FOLD_SOFTENING = 0.05
# A second of Newton's steps is not taken where it would be this small a share of the first.
_NEGLIGIBLE = 3e-4


@dataclass(frozen=True)
class Points:
    """A sweep in units near 1. `response` is real where only its amplitude is known."""

    x: Floats
    response: NDArray[Any]
    drive: Floats
    middle: float
    span: float
    last_place: dict[bytes, "_Place"] = field(default_factory=dict, init=False, repr=False)
    """By the curve's parameters: a fit asks for the same several times in a row."""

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
    """Of the equation's slope."""

    direct: Complexes
    crossed: Complexes

    def of(self, imbalance: Complexes) -> Complexes:
        return self.direct * imbalance + self.crossed * imbalance.conj()


class _Place(NamedTuple):
    """Each point's nearest on the curve."""

    w: Complexes
    inverse: _Inverse
    ratio: Floats
    """f / f0."""
    model: Complexes
    """Without the delay."""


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
        """In x."""
        return self.f0 / (2 * self.q * self._span)

    @property
    def duffing(self) -> float:
        """The backbone's shift in hertz for each squared unit of response."""
        return float(self.values[A1] * self.f0 / (2 * self.q * abs(self.peak) ** 2))

    @property
    def bistable(self) -> bool:
        return bool(abs(self.values[A1]) > _BISTABLE_A1)

    def background(self, x: Floats) -> Complexes:
        """All but the resonance itself, at unit drive and without the delay."""
        values = self.values
        found = np.full(len(x), _complex(values, BACKGROUND))
        if values[SLOPE:MODES].any():
            found += x * (_complex(values, SLOPE) + x * _complex(values, BOW))
        for mode in self.modes:
            found = found + _complex(mode, 2) * _line(x, mode)
        return np.asarray(found)

    def motion(self, points: Points) -> Complexes:
        """w at each point: on the branch that it lies nearest to."""
        return self._place(points).w

    def response(self, x: Floats, w: Complexes, drive: Floats | float) -> Complexes:
        return np.asarray(self._turn(x) * (self.peak * w + drive * self.background(x)))

    def compare(self, points: Points, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        """Data less model, and the model's slopes, with real and imaginary parts side by side."""
        place, x = self._place(points), points.x
        model = place.model
        slopes = np.empty((len(wanted), len(x)), complex)
        for row, index in zip(slopes, wanted, strict=True):
            row[:] = self._slope(index, points, place)
        if points.has_phase:
            return (self._undelayed(points) - model).view(float), slopes.view(float)
        size = np.abs(model) + 1e-300
        return points.response - size, (slopes * (model.conj() / size)).real

    def trace(self, drive: float, low: float, high: float) -> tuple[Floats, Complexes]:
        """x and w along the whole curve, its unstable branch included."""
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

    def _turn(self, x: Floats) -> Complexes | float:
        return np.exp(-1j * self.values[DELAY] * x) if self.values[DELAY] else 1.0

    def _undelayed(self, points: Points) -> Complexes:
        seen, has_delay = points.response, self.values[DELAY]
        return np.asarray(seen * np.conj(self._turn(points.x)) if has_delay else seen)

    def _place(self, points: Points) -> _Place:
        if (place := points.last_place.get(key := self.values.tobytes())) is None:
            points.last_place.clear()
            place = points.last_place[key] = self._nearest(points)
        return place

    def _nearest(self, points: Points) -> _Place:
        """Newton's steps from the data itself, or from the branch nearest to an amplitude."""
        ratio = (self._middle + self._span * points.x) / self.f0
        linear = ratio + 1j * self.q * (ratio * ratio - 1)
        behind = points.drive * self.background(points.x)
        w: Complexes
        if points.has_phase:
            w = (self._undelayed(points) - behind) * (1 / self.peak)
        else:
            w = self._motion_from_amplitude(points, linear, behind)
        is_exact = not (points.has_phase or self.values[[G1, A2, H]].any())
        a1, g1, a2, h, g2, a3 = self.values[A1:DELAY].tolist()
        curvature = sum(map(abs, (a1, g1, a2, g2, a3)))
        for _ in range(2):
            p = w.real**2 + w.imag**2
            bent, bending = linear - 1j * self._bend(p), -1j * (a1 + p * (2 * a2 + 3 * a3 * p))
            # The slopes against w and its conjugate.
            direct, crossed = bent + bending * p, bending * w * w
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
        return _Place(w, inverse, ratio, self.peak * w + behind)

    def _motion_from_amplitude(
        self, points: Points, linear: Complexes, behind: Complexes
    ) -> Complexes:
        """On the stable branch that is nearer. Noise must not pass for the unstable one."""
        p = np.minimum(np.abs(points.response / self.peak), points.drive) ** 2 + 1e-12
        low, high = stable_branches(linear, self._bend(p) / p, points.drive)
        misses = [np.abs(np.abs(behind + self.peak * w) - points.response) for w in (low, high)]
        return np.asarray(np.where(misses[0] < misses[1], low, high))

    def _slope(self, index: int, points: Points, place: _Place) -> Any:
        x, drive, w = points.x, points.drive, place.w
        if index >= MODES:
            mode, part = self.modes[(index - MODES) // 4], (index - MODES) % 4
            line, width = _line(x, mode), math.exp(mode[1])
            moved = 1j * _complex(mode, 2) * line * line / width
            return drive * (moved, moved * (x - mode[0]), line, 1j * line)[part]
        for first, power in ((BACKGROUND, 0), (SLOPE, 1), (BOW, 2)):
            if index in (first, first + 1):
                return drive * x**power * 1j ** (index - first)
        if index in (PEAK, PEAK + 1):
            return w * 1j ** (index - PEAK)
        if index == DELAY:
            return -1j * x * place.model
        return -self.peak * place.inverse.of(self._imbalance_slope(index, points, w, place.ratio))

    def _imbalance_slope(self, index: int, points: Points, w: Complexes, ratio: Floats) -> Any:
        if index == CENTRE:
            return w * (ratio * (-self._span / self.f0)) * (1 + 2j * self.q * ratio)
        if index == LOG_Q:
            return 1j * self.q * (ratio * ratio - 1) * w
        p = w.real**2 + w.imag**2
        if index in (A1, A2, A3):
            return -1j * w * p ** (1 + (A1, A2, A3).index(index))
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
