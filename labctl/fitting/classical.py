"""Two simpler estimates of Q, to set beside the full fit. Both take one sweep's amplitudes."""

import math

import numpy as np

from labctl.core.arrays import Floats

# Of the peak: below it noise and background rule, and above it the square root's steepness.
_FLANK = (0.2, 0.95)


def half_power_fit(frequency: Floats, amplitude: Floats) -> tuple[float, float]:
    """The peak's frequency, and that over the width at -3 dB. A bent peak makes this wrong."""
    order = np.argsort(frequency)
    frequency, amplitude = frequency[order], amplitude[order]
    top = int(amplitude.argmax())
    level, edges = amplitude[top] / math.sqrt(2), []
    for side in (slice(top, None, -1), slice(top, None)):
        if not len(below := np.flatnonzero(amplitude[side] < level)):
            return float(frequency[top]), math.nan
        pair = [below[0], below[0] - 1]
        edges.append(np.interp(level, amplitude[side][pair], frequency[side][pair]))
    return float(frequency[top]), float(frequency[top] / (edges[1] - edges[0] or math.nan))


def flank_fit(frequency: Floats, amplitude: Floats, softening: bool = False) -> tuple[float, float]:
    """f0 and Q from f = f0 (1 + b x^2 - sqrt(1 / x^2 - 1) / (2 Q)), with x = A / max(A).

    This is Eq. 4 of "Enhancing the Recognition Task Performance of MEMS Resonator-Based Reservoir
    Computing System via Nonlinearity Tuning". It holds on the flank that has no jump, and needs the
    sweep to have reached the true peak.
    """
    x, side = amplitude / amplitude.max(), 1 if softening else -1
    on_flank = (side * (frequency - frequency[x.argmax()]) > 0) & (_FLANK[0] < x) & (x < _FLANK[1])
    if on_flank.sum() < 4:
        return math.nan, math.nan
    x = x[on_flank]
    terms = np.column_stack([np.ones(len(x)), x * x, side * np.sqrt(1 / x**2 - 1)])
    f0, _, half_width = np.linalg.lstsq(terms * x[:, None] ** 2, frequency[on_flank] * x**2)[0]
    return float(f0), float(f0 / (2 * half_width)) if half_width > 0 else math.nan
