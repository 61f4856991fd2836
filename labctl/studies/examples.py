"""Closed-form models of the papers' devices, and the synthetic example of each study.

The papers' own tables are not public.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from labctl.core.arrays import Floats
from labctl.readers import Column, Table

from .design_search import DesignSpace

# The inputs are the overlap, the two beams' lengths and their width in um, the acceleration in g,
# the temperature in K, the pressure in Torr, and the drive's frequency over the natural one.
ACCELEROMETER_LOW = np.array([150, 400, 400, 6, 1, 233.15, 100, 0.1])
ACCELEROMETER_HIGH = np.array([250, 500, 500, 8, 25, 373.15, 760, 0.5])
# The slit length, slit spacing, beam spacing and line width, in um, are made to centre the limits.
KIRIGAMI_NOMINAL = np.array([236.0, 30.0, 23.0, 10.0])
KIRIGAMI_SPREAD, KIRIGAMI_NOISE = 0.04, 0.02

_GRAVITY, _BOLTZMANN, _PERMITTIVITY = 9.80665, 1.380649e-23, 8.8541878e-12
_SILICON, _THICKNESS, _GAP, _ANTI_GAP = 169e9, 25e-6, 2.5e-6, 7.5e-6
# These effective values make the model agree with the two designs that the paper prints.
_MASS, _FINGERS, _PULL_IN_SHARE, _DAMPING_SHARE, _FIRST_BEAMS = 2.16e-7, 66.9, 0.523, 0.575, 0.78
_PARYLENE_MPA, _YIELD_STRAIN = 2760.0, 0.02
_DIMENSIONS = ("l um", "s um", "w um", "lambda um")
_WAFER_RADIUS = 9.5


def accelerometer(x: Floats) -> Floats:
    """Give frequency in Hz, travel in um, pull-in in V, signal in fF, and noise in ug/sqrt(Hz)."""
    overlap, first, second, width = x.T[:4] * 1e-6
    load, kelvin, torr, ratio = x.T[4:]
    stiffness = _SILICON * _THICKNESS * width**3 * (8 / second**3 + _FIRST_BEAMS / first**3)
    omega = np.sqrt(stiffness / _MASS)
    viscosity = 1.716e-5 * (kelvin / 273.15) ** 1.5 * 383.55 / (kelvin + 110.4)
    free_path = viscosity / (133.322 * torr) * np.sqrt(np.pi * 287.05 * kelvin / 2)
    films = sum(
        viscosity / ((1 + 9.638 * (free_path / gap) ** 1.159) * gap**3) for gap in (_GAP, _ANTI_GAP)
    )
    damping = _DAMPING_SHARE * 2 * _FINGERS * _THICKNESS**3 * (overlap - 0.63 * _THICKNESS) * films
    travel = load * _GRAVITY / omega**2 / np.hypot(1 - ratio**2, ratio * damping / (_MASS * omega))
    comb = _FINGERS * _PERMITTIVITY * _THICKNESS * overlap
    pull_in = _PULL_IN_SHARE * np.sqrt(0.3089 * stiffness * _GAP**3 / comb)
    signal = 2 * comb * travel * (1 / (_GAP**2 - travel**2) - 1 / (_ANTI_GAP**2 - travel**2))
    noise = np.sqrt(4 * _BOLTZMANN * kelvin * damping) / (_GRAVITY * _MASS)
    return np.column_stack([omega / (2 * np.pi), 1e6 * travel, pull_in, 1e15 * signal, 1e6 * noise])


def kirigami(x: Floats) -> Floats:
    """Give the equivalent modulus in MPa and the elastic limit in %, for guided beams."""
    slit, spacing, opening, width = x.T
    beam = (slit - spacing) / 2
    # The joints bend too, as if each beam were longer.
    cubed, pitch = (beam + 1.2 * width) ** 3, opening + width
    modulus = 2 * _PARYLENE_MPA * width**3 * pitch / (cubed * (slit + spacing))
    return np.column_stack([modulus, 100 * _YIELD_STRAIN * cubed / (3 * beam * width * pitch)])


def kirigami_samples(count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Give dimensions as they come from the process, and their responses as a tester reads them."""
    x = KIRIGAMI_NOMINAL * (1 + KIRIGAMI_SPREAD * rng.standard_normal((count, 4)))
    return x, kirigami(x) * (1 + KIRIGAMI_NOISE * rng.standard_normal((count, 2)))


