"""A clamped-clamped beam between two electrodes.

With x the travel as a fraction of the gap, V the bias and v the drive:

    x'' + (w / Q) x' + w^2 (x + beta x^3) = w^2 gamma [(V + v)^2 / (1 - x)^2 - V^2 / (1 + x)^2]

The defaults are the beam of "Enhancing the Recognition Task Performance of MEMS Resonator-Based
Reservoir Computing System via Nonlinearity Tuning".
"""

import math
from typing import Annotated

from pydantic import Field

from labctl.core.parameters import Declared
from labctl.core.units import Hertz, Metres, Number, Pascals, Unit
from labctl.devices.constants import ROOM_TEMPERATURE, VACUUM_PERMITTIVITY

# Far beyond these, the powers of a size would overflow.
_Size = Annotated[Metres, Field(ge=1e-15, le=1e6)]


class Beam(Declared):
    length: _Size = 500e-6
    width: _Size = 6.5e-6
    """The beam's size in the direction of travel."""
    thickness: _Size = 40e-6
    electrode_length: _Size = 360e-6
    gap: _Size = 3e-6
    youngs_modulus: Pascals = Field(default=169e9, gt=0)
    natural_frequency: Hertz = Field(default=190_860, gt=0, le=10e6)
    """The resonance without bias, at room temperature."""
    cubic: Number | None = None
    """beta, in place of the value that the geometry gives."""
    intrinsic_q: Number = Field(default=20_000, gt=0, le=1e7)
    damping_pressure: Pascals = Field(default=162_160, gt=0)
    """1 / Q = 1 / intrinsic_q + pressure / damping_pressure."""
    drift: Annotated[float, Unit("1/K")] = -30e-6
    """The relative change of the frequency with temperature."""

    @property
    def beta(self) -> float:
        geometric = (self.gap / self.width) ** 2 / math.sqrt(2)
        return geometric if self.cubic is None else self.cubic

    @property
    def gamma(self) -> float:
        """The electrostatic force per squared volt, as a fraction of the gap."""
        stiffness = 32 * self.youngs_modulus * self.thickness * (self.width / self.length) ** 3
        capacitance = VACUUM_PERMITTIVITY * self.electrode_length * self.thickness / self.gap
        return capacitance / (2 * stiffness * self.gap**2)

    def q(self, pressure: float) -> float:
        return 1 / (1 / self.intrinsic_q + pressure / self.damping_pressure)

    def angular_frequency(self, temperature: float) -> float:
        warming = temperature - ROOM_TEMPERATURE
        return 2 * math.pi * self.natural_frequency * (1 + self.drift * warming)

    def softening(self, bias: float) -> float:
        """The biased stiffness over the mechanical one. At 0 the beam pulls in."""
        return 1 - 4 * self.gamma * bias**2
