"""Lists the public names, which `labctl` itself offers.

Editors and mypy read this file as it stands. At run time, `labctl/__init__.py` only looks up in it
where each name comes from, so every import here has the form `from .module import name`.
"""

from .bench import Acquirer, Channel
from .core import events
from .core.drives import Carrier, Demodulator, Levels, burst, tone
from .core.errors import (
    BenchInUse,
    InputError,
    InstrumentError,
    Interrupted,
    LabctlError,
    LimitError,
    NoResult,
    Tripped,
)
from .core.parameters import Advanced
from .core.plots import Axis, Bars, Image, Line, Plot, Points, Tiles
from .core.results import Result, Row, Rows
from .core.steps import Ask, LoadPart, Measure, Play, Read, Set, Step, Together, Wait
from .core.units import (
    Acceleration,
    BiasVolts,
    ChamberKelvin,
    ChamberPascals,
    DriveHertz,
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
from .devices.device import Device
from .devices.equation import EquationDevice
from .engine import (
    Bench,
    Experiment,
    Job,
    Preview,
    QueueRunner,
    Recipe,
    Recording,
    RunQueue,
    carry,
    run_plan,
)
from .engine.bench import replay, resume, run
from .fitting.decay import DecayFit, fit_decay
from .fitting.sweep import SweepFit, fit_sweep
from .report import export_plot, figure, write_report
from .storage import Run, list_runs, load
from .surrogates import Surrogate, SurrogatePrediction
from .uq import Extraction, Extractor

__all__ = [
    "Acceleration",
    "Acquirer",
    "Advanced",
    "Ask",
    "Axis",
    "Bars",
    "Bench",
    "BenchInUse",
    "BiasVolts",
    "Carrier",
    "ChamberKelvin",
    "ChamberPascals",
    "Channel",
    "DecayFit",
    "Demodulator",
    "Device",
    "DriveHertz",
    "DriveVolts",
    "EquationDevice",
    "Experiment",
    "Extraction",
    "Extractor",
    "Fraction",
    "Hertz",
    "Image",
    "InputError",
    "InstrumentError",
    "Interrupted",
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
    "NoResult",
    "Pascals",
    "Play",
    "Plot",
    "Points",
    "Preview",
    "QueueRunner",
    "Radians",
    "Read",
    "Recipe",
    "Recording",
    "Result",
    "Row",
    "Rows",
    "Run",
    "RunQueue",
    "Seconds",
    "Set",
    "Step",
    "Surrogate",
    "SurrogatePrediction",
    "SweepFit",
    "Tiles",
    "Together",
    "Tripped",
    "Unit",
    "Volts",
    "Wait",
    "burst",
    "carry",
    "events",
    "export_plot",
    "figure",
    "fit_decay",
    "fit_sweep",
    "list_runs",
    "load",
    "replay",
    "resume",
    "run",
    "run_plan",
    "tone",
    "write_report",
]
