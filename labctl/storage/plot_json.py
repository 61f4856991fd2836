"""Encodes plots as the line of JSON that a run file keeps, and decodes them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, get_args

import numpy as np
from pydantic_core import to_json

from labctl.core.plots import Axis, Plot, Series

MOST_NUMBERS = 5_000_000
_KINDS = {kind.__name__: kind for kind in get_args(Series)}
_ARRAYS = {"x", "y", "low", "high", "heights", "values"}


def encode_plots(plots: Sequence[Plot]) -> bytes:
    """Encode plots as one line. NaN and infinity become null."""
    everything = (item for plot in plots for series in plot.series for item in vars(series).items())
    if (
        size := sum(np.size(value) for name, value in everything if name in _ARRAYS)
    ) > MOST_NUMBERS:
        raise ValueError(f"they hold {size:,} numbers, and the limit is {MOST_NUMBERS:,}")
    described = [
        {
            "title": plot.title,
            "x": asdict(plot.x),
            "y": asdict(plot.y),
            "series": list(map(_described, plot.series)),
        }
        for plot in plots
    ]
    return to_json(described, inf_nan_mode="null", fallback=lambda value: value.tolist()) + b"\n"


def decode_plots(line: bytes) -> list[Plot]:
    return [
        Plot(plot["title"], list(map(_series, plot["series"])), _axis(plot["x"]), _axis(plot["y"]))
        for plot in json.loads(line)
    ]


def _described(series: Series) -> dict[str, Any]:
    return {"kind": type(series).__name__} | _with_arrays(vars(series))


def _series(fields: dict[str, Any]) -> Series:
    series: Series = _KINDS[fields.pop("kind")](**_with_arrays(fields))
    return series


def _with_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    arrays = (name for name in _ARRAYS if fields.get(name) is not None)
    return fields | {name: np.asarray(fields[name], float) for name in arrays}


def _axis(fields: dict[str, Any]) -> Axis:
    span = fields.pop("span")
    return Axis(**fields, span=tuple(span) if span and None not in span else None)
