"""Finds the simplest curve that describes a sweep, adding terms while the data supports them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

import numpy as np

from labctl.core.arrays import Flags, Floats

from . import sweep_model as terms
from .least_squares import WHITE_NOISE_LIMIT, Solution, finite_differences, median, solve
from .sweep_initial_guesses import Guess, guesses, mirrored
from .sweep_model import Resonance, SweepData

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
    points: SweepData
    kept: Flags
    solution: Solution
    misses: Floats
    """These are the sizes of all residuals, those of outliers included."""
    mirrored: bool

    @property
    def curve(self) -> Resonance:
        return Resonance(self.solution.values, self.points.middle, self.points.span)

    @property
    def is_white(self) -> bool:
        count = len(self.solution.residuals)
        exact = self.solution.sum_of_squares < 1e-14 * count
        return exact or self.solution.autocorrelation < max(WHITE_NOISE_LIMIT, 2 / math.sqrt(count))

    @property
    def is_determined(self) -> bool:
        return self.solution.error(terms.LOG_Q) < WORST_Q_ERROR

    def gain_over(self, other: "Candidate") -> float:
        """Return the share of the other's misfit that this removes, with outliers capped."""
        cap = _OUTLIER * np.maximum(*map(_local_median, (self.misses, other.misses)))
        mine, theirs = (np.minimum(each.misses, cap) for each in (self, other))
        return float(1 - (mine @ mine) / (theirs @ theirs + 1e-300))


def select_model(points: SweepData, electrodes: bool) -> Candidate | None:
    """Return the best curve. With `electrodes`, their terms stay even if some misfit is left."""
    best: Candidate | None = None
    for batch in (islice(found := guesses(points), 1), found):
        if len(ranked := list(batch)) > 1:
            ranked.sort(key=partial(_misfit_at, points))
        for candidate in filter(None, (_from_start(points, start) for start in ranked[:2])):
            candidate = _pruned(_extended(candidate, electrodes))
            best = candidate if best is None or _beats(candidate, best) else best
        if best and best.is_white and best.solution.error(terms.LOG_Q) < 0.03:
            break
    return best


def refit(known: Candidate, chosen: Flags, electrodes: bool) -> Candidate | None:
    """Fit some of the points, with the same terms if those left only noise, or else afresh."""
    points, solution = known.points.where(chosen), known.solution
    if known.is_white:
        return _fit(points, solution.values, solution.free, known.mirrored)
    return select_model(mirrored(points) if known.mirrored else points, electrodes)


def next_order(candidate: Candidate) -> Floats:
    """Return the parameters as the electrodes' next terms, too weak to keep, would shift them."""
    solution = candidate.solution
    values, more = (
        solution.values.copy(),
        next((t for t in _ELECTRODES if t[0] not in solution.free), ()),
    )
    if more:
        values[[*solution.free, *more]] += solution.try_terms(
            _jacobian(candidate, solution.values, more)
        )[1]
    return values


def with_numerical_jacobian(candidate: Candidate) -> Candidate:
    """Use finite differences, since the analytic Jacobian is too steep past a turning point."""
    points, old = candidate.points.where(candidate.kept), candidate.solution
    ahead, behind = (
        finite_differences(lambda values: -_linearised(points, values, ())[0], old.residuals, step)(
            old.values, old.free
        )[1]
        for step in (1e-6, -1e-6)
    )
    # On one side, a point may change its branch.
    jacobian = np.where(np.abs(ahead) < np.abs(behind), ahead, behind)
    return replace(
        candidate, solution=replace(old, jacobian=jacobian, normal=jacobian @ jacobian.T)
    )


def _misfit_at(points: SweepData, start: Guess) -> float:
    misses = _residual_sizes(mirrored(points) if start.mirrored else points, start.values)
    return (
        float(np.mean(np.minimum(misses, np.quantile(misses, 0.97)) ** 2))
        if np.isfinite(misses).all()
        else math.inf
    )


def _from_start(points: SweepData, start: Guess) -> Candidate | None:
    free = [terms.CENTRE, terms.LOG_Q, terms.PEAK, terms.A1]
    free += [terms.PEAK + 1] * points.has_phase
    for group in (
        (terms.BACKGROUND, terms.BACKGROUND + 1),
        (terms.DELAY,),
        (terms.SLOPE, terms.SLOPE + 1),
    ):
        free += group if start.values[list(group)].any() else ()
    return _fit(mirrored(points) if start.mirrored else points, start.values, free, start.mirrored)


