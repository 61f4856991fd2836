"""Specification limits, and what a part's intervals decide under them."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from labctl import InputError
from labctl.core import entries
from labctl.core.arrays import Floats
from labctl.core.units import format_estimate
from labctl.readers.headings import plain

DECISIONS = ("pass", "retest", "fail")
_EXAMPLE = "f0=4.9..5.4kHz, damping=..2.5"


def parse_limits(text: str, targets: Mapping[str, str]) -> Floats:
    """The lowest and the highest value of each target, as two rows."""
    spans: dict[str, entries.Range] = {}
    for given, span in entries.assignments(text, "limits", _EXAMPLE).items():
        if (name := plain(given)) not in targets:
            reason = f"{name!r} is not among the targets: {', '.join(targets)}"
            raise InputError(fields={"limits": reason})
        if name in spans:
            raise InputError(fields={"limits": f"it has {name} twice"})
        low, high = spans[name] = entries.span(span, targets[name], "limits")
        if low == high:
            raise InputError(fields={"limits": f"those of {name} must rise"})
    return np.transpose([spans.get(name, (-math.inf, math.inf)) for name in targets])


def check_scale(limits: Floats, targets: Mapping[str, str], linear: Floats) -> None:
    """Refuses a limit in the wrong unit. `linear` is an extractor's, which knows the lot."""
    spreads = np.linalg.norm(linear[1:], axis=0)
    for (name, unit), ends, mean, spread in zip(
        targets.items(), limits.T, linear[0], spreads, strict=True
    ):
        sizes = np.abs(ends[np.isfinite(ends) & (ends != 0)])
        if (sizes > 200 * (abs(mean) + spread)).any() or (
            sizes < (abs(mean) - 3 * spread) / 200
        ).any():
            lot = format_estimate(mean, spread or abs(mean), unit)
            raise InputError(
                fields={"limits": f"the parts' {name} is {lot}: check the unit of its limits"}
            )


def decide(low: Floats, high: Floats, limits: Floats) -> NDArray[np.str_]:
    """An interval across a limit means a retest, and so does a part without an estimate."""
    if np.isinf(limits).all():
        return np.full(len(low), "")
    inside = ((low >= limits[0]) & (high <= limits[1])).all(axis=1)
    outside = ((high < limits[0]) | (low > limits[1])).any(axis=1)
    return np.array(DECISIONS)[np.where(outside, 2, np.where(inside, 0, 1))]
