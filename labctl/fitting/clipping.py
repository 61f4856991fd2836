"""Finds where an instrument ran out of range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Flags

_FEWEST = 3
_FOLLOWING = 32
_MOST_COMPARED = 200_000


def clipped_points(values: NDArray[Any]) -> Flags:
    """Those on a plateau at an end of the range, where far more lie than just inside it."""
    clipped = np.zeros(len(values), bool)
    parts = (values.real, values.imag, np.abs(values)) if values.dtype.kind == "c" else (values,)
    signed = values.dtype.kind == "c" or values.min() < 0
    for part in parts:
        sample, tolerance = part[:: len(part) // _MOST_COMPARED + 1], 2e-6 * np.ptp(part)
        for sign in (1, -1) if signed and part.min() < 0 else (1,):
            depth = np.max(sign * part) - sign * sample
            inside = np.sort(depth[depth > tolerance])
            on_top = len(depth) - len(inside)
            # Against the next levels, so that a coarse converter's steps are no plateau.
            near = np.count_nonzero(inside <= inside[0] + tolerance) if len(inside) else on_top
            if (
                on_top >= max(_FEWEST, 3 * near)
                and 2 * on_top < len(depth)
                and _is_abrupt(inside, on_top)
            ):
                clipped |= sign * part >= np.max(sign * part) - tolerance
    return clipped


def end_of_overload(values: NDArray[Any], clipped: Flags) -> int:
    """The first row after it, or 0. A decay goes on strongly from there, and not from a spike."""
    rest = np.median(values[:: len(values) // _MOST_COMPARED + 1].real)
    for end in np.flatnonzero(clipped[:-1] & ~clipped[1:])[::-1].tolist():
        after = slice(end + 1, end + 1 + _FOLLOWING)
        if np.abs(values[after][~clipped[after]] - rest).max() > 0.5 * abs(values[end] - rest):
            return int(end) + 1
    return 0


def _is_abrupt(inside: NDArray[Any], on_top: int) -> bool:
    """Whether as many points further in spread far wider than one step of the data's resolution."""
    steps = np.diff(np.unique(inside))
    return bool(len(steps) and inside[min(on_top, len(inside) - 1)] > 3 * steps.min())
