"""Specification limits, and what a part's intervals decide under them."""

import math
import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from labctl import InputError
from labctl.core.arrays import Floats
from labctl.core.units import format_estimate, parse_quantity

from .part_tables import plain

DECISIONS = ("pass", "retest", "fail")
_EXAMPLE = "f0=4.9kHz..5.4kHz, damping=..2.5"


def parse_limits(text: str, targets: Mapping[str, str]) -> Floats:
    """The lowest and the highest value of each target, as two rows."""
    limits, seen = np.array([[-math.inf], [math.inf]]).repeat(len(targets), axis=1), set()
    try:
        # A comma before a digit is a decimal one.
        for item in filter(str.strip, re.split(r"[;\n]|,(?!\d)", text)):
            name, _, span = item.partition("=")
            if len(ends := span.split("..")) != 2 or "..." in span or not any(map(str.strip, ends)):
                raise ValueError(f"write them as in {_EXAMPLE}, not {item.strip()!r}")
            if (name := plain(name)) not in targets:
                raise ValueError(f"{name!r} is not among the targets: {', '.join(targets)}")
            if name in seen:
                raise ValueError(f"{name} is limited twice")
            seen.add(name)
            limits[:, list(targets).index(name)] = _span(name, ends, targets[name])
    except ValueError as error:
        raise InputError(fields={"limits": str(error)}) from None
    return limits


def _span(name: str, ends: list[str], unit: str) -> tuple[float, float]:
    if len({end.strip()[-1].isdigit() for end in ends if end.strip() not in ("", "0")}) > 1:
        raise ValueError(f"give both limits of {name} their unit")
    low, high = (
        parse_quantity(end, unit) if end.strip() else open_end
        for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise ValueError(f"the limits of {name} must rise")
    return low, high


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
