"""The synthetic table of each study, and the parameters that go with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from labctl.core.arrays import Floats
from labctl.readers import Column, Table
from labctl.surrogates import Space, stand_ins

_DIMENSIONS = ("l um", "s um", "w um", "lambda um")
_WAFER_RADIUS = 9.5


@dataclass(frozen=True)
class Example:
    about: str
    table: Callable[[np.random.Generator], Table]
    settings: dict[str, str] = field(default_factory=dict)


def _table(headings: Sequence[str], values: Floats) -> Table:
    parts = (heading.partition(" ") for heading in headings)
    return Table([Column(n, unit, v) for (n, _, unit), v in zip(parts, values.T, strict=True)])


def _designs(rng: np.random.Generator) -> Table:
    space = Space(stand_ins.ACCELEROMETER_LOW, stand_ins.ACCELEROMETER_HIGH, np.zeros(8, bool))
    x = space.latin_hypercube(80, rng)
    headings = (
        *("overlap um", "beam1 um", "beam2 um", "width um"),
        *("acceleration g", "temperature K", "pressure Torr", "ratio"),
        *("frequency Hz", "travel um", "pull_in V", "signal fF", "noise ug/√Hz"),
    )
    return _table(headings, np.hstack([x, stand_ins.accelerometer(x)]))


def _tests(rng: np.random.Generator) -> Table:
    v = rng.random((5000, 15))
    headings = [*(f"v{n}" for n in range(1, 16)), "y"]
    return _table(headings, np.column_stack([v, stand_ins.six_of_many(v)]))


def _samples(rng: np.random.Generator) -> Table:
    values = np.hstack(stand_ins.kirigami_samples(22, rng))
    return _table((*_DIMENSIONS, "k_eff MPa", "eps_max %"), values)


def _curves(rng: np.random.Generator) -> Table:
    _, responses = stand_ins.kirigami_samples(6, rng)
    curves = [stand_ins.tensile_curve(modulus, limit / 100, rng) for modulus, limit in responses]
    table = _table(("strain %", "stress MPa"), np.hstack(curves).T * [100, 1])
    names = np.repeat([f"S{n + 1}" for n in range(len(curves))], len(curves[0][0]))
    return Table([Column("specimen", "", names), *table.columns])


def wafer(rng: np.random.Generator) -> Table:
    """After lithography: the slits grow towards the edge, and the line width is not known yet."""
    x, y = np.mgrid[-9:10, -9:10].reshape(2, -1).astype(float)
    x, y = (each[np.hypot(x, y) < _WAFER_RADIUS] for each in (x, y))
    bowl, tilt = np.hypot(x, y) ** 2 / _WAFER_RADIUS**2 - 0.3, x / _WAFER_RADIUS
    drift = np.column_stack([0.06 * bowl, 0.02 * tilt, 0.04 * tilt])
    sizes = stand_ins.KIRIGAMI_NOMINAL[:3] * (1 + drift + 0.005 * rng.standard_normal(drift.shape))
    return _table(("x", "y", *_DIMENSIONS[:3]), np.column_stack([x, y, sizes]))


ACCELEROMETER = Example(
    "80 designs of a dual-axis accelerometer, from a physical stand-in",
    _designs,
    {
        "inputs": "overlap, beam1, beam2, width, acceleration, temperature, pressure, ratio",
        "maximize": "travel, pull_in, signal",
        "minimize": "frequency, noise",
        "fixed": "acceleration=25, temperature=300, pressure=760",
        "ranges": "overlap=150..250, beam1=400..500, beam2=400..500, width=6..8, ratio=0.1..0.5",
    },
)
SIX_OF_FIFTEEN = Example(
    "5,000 rows of y = v1² + 10 v2 v3 v4 + 5 v5 v6", _tests, {"target": "y", "given": "v2"}
)
KIRIGAMI = Example(
    "22 kirigami arrays, from a beam model",
    _samples,
    {
        "inputs": "l, s, w, lambda",
        "spec": "k_eff=0.4..0.5, eps_max=28..31",
        "features": "l/s, w, lambda/s",
        "nominal": "l=236, s=30, w=23, lambda=10",
        "window": "lambda=9.8..10.2",
    },
)
TENSILE = Example("six tensile tests of kirigami arrays", _curves)
