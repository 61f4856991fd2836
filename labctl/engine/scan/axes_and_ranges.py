"""Which values a scan takes: read from what the user wrote, and laid out as points."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from labctl.core.parameters import Advanced, Declared, FieldSpec, plain
from labctl.core.units import Seconds, parse_quantity, round_significant

MOST_POINTS = 10_000
MOST_AXES = 20
Point = dict[str, Any]
_RANGE = "write a range as FROM:TO:COUNT, with :log after it for even ratios"


class ScanOptions(Declared):
    scan: dict[str, Any] = Field(min_length=1, max_length=MOST_AXES)
    """A parameter or a channel, and its values: bias=10V,20V or
    bias=10V:40V:4 or pressure=10Pa:1kPa:3:log. Give one for each thing to scan."""
    scan_design: Literal["grid", "list", "latin"] = "grid"
    """Every combination; the lists side by side; or a Latin hypercube over ranges FROM:TO."""
    scan_points: int | None = Field(None, ge=2, le=MOST_POINTS)
    """The number of points of a Latin hypercube."""
    scan_settle: Seconds = Field(0, ge=0, le=86_400)
    """A wait at each point, once its conditions are reached."""
    scan_show: str = ""
    """The results to map, with commas between. Default: the first two."""
    scan_keep_bias: Annotated[bool, Advanced] = False
    """Leave the bias and other outputs on between points. Otherwise they ramp down after each."""

    @field_validator("scan", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {str(name).replace("-", "_"): plain(values) for name, values in given.items()}
        axes: dict[str, str] = {}
        for text in given if isinstance(given, list | tuple) else [given]:
            name, equals, values = str(text).partition("=")
            if not equals:
                raise ValueError(f"write NAME=VALUES, such as bias=10V:40V:4, not {text!r:.60}")
            if (name := name.strip().replace("-", "_")) in axes:
                raise ValueError(f"{name} is given twice")
            axes[name] = values
        return axes


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    log: bool
    whole: bool

    def at(self, share: float) -> float:
        if self.log:
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low * (1 - share) + self.high * share
        # Rounded so that the end of a range is not a hair beyond a limit.
        return round(value) if self.whole else round_significant(value, 12)


@dataclass(frozen=True)
class Scanned:
    """`name` is the user's word for it, and `spec` the field that it sets."""

    name: str
    spec: FieldSpec
    values: Sequence[Any] | Span
    log: bool = False


def read_values(name: str, given: Any, spec: FieldSpec) -> Scanned:
    """Read a range or a list, or raise ValueError. The field itself reads a list's items."""
    numeric = spec.kind in (float, int)
    if isinstance(given, str) and numeric and ":" in given:
        return _read_range(name, given, spec)
    if isinstance(given, str):
        try:
            given = [item.strip() for item in next(csv.reader([given], skipinitialspace=True))]
        except csv.Error:
            raise ValueError("write its values on one line, with commas between") from None
        if numeric:
            _check_units_throughout(given)
    if not isinstance(given, list) or not given:
        raise ValueError("give a list of values, or a range such as 1:5:3")
    if any(item in (None, "") or isinstance(item, list | dict) for item in given):
        raise ValueError("each of its values must be a number or a text")
    return Scanned(name, spec, given)


def as_text(values: Any) -> str:
    """Write values as the text that `read_values` reads."""
    if not isinstance(values, list):
        return str(values)
    # The writer quotes a line break only if its own lines end with one.
    csv.writer(line := io.StringIO()).writerow(values)
    return line.getvalue().removesuffix("\r\n")


def lay_out(
    axes: Sequence[Scanned],
    options: ScanOptions,
    slow_channels: Sequence[str],
    rng: np.random.Generator,
) -> list[Point]:
    """The slow channels change least often. This raises ValueError."""
    slow = [axis for name in slow_channels for axis in axes if axis.spec.limit == name]
    if (options.scan_design == "latin") != bool(options.scan_points):
        raise ValueError("a Latin hypercube needs scan_points, and no other design takes it")
    if count := options.scan_points:
        points = _side_by_side({axis.name: _stratified(axis, count, rng) for axis in axes})
        return sorted(points, key=lambda point: [point[axis.name] for axis in slow])
    lists = {axis.name: _listed(axis) for axis in (*slow, *axes)}
    lengths = [len(values) for values in lists.values()]
    count = math.prod(lengths) if options.scan_design == "grid" else max(lengths)
    if count > MOST_POINTS:
        raise ValueError(f"that makes {count:,} points, and the limit is {MOST_POINTS:,}")
    if options.scan_design == "grid":
        return [dict(zip(lists, each, strict=True)) for each in product(*lists.values())]
    if len(set(lengths)) > 1:
        counts = ", ".join(f"{name} has {len(values)}" for name, values in lists.items())
        raise ValueError(f"lists side by side must be equally long, but {counts}")
    return _side_by_side(lists)


def _read_range(name: str, text: str, spec: FieldSpec) -> Scanned:
    parts = [part.strip() for part in text.split(":", 4)]
    if log := parts[-1].lower() == "log":
        parts.pop()
    if len(parts) < 2 or len(parts) > 3:
        raise ValueError(_RANGE)
    _check_units_throughout([end for end in parts[:2] if end != "0" or spec.unit == "K"])
    low, high = (parse_quantity(end, spec.unit) for end in parts[:2])
    if not (math.isfinite(low) and math.isfinite(high)) or low == high:
        raise ValueError("the ends of a range must be finite, and differ")
    if log and not (low * high > 0 and 0 < high / low < math.inf):
        raise ValueError("a range in even ratios cannot reach zero")
    span = Span(low, high, log, spec.kind is int)
    if len(parts) == 2:
        return Scanned(name, spec, span, log)
    if not re.fullmatch(r"[0-9]{1,9}", parts[2]) or not 2 <= int(parts[2]) <= MOST_POINTS:
        raise ValueError(f"{_RANGE}. COUNT is the number of values, from 2 to {MOST_POINTS:,}")
    return Scanned(name, spec, [span.at(s) for s in np.linspace(0, 1, int(parts[2])).tolist()], log)


def _check_units_throughout(items: Sequence[str]) -> None:
    """`10,20,30 mV` would otherwise begin at 10 V, and `0,5 V` be 0 V and 5 V."""
    if len({item[-1] in "0123456789." for item in items if item}) > 1:
        raise ValueError("give a unit with every value or with none, and decimals with a point")


def _listed(axis: Scanned) -> Sequence[Any]:
    if isinstance(axis.values, Span):
        raise ValueError(f"{axis.name} needs a number of values: {_RANGE}")
    return axis.values


def _stratified(axis: Scanned, count: int, rng: np.random.Generator) -> list[Any]:
    shares = ((rng.permutation(count) + rng.random(count)) / count).tolist()
    if isinstance(values := axis.values, Span):
        return list(map(values.at, shares))
    return [values[int(share * len(values))] for share in shares]


def _side_by_side(lists: Mapping[str, Sequence[Any]]) -> list[Point]:
    return [dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True)]
