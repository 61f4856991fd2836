"""Finds the simplest curve that describes a sweep, adding terms while the data supports them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

import numpy as np

from labctl.core.arrays import Flags, Floats

from . import resonance as terms
from .least_squares import WHITE, Solution, differences, median, solve
from .resonance import Points, Resonance
from .sweep_starts import Start, mirrored, starts

WORST_Q_ERROR = 0.2
# In half-widths.
SLIGHT_BEND = 0.2
_OUTLIER = 5.0
_MOST_MODES = 4
# A term must leave noise, or else remove this share of what was left.
_CLEAR_GAIN = 0.4
_ELECTRODES = ((terms.G1, terms.A2, terms.H), (terms.G2, terms.A3))


@dataclass(frozen=True)
class Candidate:
    points: Points
    kept: Flags
    solution: Solution
    misses: Floats
    """The size of every point's residual, outliers included."""
    mirrored: bool

    @property
    def curve(self) -> Resonance:
        return Resonance(self.solution.values, self.points.middle, self.points.span)

    @property
    def is_white(self) -> bool:
        count = len(self.solution.residuals)
        exact = self.solution.power < 1e-14 * count
        return exact or self.solution.likeness < max(WHITE, 2 / math.sqrt(count))

    @property
    def is_determined(self) -> bool:
        return self.solution.error(terms.LOG_Q) < WORST_Q_ERROR

    def gain_over(self, other: "Candidate") -> float:
        """The share of the other's misfit that this removes. Neither gains by dropping points."""
        cap = _OUTLIER * np.maximum(*map(_local_median, (self.misses, other.misses)))
        mine, theirs = (np.minimum(each.misses, cap) for each in (self, other))
        return float(1 - (mine @ mine) / (theirs @ theirs + 1e-300))


def search(points: Points, electrodes: bool) -> Candidate | None:
    """With `electrodes`, their terms are kept even where they do not explain all that is left."""
    best: Candidate | None = None
    for batch in (islice(found := starts(points), 1), found):
        if len(ranked := list(batch)) > 1:
            ranked.sort(key=partial(_misfit_at, points))
        for candidate in filter(None, (_from_start(points, start) for start in ranked[:2])):
            candidate = _pruned(_extended(candidate, electrodes))
            best = candidate if best is None or _beats(candidate, best) else best
        if best and best.is_white and best.solution.error(terms.LOG_Q) < 0.03:
            break
    return best


def refit(known: Candidate, chosen: Flags, electrodes: bool) -> Candidate | None:
    """On some of its points: with the same terms if they left only noise, or else afresh."""
    points, solution = known.points.where(chosen), known.solution
    if known.is_white:
        return _fit(points, solution.values, solution.free, known.mirrored)
    return search(mirrored(points) if known.mirrored else points, electrodes)


def next_order(candidate: Candidate) -> Floats:
    """The parameters as the electrodes' next terms would shift them, though too weak to keep."""
    solution = candidate.solution
    values, more = (
        solution.values.copy(),
        next((t for t in _ELECTRODES if t[0] not in solution.free), ()),
    )
    if more:
        values[[*solution.free, *more]] += solution.with_more(
            _slopes(candidate, solution.values, more)
        )[1]
    return values


def with_true_slopes(candidate: Candidate) -> Candidate:
    """By differences: past a turning point, the model's own would seem to fix every parameter."""
    points, old = candidate.points.where(candidate.kept), candidate.solution
    ahead, behind = (
        differences(lambda values: -_compare(points, values, ())[0], old.residuals, step)(
            old.values, old.free
        )[1]
        for step in (1e-6, -1e-6)
    )
    # On one side, a point may change its branch.
    slopes = np.where(np.abs(ahead) < np.abs(behind), ahead, behind)
    return replace(candidate, solution=replace(old, slopes=slopes, normal=slopes @ slopes.T))


def _misfit_at(points: Points, start: Start) -> float:
    misses = _misses(mirrored(points) if start.mirrored else points, start.values)
    return (
        float(np.mean(np.minimum(misses, np.quantile(misses, 0.97)) ** 2))
        if np.isfinite(misses).all()
        else math.inf
    )