def tensile_curve(
    modulus: float, limit: float, rng: np.random.Generator, points: int = 400
) -> tuple[Floats, Floats]:
    """Give the strain and the stress of a curve with slack, a straight part, a knee and a break."""
    strain = np.linspace(0, 1.8 * limit, points)
    taut = np.logaddexp(0, (strain / limit - 0.05) * 100) * limit / 100
    stress = modulus * (taut - 0.75 * np.maximum(taut - limit, 0)) * (strain < 1.7 * limit)
    return strain, stress + 0.004 * modulus * limit * rng.standard_normal(points)


def six_of_many(v: Floats) -> Floats:
    """This reconstructs the synthetic target of the paper on conditional variable selection."""
    return np.asarray(v[:, 0] ** 2 + 10 * v[:, 1] * v[:, 2] * v[:, 3] + 5 * v[:, 4] * v[:, 5])


@dataclass(frozen=True)
class Example:
    about: str
    table: Callable[[np.random.Generator], Table]
    settings: dict[str, str] = field(default_factory=dict)


def _table(headings: Sequence[str], values: Floats) -> Table:
    parts = (heading.partition(" ") for heading in headings)
    return Table([Column(n, unit, v) for (n, _, unit), v in zip(parts, values.T, strict=True)])


def _designs(rng: np.random.Generator) -> Table:
    space = DesignSpace(ACCELEROMETER_LOW, ACCELEROMETER_HIGH, np.zeros(8, bool))
    x = space.latin_hypercube(80, rng)
    headings = (
        *("overlap um", "beam1 um", "beam2 um", "width um"),
        *("acceleration g", "temperature K", "pressure Torr", "ratio"),
        *("frequency Hz", "travel um", "pull_in V", "signal fF", "noise ug/√Hz"),
    )
    return _table(headings, np.hstack([x, accelerometer(x)]))


def _tests(rng: np.random.Generator) -> Table:
    v = rng.random((5000, 15))
    headings = [*(f"v{n}" for n in range(1, 16)), "y"]
    return _table(headings, np.column_stack([v, six_of_many(v)]))


def _samples(rng: np.random.Generator) -> Table:
    values = np.hstack(kirigami_samples(22, rng))
    return _table((*_DIMENSIONS, "k_eff MPa", "eps_max %"), values)


def _curves(rng: np.random.Generator) -> Table:
    _, responses = kirigami_samples(6, rng)
    curves = [tensile_curve(modulus, limit / 100, rng) for modulus, limit in responses]
    table = _table(("strain %", "stress MPa"), np.hstack(curves).T * [100, 1])
    names = np.repeat([f"S{n + 1}" for n in range(len(curves))], len(curves[0][0]))
    return Table([Column("specimen", "", names), *table.columns])


def wafer(rng: np.random.Generator) -> Table:
    """After lithography, the slits grow towards the edge, and the line width is not known yet."""
    x, y = np.mgrid[-9:10, -9:10].reshape(2, -1).astype(float)
    x, y = (each[np.hypot(x, y) < _WAFER_RADIUS] for each in (x, y))
    bowl, tilt = np.hypot(x, y) ** 2 / _WAFER_RADIUS**2 - 0.3, x / _WAFER_RADIUS
    drift = np.column_stack([0.06 * bowl, 0.02 * tilt, 0.04 * tilt])
    sizes = KIRIGAMI_NOMINAL[:3] * (1 + drift + 0.005 * rng.standard_normal(drift.shape))
    return _table(("x", "y", *_DIMENSIONS[:3]), np.column_stack([x, y, sizes]))


ACCELEROMETER = Example(
    "80 designs of a dual-axis accelerometer, from a closed-form model",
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
