"""Fits a sweep in a user's file."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import Field

from labctl import Advanced, Hertz, Recording, Row
from labctl.fitting.sweep import fit_sweep
from labctl.readers.sweeps_and_decays import as_sweep

from .base import FromFile
from .sweep import SweepResult


class OneSweep(Row):
    table: ClassVar[str] = "sweeps"
    drive: float
    f0: Hertz
    f0_error: Hertz
    q: float
    q_error: float
    duffing: float
    duffing_error: float


class FileSweep(SweepResult):
    duffing: float = math.nan
    """In hertz for each squared unit of the file's response."""
    duffing_error: float = math.nan
    columns: str = ""
    """As they were used."""


class FitSweep(FromFile):
    """Fit a resonance in a file, with no starting values.

    It takes x and y, amplitude and phase, or amplitude alone; peaks and notches; bent peaks with
    their jumps; and several directions and drives in one file.
    """

    reads_runs_of = ("sweep",)
    tables = (OneSweep,)

    start: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The lowest frequency to fit, as for one mode among several."""
    stop: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The highest."""
    centre: Annotated[Hertz | None, Advanced] = Field(None, ge=0, le=1e16)
    """Added to the file's frequencies, where they are a detuning."""

    def analyse(self, recording: Recording) -> Iterator[SweepResult | OneSweep]:
        data = as_sweep(self.read(), self.columns, self.centre)
        with self.naming_the_file():
            fit = fit_sweep(
                data.axis,
                data.values,
                data.drive,
                start=self.start,
                stop=self.stop,
                check_cancelled=recording.check_cancelled,
            )
        yield from (OneSweep(**row) for row in fit.sweeps)
        warnings = fit.warnings + data.notes + [data.doubt] * bool(fit.warnings and data.doubt)
        yield FileSweep.of(fit, warnings=warnings, columns=data.columns, response_unit=(data.unit,))
