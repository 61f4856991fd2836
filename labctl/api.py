"""The public names, which `labctl` itself offers."""

from importlib import import_module
from typing import TYPE_CHECKING

from labctl.core.parameters import Advanced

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
from .report import export_plot, figure, write_report
from .storage import Run, list_runs, load

# These names load on first use, so that a script that only runs experiments starts sooner.
_LAZY_MODULES = {
    "DecayFit": ".fitting.decay",
    "Extraction": ".uq",
    "Extractor": ".uq",
    "Surrogate": ".surrogates",
    "SurrogatePrediction": ".surrogates",
    "SweepFit": ".fitting.sweep",
    "fit_decay": ".fitting.decay",
    "fit_sweep": ".fitting.sweep",
}

if TYPE_CHECKING:
    from .fitting.decay import DecayFit, fit_decay
    from .fitting.sweep import SweepFit, fit_sweep
    from .surrogates import Surrogate, SurrogatePrediction
    from .uq import Extraction, Extractor
else:

    def __getattr__(name):
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'labctl' has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULES[name], __package__), name)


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
