"""Closed-form stand-ins for the papers' devices, whose own tables are not public.

All that they give is synthetic.
"""

import numpy as np

from labctl.core.arrays import Floats

# Overlap, the two beams' lengths and their width in um; g; K; Torr; drive over natural frequency.
ACCELEROMETER_LOW = np.array([150, 400, 400, 6, 1, 233.15, 100, 0.1])
ACCELEROMETER_HIGH = np.array([250, 500, 500, 8, 25, 373.15, 760, 0.5])
# Slit length, slit spacing, beam spacing and line width in um. Invented, to centre the limits.
KIRIGAMI_NOMINAL = np.array([236.0, 30.0, 23.0, 10.0])
KIRIGAMI_SPREAD, KIRIGAMI_NOISE = 0.04, 0.02

_GRAVITY, _BOLTZMANN, _PERMITTIVITY = 9.80665, 1.380649e-23, 8.8541878e-12
_SILICON, _THICKNESS, _GAP, _ANTI_GAP = 169e9, 25e-6, 2.5e-6, 7.5e-6
# Effective values, which make the model agree with the two designs that the paper prints.
_MASS, _FINGERS, _PULL_IN_SHARE, _DAMPING_SHARE, _FIRST_BEAMS = 2.16e-7, 66.9, 0.523, 0.575, 0.78
_PARYLENE_MPA, _YIELD_STRAIN = 2760.0, 0.02


def accelerometer(x: Floats) -> Floats:
    """Frequency in Hz, travel in um, pull-in in V, signal in fF, and noise in ug/sqrt(Hz)."""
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
    """The equivalent modulus in MPa and the elastic limit in %, from guided beams in the plane."""
    slit, spacing, opening, width = x.T
    beam = (slit - spacing) / 2
    # The joints bend too, as if each beam were longer.
    cubed, pitch = (beam + 1.2 * width) ** 3, opening + width
    modulus = 2 * _PARYLENE_MPA * width**3 * pitch / (cubed * (slit + spacing))
    return np.column_stack([modulus, 100 * _YIELD_STRAIN * cubed / (3 * beam * width * pitch)])


def kirigami_samples(count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Dimensions as they come from the process, and their responses as a tester reads them."""
    x = KIRIGAMI_NOMINAL * (1 + KIRIGAMI_SPREAD * rng.standard_normal((count, 4)))
    return x, kirigami(x) * (1 + KIRIGAMI_NOISE * rng.standard_normal((count, 2)))


def tensile_curve(
    modulus: float, limit: float, rng: np.random.Generator, points: int = 400
) -> tuple[Floats, Floats]:
    """Strain and stress: some slack, a straight part, a softer one, and a break."""
    strain = np.linspace(0, 1.8 * limit, points)
    taut = np.logaddexp(0, (strain / limit - 0.05) * 100) * limit / 100
    stress = modulus * (taut - 0.75 * np.maximum(taut - limit, 0)) * (strain < 1.7 * limit)
    return strain, stress + 0.004 * modulus * limit * rng.standard_normal(points)


def six_of_many(v: Floats) -> Floats:
    """A reconstruction of the synthetic target of the paper on conditional variable selection."""
    return np.asarray(v[:, 0] ** 2 + 10 * v[:, 1] * v[:, 2] * v[:, 3] + 5 * v[:, 4] * v[:, 5])
