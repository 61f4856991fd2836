"""A capacitive accelerometer with process spread, and the release test that reveals it.

With u = x + offset the distance from the middle of the gap g:

    m x'' + c x' + k x = m a + (eps0 A / 2) [V1^2 / (g - u)^2 - V2^2 / (g + u)^2]
    c = (c0 / 2) [(g / (g - u))^3 + (g / (g + u))^3]

The output is eps0 A [1 / (g - u) - 1 / (g + u)] through a first-order low-pass.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl.core.arrays import Flags, Floats
from labctl.core.parameters import Declared
from labctl.core.units import Fraction, Hertz, Metres, Number, Pascals, Seconds, Unit, Volts
from labctl.devices.constants import STANDARD_GRAVITY, VACUUM_PERMITTIVITY

TARGET_UNITS = {
    "damping": "",
    "f0": "Hz",
    "mass": "kg",
    "offset": "m",
    "thickness": "m",
    "edge_loss": "m",
}
VARIABLES = ("thickness", "edge_loss", "offset", "gas_factor")


class Accelerometer(Declared):
    """A design, with the mean and the standard deviation of the four variables of a part."""

    thickness: Metres = Field(default=20e-6, gt=0)
    thickness_spread: Metres = Field(default=0.6e-6, gt=0)
    edge_loss: Metres = 0.4e-6
    edge_loss_spread: Metres = Field(default=0.04e-6, gt=0)
    offset: Metres = 0.0
    offset_spread: Metres = Field(default=15e-9, gt=0)
    gas_factor: Number = Field(default=1.0, gt=0)
    gas_factor_spread: Number = Field(default=0.08, gt=0)

    density: Annotated[float, Unit("kg/m^3")] = Field(default=2330, gt=0)
    mass_area: Annotated[float, Unit("m^2")] = Field(default=0.16e-6, gt=0)
    mass_perimeter: Metres = Field(default=0.020, ge=0)
    youngs_modulus: Pascals = Field(default=160e9, gt=0)
    spring_width: Metres = Field(default=3e-6, gt=0)
    spring_length: Metres = Field(default=210e-6, gt=0)
    gap: Metres = Field(default=1.4e-6, gt=0)
    """The gap as drawn, before edge loss."""
    electrode_length: Metres = Field(default=5.28e-3, gt=0)
    film_damping: Annotated[float, Unit("N*s/m")] = Field(default=1.2e-6, gt=0)
    bandwidth: Hertz = Field(default=3000, gt=0)
    """The corner frequency of the readout's low-pass filter."""

    def draw(self, count: int, rng: np.random.Generator) -> "Parts":
        return Parts(self, *rng.normal(self.means, self.spreads, (count, 4)).T)

    def worst_travel(self, volts: float) -> float:
        """Bound the travel in gaps, for waveforms up to `volts`, 1 g, and parts within 3 sigma."""
        corners = np.array(list(product((-3, 3), repeat=4))) * self.spreads + self.means
        parts = Parts(self, *corners.T)
        spring = parts.stiffness * parts.gap
        pull = VACUUM_PERMITTIVITY * parts.area * volts**2 / (2 * parts.gap**2 * spring)
        # Below critical damping, a force that is well timed moves it this many times as far.
        damping = np.minimum(parts.targets()[:, 0], 1 - 1e-9)
        ringing = 1 / np.tanh(math.pi * damping / (2 * np.sqrt(1 - damping**2)))
        travel = rest = np.abs(parts.offset) / parts.gap + parts.mass * STANDARD_GRAVITY / spring
        for _ in range(200):
            travel = np.minimum(rest + ringing * pull / (1 - travel.clip(max=0.99)) ** 2, 1)
        return float(travel.max())

    @property
    def means(self) -> Floats:
        return np.array([getattr(self, name) for name in VARIABLES])

    @property
    def spreads(self) -> Floats:
        return np.array([getattr(self, f"{name}_spread") for name in VARIABLES])

    def constants(self) -> dict[str, float]:
        """Return the values that all lots of this design share."""
        return {name: value for name, value in self if not name.startswith(VARIABLES)}


@dataclass(frozen=True)
class Parts:
    """Individual parts of one design, one array element each."""

    design: Accelerometer
    thickness: Floats
    edge_loss: Floats
    offset: Floats
    gas_factor: Floats

    @property
    def mass(self) -> Floats:
        area = self.design.mass_area - self.design.mass_perimeter * self.edge_loss
        return np.asarray(self.design.density * self.thickness * area)

    @property
    def stiffness(self) -> Floats:
        slenderness = (self.design.spring_width - 2 * self.edge_loss) / self.design.spring_length
        return np.asarray(2 * self.design.youngs_modulus * self.thickness * slenderness**3)

    @property
    def gap(self) -> Floats:
        return self.design.gap + 2 * self.edge_loss

    @property
    def area(self) -> Floats:
        return self.design.electrode_length * self.thickness

    @property
    def drag(self) -> Floats:
        """This is c0, the damping coefficient in the middle of the gap."""
        return self.design.film_damping * self.gas_factor * (self.thickness / self.gap) ** 3

    def can_exist(self) -> bool:
        return bool(self.possible().all())

    def possible(self) -> Flags:
        sizes = [self.mass, self.stiffness, self.gap, self.drag, self.thickness]
        return np.asarray(np.min(sizes, axis=0) > 0)

    def targets(self) -> Floats:
        """Return a row for each part, with the columns of TARGET_UNITS."""
        damping = self.drag / (2 * np.sqrt(self.stiffness * self.mass))
        f0 = np.sqrt(self.stiffness / self.mass) / (2 * math.pi)
        return np.column_stack(
            [damping, f0, self.mass, self.offset, self.thickness, self.edge_loss]
        )


class BenchErrors(Declared):
    """Each error says by how much the bench gives more, or is later, than its set-up states."""

    gain: Fraction = Field(default=0.0, ge=-0.5, le=0.5)
    offset: Volts = Field(default=0.0, ge=-10, le=10)
    drive: Fraction = Field(default=0.0, ge=-0.5, le=0.5)
    delay: Seconds = Field(default=0.0, ge=-1e-4, le=1e-4)


class Tolerances(Declared):
    """The bounds of each of those errors. The defaults suit a bench that was never calibrated."""

    gain: Fraction = Field(default=0.01, ge=0, le=0.1)
    offset: Volts = Field(default=0.01, ge=0, le=1)
    drive: Fraction = Field(default=0.005, ge=0, le=0.1)
    delay: Seconds = Field(default=1e-6, ge=0, le=2e-5)


@dataclass(frozen=True)
class ReleaseTest:
    """In each segment one electrode holds the mass at rest and lets go at sample 0."""

    volts: float = 1.6
    samples: int = 96
    rate: float = 125_000.0
    # Each segment has its electrode, counted from 0, and its acceleration in g.
    segments: ClassVar[tuple[tuple[int, int], ...]] = ((0, 0), (1, 0), (1, 1), (0, -1))
