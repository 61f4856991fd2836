"""Fits a decay in a user's file."""

import math
from collections.abc import Iterator

from pydantic import Field

from labctl import Hertz, Recording, Rows
from labctl.fitting.decay import fit_decay
from labctl.readers.sweeps_and_decays import as_decay

from .base import FromFile
from .ringdown import DecayResult, Segment


class FileDecay(DecayResult):
    duffing: float = math.nan
    """In hertz for each squared unit of the file's signal."""
    duffing_error: float = math.nan
    columns: str = ""
    """As they were used."""


class FitRingdown(FromFile):
    """Fit a free decay in a file: the oscillation itself, or its envelope.

    The record may have a driven stretch before the decay, and noise after it.
    """

    # The table of a ring-down holds its backbone, and not the decay.
    reads_runs_of = ()
    tables = (Segment,)

    f0: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The resonance, for an envelope without a carrier; for x and y, the lock-in's reference."""

    def analyse(self, recording: Recording) -> Iterator[DecayResult | Rows]:
        data = as_decay(self.read(), self.columns)
        with self.naming_the_file():
            fit = fit_decay(data.axis, data.values, self.f0, is_magnitude=data.is_magnitude)
        curve, warnings = fit.fitted, fit.warnings + data.notes
        # Without a phase, a wrong scale may be why the data does not fit.
        if data.doubt and math.isnan(curve.offset) and (curve.problem or curve.misfit):
            warnings.append(data.doubt)
        if curve.segments:
            yield Segment.many(**fit.segments)
        yield FileDecay.of(fit, warnings=warnings, columns=data.columns, response_unit=(data.unit,))
