"""The modulus and the elastic limit of a stress-strain curve.

The modulus is the slope of the longest straight stretch that starts at a low stress. Strain counts
from where that line meets zero stress, which takes out slack. The elastic limit is the strain at
which the curve leaves the line for good by the offset, to either side.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from labctl.core.arrays import Floats

FEWEST_POINTS = 10
_EDGES = 80
# A stretch is straight if, beyond the noise, it strays by less than this share of its rise.
_STRAIGHT = 0.003
_LATEST_START, _LEAST_RISE = 0.15, 0.15
_RESAMPLES, _MOST_POINTS = 30, 4000


@dataclass(frozen=True)
class TensileFit:
    """What the curve does not show is NaN, and `remarks` says why."""

    strength: float = np.nan
    modulus: float = np.nan
    modulus_error: float = np.nan
    elastic_limit: float = np.nan
    elastic_limit_error: float = np.nan
    slack: float = np.nan
    remarks: list[str] = field(default_factory=list)


def fit_tensile(
    strain: Floats,
    stress: Floats,
    offset: float,
    rng: np.random.Generator,
    within: tuple[float, float] | None = None,
) -> TensileFit:
    """The points are in the order of their measurement. `within` gives the straight strains."""
    remarks: list[str] = []
    if len(strain) >= FEWEST_POINTS:
        strain, stress = _loading(strain, stress, remarks)
    if len(strain) < FEWEST_POINTS or not (np.ptp(strain) and np.ptp(stress)):
        return TensileFit(remarks=[f"it has fewer than {FEWEST_POINTS} points of rising load"])
    strength = float(stress.max())
    if (group := len(strain) // _MOST_POINTS) > 1:
        whole = len(strain) // group * group
        strain, stress = (each[:whole].reshape(-1, group).mean(axis=1) for each in (strain, stress))
    modulus, slack, limit, straight = _measure(strain, stress, offset, within)
    if np.isnan(modulus):
        return TensileFit(strength, remarks=[*remarks, "it has no straight, rising part"])
    if np.isnan(limit):
        end = strain.max() - slack
        remarks.append(f"it is still straight at its end, so its elastic limit is above {end:.2%}")
    # Measuring again with more of the same noise also shows how firmly the stretch is found.
    residuals = (stress - modulus * (strain - slack))[straight]
    again = np.array(
        [
            _measure(strain, stress + rng.choice(residuals, len(stress)), offset, within)[:3]
            for _ in range(_RESAMPLES)
        ]
    )
    modulus_error, limit_error = _scatter(again[:, 0], modulus), _scatter(again[:, 2], limit)
    return TensileFit(strength, modulus, modulus_error, limit, limit_error, slack, remarks)


def mean_and_error(fits: Iterable[TensileFit], name: str) -> tuple[float, float]:
    """Average one quantity over the specimens. A single specimen keeps its own error."""
    known = [fit for fit in fits if not np.isnan(getattr(fit, name))]
    values = [getattr(fit, name) for fit in known]
    if len(known) > 1:
        return float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values)))
    return (values[0], getattr(known[0], f"{name}_error")) if known else (np.nan, np.nan)


def _scatter(values: Floats, about: float) -> float:
    known = (values - about)[np.isfinite(values - about)]
    return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def _loading(strain: Floats, stress: Floats, remarks: list[str]) -> tuple[Floats, Floats]:
    """Keep the points up to the highest load, without any unloading on the way."""
    if strain[np.argmax(np.abs(strain))] < 0 or stress[np.argmax(np.abs(stress))] < 0:
        remarks.append("it runs negative, so its sizes were used")
        strain, stress = (
            each * np.sign(each[np.argmax(np.abs(each))]) for each in (strain, stress)
        )
    if np.argmax(strain) < np.argmin(strain) and np.argmax(strain) < len(strain) / 10:
        strain, stress = strain[::-1], stress[::-1]
    # On a flat top, noise alone would choose the highest point.
    end = int(np.flatnonzero(stress >= stress.max() - 3 * _noise(stress))[-1]) + 1
    strain, stress = strain[:end], stress[:end]
    unloaded: Floats = np.maximum.accumulate(strain) - strain
    if end > 2 and float(unloaded.max()) > max(8 * _noise(strain), 0.01 * float(np.ptp(strain))):
        remarks.append(
            "it is unloaded on the way, and only its first loading was used (for stacked "
            "specimens, name their column: specimen=NAME)"
        )
        first = unloaded <= 4 * _noise(strain)
        return strain[first], stress[first]
    return strain, stress


def _noise(values: Floats) -> float:
    """Estimate the noise from second differences, without the few large ones at corners."""
    sizes = np.sort(np.abs(np.diff(values, 2)))
    return float(np.sqrt(np.mean(sizes[: max(1, len(sizes) * 9 // 10)] ** 2) / (6 * 0.62)))


def _measure(
    strain: Floats, stress: Floats, offset: float, within: tuple[float, float] | None
) -> tuple[float, float, float, np.ndarray]:
    if within:
        straight = np.flatnonzero((strain >= within[0]) & (strain <= within[1]))
    else:
        straight = _straight_stretch(strain, stress)
    if len(straight) < 3 or not np.ptp(strain[straight]):
        return np.nan, np.nan, np.nan, straight
    modulus, intercept = np.polyfit(strain[straight], stress[straight], 1)
    if modulus <= 0:
        return np.nan, np.nan, np.nan, straight
    slack = -intercept / modulus
    departure = strain - slack - stress / modulus
    after = slice(int(np.median(straight)), None)
    crossing = _crossing(strain[after], departure[after], offset, departure[straight].std())
    return float(modulus), float(slack), crossing - float(slack), straight


def _straight_stretch(strain: Floats, stress: Floats) -> np.ndarray:
    x, y = ((each - each.min()) / np.ptp(each) for each in (strain, stress))
    # The edges are spread evenly along the curve, since a metal's straight part is short.
    path = np.maximum.accumulate(x + y)
    edges = np.unique([0, *np.searchsorted(path, np.linspace(0, path[-1], _EDGES)), len(x)])
    sums = np.cumsum(np.pad([np.ones_like(x), x, y, x * x, x * y, y * y], ((0, 0), (1, 0))), axis=1)
    start, stop = (edges[each] for each in np.triu_indices(len(edges), 1))
    n, sx, sy, xx, xy, yy = sums[:, stop] - sums[:, start]
    xx, xy, yy = xx - sx * sx / n, xy - sx * sy / n, yy - sy * sy / n
    slope = xy / np.maximum(xx, 1e-14)
    rise, residuals = slope * (x[stop - 1] - x[start]), (yy - slope * xy) / np.maximum(n - 2, 1)
    usable = (n >= 4) & (rise > _LEAST_RISE) & (sy / n - rise / 2 < _LATEST_START)
    usable &= (residuals < (0.1 * rise) ** 2) & (xx > 1e-14)
    if not usable.any():
        return np.arange(0)
    noise = _noise(y) ** 2 + (slope * _noise(x)) ** 2
    allowed = noise * (1 + 3 / np.sqrt(n)) + (_STRAIGHT * rise) ** 2
    # A slow wander is no white noise, so the straightest stretch sets the standard if none passes.
    standard = max(1, 1.5 * (residuals / allowed)[usable].min())
    best = np.argmax(np.where(usable & (residuals <= standard * allowed), rise, 0))
    # The ends may reach a little way round their corners.
    rows = np.arange(start[best], stop[best])
    inner = np.abs((x[rows] - x[rows[0]]) * slope[best] / rise[best] - 0.47) < 0.41
    return np.asarray(rows[inner] if inner.sum() >= 3 else rows)


def _crossing(strain: Floats, departure: Floats, offset: float, noise: float) -> float:
    """Find the strain at which `departure` passes the offset for good."""
    from scipy.optimize import isotonic_regression

    clear = np.flatnonzero(np.abs(departure) > max(2 * offset, 6 * noise))
    if not clear.size:
        ending = departure[-max(1, len(departure) // 20) :]
        if abs(ending.mean()) < max(offset, 4 * noise / np.sqrt(len(ending))):
            return np.nan
        clear = np.array([len(departure) - 1])
    upto = slice(clear[min(3, len(clear) - 1)] + 1)
    departure = departure * np.sign(departure[upto][-3:].sum())
    if 2 * noise > offset:
        return _crossing_in_noise(strain, departure, offset, noise)
    rising = isotonic_regression(departure[upto]).x
    levels, level_of = np.unique(rising, return_inverse=True)
    strains = np.bincount(level_of, strain[upto]) / np.bincount(level_of)
    if (passed := int(np.searchsorted(levels, offset))) and passed < len(levels):
        # The level before is often the whole straight part, whose middle lies far back.
        last = strain[upto][level_of == passed - 1].max()
        return float(np.interp(offset, levels[passed - 1 : passed + 1], [last, strains[passed]]))
    return float(strains[0]) if not passed else np.nan


def _crossing_in_noise(strain: Floats, departure: Floats, offset: float, noise: float) -> float:
    """Noise hides the offset, so a ramp is fitted to where the departure is plain to see."""
    far = np.flatnonzero(departure > 7 * noise)
    upto = slice(far[min(2, len(far) - 1)] + 1 if far.size else None)
    strain, departure = strain[upto], departure[upto]
    knees = np.linspace(strain.min(), strain.max(), 200, endpoint=False)
    ramps = np.maximum(strain - knees[:, None], 0)
    slopes = ramps @ departure / (ramps**2).sum(axis=1)
    best = np.argmax(slopes * (ramps @ departure))
    return float(knees[best] + offset / slopes[best]) if slopes[best] > 0 else np.nan
