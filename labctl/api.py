"""The public names, which `labctl` itself offers."""

from .core import events
from .core.drives import Carrier, Levels, burst, tone
from .core.errors import InputError, InstrumentError, LabctlError, LimitError
from .core.plots import Axis, Bars, Image, Line, Plot, Points
from .core.results import Result, Row
from .core.steps import Ask, LoadPart, Measure, Play, Set, Step, Together, Wait
from .core.units import (
    Acceleration,
    BiasVolts,
    ChamberKelvin,
    ChamberPascals,
    DriveVolts,
    Fraction,
    Hertz,
    Kelvin,
    Kilograms,
    Metres,
    Pascals,
    Radians,
    Seconds,
    Unit,
    Volts,
)
from .engine import Bench, Experiment, Job, Recording, run
from .storage import Run, load

__all__ = [
    "Acceleration",
    "Ask",
    "Axis",
    "Bars",
    "Bench",
    "BiasVolts",
    "Carrier",
    "ChamberKelvin",
    "ChamberPascals",
    "DriveVolts",
    "Experiment",
    "Fraction",
    "Hertz",
    "Image",
    "InputError",
    "InstrumentError",
    "Job",
    "Kelvin",
    "Kilograms",
    "LabctlError",
    "Levels",
    "LimitError",
    "Line",
    "LoadPart",
    "Measure",
    "Metres",
    "Pascals",
    "Play",
    "Plot",
    "Points",
    "Radians",
    "Recording",
    "Result",
    "Row",
    "Run",
    "Seconds",
    "Set",
    "Step",
    "Together",
    "Unit",
    "Volts",
    "Wait",
    "burst",
    "events",
    "load",
    "run",
    "tone",
]