def _fit(points: SweepData, values: Floats, free: list[int], is_mirrored: bool) -> Candidate | None:
    """Fit by least squares, leaving out outliers such as points caught in mid-jump."""
    with suppress(ValueError, ArithmeticError):
        misses = _residual_sizes(points, values)
        # At first a miss may be the start's own.
        kept = _inliers(misses, 0.2 * math.hypot(*values[terms.PEAK :][:2]))
        for last in (False, False, True):
            if kept.sum() * (1 + points.has_phase) < len(free) + 3:
                return None
            solution = solve(
                partial(_linearised, points.where(kept)), values, free, 1 + points.has_phase
            )
            values, misses = solution.values, _residual_sizes(points, solution.values)
            if not 0 < Resonance(values, points.middle, points.span).half_width < 100:
                return None
            within = _inliers(misses, 1e-9)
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
    """Drop the delay that an initial guess brought along, if the data does not ask for it."""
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
    """Yield the further terms that promise enough, the most promising first."""
    solution, values = best.solution, best.solution.values
    backgrounds = [(first, first + 1) for first in (terms.BACKGROUND, terms.SLOPE, terms.BOW)]
    chains: list[Sequence[tuple[int, ...]]] = [backgrounds]
    chains += [[(terms.DELAY,)]] * best.points.has_phase
    # A peak that hardly bends has no large travel to explain.
    chains += [_ELECTRODES] * bool(electrodes or abs(values[terms.A1]) > SLIGHT_BEND)
    proposals: list[tuple[float, Floats, tuple[int, ...]]] = []
    unused = (next((g for g in chain if g[0] not in solution.free), ()) for chain in chains)
    groups = list(filter(None, unused))
    jacobian = _jacobian(best, values, [index for group in groups for index in group])
    for more in groups:
        proposals.append((float(solution.try_terms(jacobian[: len(more)])[0]), values, more))
        jacobian = jacobian[len(more) :]
    if len(best.curve.modes) < _MOST_MODES - 1 and _has_a_bump(best):
        proposals.append(_another_mode(best))

    def precedence(proposal: tuple[float, Floats, tuple[int, ...]]) -> tuple[bool, float]:
        """Nothing may stand in for electrodes, nor a sloping background for a cable's delay."""
        gain, _, added = proposal
        favour = 1.5 if added == (terms.DELAY,) else 1
        return not (electrodes and added in _ELECTRODES), -gain * favour

    proposals.sort(key=precedence)
    for gain, start, added in proposals:
        if solution.justifies(gain, len(added)):
            yield start, added


def _has_a_bump(best: Candidate) -> bool:
    """Tell whether the residuals of 1, 2, 4, ... neighbours add up to more than noise would."""
    left, count = best.solution.residuals, len(best.points.x)
    sums = left.view(complex) if best.points.has_phase else left
    # Noise alone passes this limit in 1 sweep of 25.
    limit = 2 * (math.log(count) + 4) * best.solution.sum_of_squares / len(left)
    while len(sums) > 1 and np.abs(sums).max() ** 2 < limit:
        sums, limit = sums[:-1:2] + sums[1::2], 2 * limit
    return len(sums) > 1 or not (best.is_white and best.kept.all())


def _another_mode(best: Candidate) -> tuple[float, Floats, tuple[int, ...]]:
    """Propose a mode where the misfit is largest, or else close beside the first mode."""
    curve, solution, x = best.curve, best.solution, best.points.x
    worst = x[np.convolve(best.misses**2, np.ones(3), "same").argmax()]
    width, size = curve.half_width, len(solution.values)
    places = [*product(worst + width * np.array([-1, 0, 1]), (width / 3, width, 3 * width))]
    places += product(solution.values[terms.CENTRE] + width * np.array([-3, -1.5, 1.5, 3]), [width])
    centres, half_widths = np.transpose(places)
    gains, steps = solution.try_terms(
        curve.mode_jacobians(best.points.where(best.kept), centres, half_widths)
    )
    n = int(gains.argmax())
    gain, step = float(gains[n]), steps[n]
    values = np.concatenate([solution.values, [centres[n], math.log(half_widths[n])], step[-2:]])
    values[solution.free] += step[:-2]
    return gain, values, tuple(range(size, size + 4))


def _beats(found: Candidate, old: Candidate) -> bool:
    more, gain = len(found.solution.free) - len(old.solution.free), found.gain_over(old)
    if found.is_determined != old.is_determined:
        return found.is_determined
    if more < 0:
        return not found.solution.justifies(
            old.gain_over(found) * found.solution.sum_of_squares, -more
        )
    return old.solution.justifies(gain * old.solution.sum_of_squares, more)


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


def _linearised(points: SweepData, values: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
    return Resonance(values, points.middle, points.span).linearised(points, wanted)


def _jacobian(candidate: Candidate, values: Floats, wanted: Sequence[int]) -> Floats:
    return _linearised(candidate.points.where(candidate.kept), values, wanted)[1]


def _residual_sizes(points: SweepData, values: Floats) -> Floats:
    left = _linearised(points, values, ())[0]
    return np.abs(left.view(complex) if points.has_phase else left)


def _inliers(misses: Floats, always: float) -> Flags:
    """Mark all but the outliers. Most sweeps have none, which shows without the local medians."""
    if (usual := misses <= max(always, _OUTLIER * median(misses))).all():
        return usual
    return usual | (misses <= _OUTLIER * _local_median(misses))


def _local_median(values: Floats) -> Floats:
    """Return a running median, so that a stretch that fits badly does not pass for outliers."""
    from scipy.ndimage import median_filter

    local: Floats = np.maximum(median_filter(values, 15, mode="mirror"), 1.3 * median(values))
    return local
