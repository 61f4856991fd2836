"""The settings of a reservoir, and their built-in values for each task.

All built-in values but the paper's were chosen on the reference beam, with tuning data.
"""

import math
from typing import Any, ClassVar

from labctl.core.drives import decay_time
from labctl.core.results import Row
from labctl.core.units import Fraction, Hertz, Pascals, Seconds, Volts
from labctl.devices.beam.setup import BeamSetup

_REFERENCE = 189_146
# No default drives closer than this to the set-up's limit.
HEADROOM = 0.8

_MASKED: dict[str, Any] = {
    "frequency": 188_420,
    "symbol_time": 184e-6,
    "pressure": 513,
    "nodes": 200,
    "taps": 4,
    "floor": 0.34,
    "mask": "uniform",
    "quadratures": 0.4,
}
_QUICK: dict[str, Any] = {"frequency": 191_300, "symbol_time": 72e-6, "pressure": 1500}
_SCANNED = _QUICK | {"scans": 8, "blur": 2.7, "pooling": 1.7, "quadratures": 0.45}
_FRAMED = _QUICK | {"frequency": 191_760, "nodes": 150, "window": 5, "taps": 1, "segments": 4}
_PROTOCOLS: dict[str, dict[str, Any]] = {
    "paper": {"frequency": 189_500, "vac": 1.5, "crop": True},
    "digits": _SCANNED | {"deskew": True, "crop": True},
    "images": _SCANNED,
    "narma10": _MASKED | {"window": 20},
    "series": _MASKED | {"window": 20},
    "table": _MASKED,
    "sequences": _FRAMED,
    "sounds": _FRAMED,
    "parity": {"frequency": 190_880, "symbol_time": 60e-6, "nodes": 50, "quadratures": 0.1},
    "memory": {"frequency": 187_810, "vac": 0.32, "symbol_time": 212e-6, "nodes": 20}
    | {"floor": 0.5, "quadratures": 0.5},
}


class Settings(Row):
    """An operating point and an encoding, which decide what is played and what is read."""

    table: ClassVar[str] = "settings"

    frequency: Hertz
    vac: Volts
    vdc: Volts
    symbol_time: Seconds
    pressure: Pascals = math.nan
    """A pressure of NaN leaves the chamber alone."""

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


def built_in(name: str, beam: BeamSetup) -> Settings:
    """Scale a task's settings to the set-up. The paper's symbol lasts half the decay time."""
    values = {"vac": 3.0, "vdc": 30.0, "pressure": beam.pressure or math.nan} | _PROTOCOLS[name]
    scale = beam.resonance / _REFERENCE
    frequency = values["frequency"] * scale
    symbol_time = values.get("symbol_time", 0) / scale or decay_time(frequency, beam.q) / 2
    vac = min(values["vac"], HEADROOM * beam.limits.drive)
    lowest, highest = beam.limits.pressure
    values["pressure"] = (
        max(lowest, min(values["pressure"], highest)) if beam.pressure else math.nan
    )
    return Settings.parse(values | {"frequency": frequency, "symbol_time": symbol_time, "vac": vac})
