"""Transients are worked on a block of parts at a time, so that no step copies them all."""

from collections.abc import Callable

import numpy as np

from labctl.core.arrays import Floats

# It fits the processor's cache, and is a whole number of the integrator's groups of parts.
_PARTS = 768


def blocks(count: int) -> list[slice]:
    return [slice(start, start + _PARTS) for start in range(0, count, _PARTS)]


def by_blocks(function: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """For a function that gives few values for each row."""
    if len(rows) <= _PARTS:
        return function(rows)
    return np.concatenate([function(rows[block]) for block in blocks(len(rows))])