def _from_start(points: Points, start: Start) -> Candidate | None:
    free = [terms.CENTRE, terms.LOG_Q, terms.PEAK, terms.A1]
    free += [terms.PEAK + 1] * points.has_phase
    for group in (
        (terms.BACKGROUND, terms.BACKGROUND + 1),
        (terms.DELAY,),
        (terms.SLOPE, terms.SLOPE + 1),
    ):
        free += group if start.values[list(group)].any() else ()
    return _fit(mirrored(points) if start.mirrored else points, start.values, free, start.mirrored)


def _fit(points: Points, values: Floats, free: list[int], is_mirrored: bool) -> Candidate | None:
    """Least squares that outliers, such as points caught in mid-jump, cannot pull."""
    with suppress(ValueError, ArithmeticError):
        misses = _misses(points, values)
        # At first a miss may be the start's own.
        kept = _are_usual(misses, 0.2 * math.hypot(*values[terms.PEAK :][:2]))
        for last in (False, False, True):
            if kept.sum() * (1 + points.has_phase) < len(free) + 3:
                return None
            solution = solve(
                partial(_compare, points.where(kept)), values, free, 1 + points.has_phase
            )
            values, misses = solution.values, _misses(points, solution.values)
            if not 0 < Resonance(values, points.middle, points.span).half_width < 100:
                return None
            within = _are_usual(misses, 1e-9)
            if last or np.array_equal(within, kept):
                return Candidate(points, kept, solution, misses, is_mirrored)
            kept = within
    return None


def _extended(best: Candidate, electrodes: bool) -> Candidate:
    while True:
        for values, more in _extensions(best, electrodes):
            found = _fit(best.points, values, [*best.solution.free, *more], best.mirrored)
            if found and _is_better(found, best, more, electrodes):
                best = found
                break
        else:
            return best


def _pruned(best: Candidate) -> Candidate:
    """Without the delay that a start brought along, if the data does not ask for it."""
    solution = best.solution
    if terms.DELAY in solution.free and (
        abs(solution.values[terms.DELAY]) < 3 * solution.error(terms.DELAY)
    ):
        values, free = solution.values.copy(), [n for n in solution.free if n != terms.DELAY]
        values[terms.DELAY] = 0
        if (found := _fit(best.points, values, free, best.mirrored)) and _beats(found, best):
            return found
    return best


def _extensions(best: Candidate, electrodes: bool) -> Iterator[tuple[Floats, Sequence[int]]]:
    """Those that promise enough, the most promising first."""
    solution, values = best.solution, best.solution.values
    backgrounds = [(first, first + 1) for first in (terms.BACKGROUND, terms.SLOPE, terms.BOW)]
    chains: list[Sequence[tuple[int, ...]]] = [backgrounds]
    chains += [[(terms.DELAY,)]] * best.points.has_phase
    # A peak that hardly bends has no large travel to explain.
    chains += [_ELECTRODES] * bool(electrodes or abs(values[terms.A1]) > SLIGHT_BEND)
    offers: list[tuple[float, Floats, tuple[int, ...]]] = []
    unused = (next((g for g in chain if g[0] not in solution.free), ()) for chain in chains)
    groups = list(filter(None, unused))
    slopes = _slopes(best, values, [index for group in groups for index in group])
    for more in groups:
        offers.append((solution.with_more(slopes[: len(more)])[0], values, more))
        slopes = slopes[len(more) :]
    if len(best.curve.modes) < _MOST_MODES - 1 and _has_a_bump(best):
        offers.append(_another_mode(best))

    def precedence(offer: tuple[float, Floats, tuple[int, ...]]) -> tuple[bool, float]:
        """Nothing may stand in for electrodes, nor a sloping background for a cable's delay."""
        gain, _, added = offer
        favour = 1.5 if added == (terms.DELAY,) else 1
        return not (electrodes and added in _ELECTRODES), -gain * favour

    offers.sort(key=precedence)
    for gain, start, added in offers:
        if solution.is_worth(gain, len(added)):
            yield start, added


