"""An operating point and an encoding: all that decides what is played, and what is read."""

import math
from typing import ClassVar

from labctl.core.results import Row
from labctl.core.units import Fraction, Hertz, Pascals, Seconds, Volts


class Settings(Row):
    table: ClassVar[str] = "settings"

    frequency: Hertz
    vac: Volts
    vdc: Volts
    symbol_time: Seconds
    pressure: Pascals = math.nan
    """NaN leaves it alone."""

    scans: int = 1
    deskew: bool = False
    crop: bool = False
    binary: bool = False
    blur: float = 0.0
    pooling: float = 0.0

    nodes: int = 100
    window: int = 1
    taps: int = 2
    floor: Fraction = 0.0
    mask: str = "binary"
    segments: int = 1

    quadratures: float = 0.0