def _has_a_bump(best: Candidate) -> bool:
    """Whether the residuals of any 1, 2, 4, ... neighbours add up to more than noise would."""
    left, count = best.solution.residuals, len(best.points.x)
    sums = left.view(complex) if best.points.has_phase else left
    limit = 2 * (math.log(count) + 2) * best.solution.power / len(left)
    while len(sums) > 1 and np.abs(sums).max() ** 2 < limit:
        sums, limit = sums[:-1:2] + sums[1::2], 2 * limit
    return len(sums) > 1 or not (best.is_white and best.kept.all())


def _another_mode(best: Candidate) -> tuple[float, Floats, tuple[int, ...]]:
    """Where the misfit is largest, or else close beside the first."""
    curve, solution, x = best.curve, best.solution, best.points.x
    worst = x[np.convolve(best.misses**2, np.ones(3), "same").argmax()]
    width, size = curve.half_width, len(solution.values)
    places = [*product(worst + width * np.array([-1, 0, 1]), (width / 3, width, 3 * width))]
    places += product(solution.values[terms.CENTRE] + width * np.array([-3, -1.5, 1.5, 3]), [width])
    trials = np.concatenate(
        [solution.values, *([centre, math.log(half), 0, 0] for centre, half in places)]
    )
    peaks = [size + 4 * n + part for n in range(len(places)) for part in (2, 3)]
    slopes = _slopes(best, trials, peaks).reshape(len(places), 2, -1)
    (gain, step), n = max(
        ((solution.with_more(pair), n) for n, pair in enumerate(slopes)),
        key=lambda found: found[0][0],
    )
    values = np.concatenate([solution.values, trials[size + 4 * n :][:2], step[-2:]])
    values[solution.free] += step[:-2]
    return gain, values, tuple(range(size, size + 4))


def _beats(found: Candidate, old: Candidate) -> bool:
    more, gain = len(found.solution.free) - len(old.solution.free), found.gain_over(old)
    if found.is_determined != old.is_determined:
        return found.is_determined
    if more < 0:
        return not found.solution.is_worth(old.gain_over(found) * found.solution.power, -more)
    return old.solution.is_worth(gain * old.solution.power, more)


def _is_better(found: Candidate, old: Candidate, more: Sequence[int], electrodes: bool) -> bool:
    gain = found.gain_over(old)
    if not _beats(found, old):
        return False
    if more[0] >= terms.MODES:
        return _is_a_mode(found) and (found.is_white or gain > _CLEAR_GAIN)
    if any(more[0] in group for group in _ELECTRODES):
        return electrodes or found.is_white or gain > 0.97
    return found.is_white or gain > _CLEAR_GAIN


def _is_a_mode(found: Candidate) -> bool:
    """A flaw in the first mode's shape must not pass for a second."""
    curve, x = found.curve, found.points.x
    centre, half_width = curve.modes[-1, 0], math.exp(min(curve.modes[-1, 1], 50))
    first, shift = curve.values[terms.CENTRE], curve.values[terms.A1] * curve.half_width
    apart = (abs(centre - first - shift / 2) - abs(shift)) / (half_width + curve.half_width)
    resolved = 0.2 * np.ptp(x) / len(x) < half_width < np.ptp(x) / 4
    return bool(x.min() < centre < x.max() and resolved and apart > (0.5 if found.is_white else 2))


def _compare(points: Points, values: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
    return Resonance(values, points.middle, points.span).compare(points, wanted)


def _slopes(candidate: Candidate, values: Floats, wanted: Sequence[int]) -> Floats:
    return _compare(candidate.points.where(candidate.kept), values, wanted)[1]


def _misses(points: Points, values: Floats) -> Floats:
    left = _compare(points, values, ())[0]
    return np.abs(left.view(complex) if points.has_phase else left)


def _are_usual(misses: Floats, always: float) -> Flags:
    """All but the outliers. Most sweeps have none, which shows without the local medians."""
    if (usual := misses <= max(always, _OUTLIER * median(misses))).all():
        return usual
    return usual | (misses <= _OUTLIER * _local_median(misses))


def _local_median(values: Floats) -> Floats:
    """Never below the overall median. A stretch that fits badly is a flaw, not an outlier."""
    from scipy.ndimage import median_filter

    local: Floats = np.maximum(median_filter(values, 15, mode="mirror"), 1.3 * median(values))
    return local
