"""Fits a decay in a user's file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from labctl import Hertz, InputError, Recording
from labctl.core.arrays import Floats
from labctl.fitting import clipped_points, end_of_overload, find_envelope, fit_decay
from labctl.fitting.sampling import even_step, resampled, strongest_stretch
from labctl.readers.measurements import Measurement, as_decay

from .decay_result import DecayResult, Stretch
from .from_file import FromFile

# The reference frequency, the times and the values.
_Envelope = tuple[float, Floats, NDArray[Any]]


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
    tables = (Stretch,)

    f0: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The resonance, for an envelope without a carrier; for x and y, the lock-in's reference."""

    def analyse(self, recording: Recording) -> Iterator[DecayResult | Stretch]:
        data = as_decay(self.read(), self.columns)
        time = data.axis
        if len(time) < 2 or time[0] == time[-1] or (time[1:] < time[:-1]).any():
            raise InputError(f"{self.file}: its time must rise from row to row")
        data = _unclipped(data)
        reference, time, envelope = self._envelope(data)
        if math.isnan(reference):
            data.notes.append("This is an envelope without a carrier, so Q needs --f0.")
        fit = fit_decay(time, envelope)
        if data.doubt and envelope.dtype.kind != "c" and (fit.problem or fit.misfit):
            data.notes.append(data.doubt)
        result = FileDecay.of(fit, reference, (time, envelope), data.notes)
        yield from result.stretches
        yield result.model_copy(update={"columns": data.columns, "response_unit": (data.unit,)})

    def _envelope(self, data: Measurement) -> _Envelope:
        reference = self.f0 or math.nan
        if data.is_magnitude:
            return reference, data.axis, data.values
        # A phase cannot be followed across a gap.
        rows = slice(None) if even_step(data.axis) else strongest_stretch(data.axis, data.values)
        time, values = data.axis[rows], data.values[rows]
        found: _Envelope | None
        if values.dtype.kind == "c":
            step = even_step(time)
            found = reference, time[0] + step * np.arange(len(time)) if step else time, values
        elif not (found := self._from_carrier(time, values, data.notes)):
            return reference, data.axis, data.values
        if len(time) < len(data.axis):
            data.notes.append(
                f"The record has gaps, so only {time[0]:.6g} s to {time[-1]:.6g} s was fitted."
            )
        return found

    def _from_carrier(self, time: Floats, values: Floats, notes: list[str]) -> _Envelope | None:
        step, even = resampled(time, values)
        if not (found := find_envelope(even, step)):
            return None
        if even is not values and np.diff(time).min() == 0:
            raise InputError(f"{self.file}: its times are uneven, and rounded too far to mend")
        carrier, times, envelope = found
        if self.f0 and not math.isclose(carrier, self.f0, rel_tol=0.2):
            notes.append(
                f"The record oscillates at {carrier:.6g} Hz, which was used in "
                "place of f0. If it was mixed down, Q is pi f0 decay_time."
            )
        return carrier, time[0] + times, envelope


def _unclipped(data: Measurement) -> Measurement:
    """What a limiter cuts off would pass for a drive, or for a higher Q."""
    if not (clipped := clipped_points(data.values)).any():
        return data
    if first := end_of_overload(data.values, clipped):
        data.notes.append(
            f"The signal is clipped at {clipped[:first].sum():,} points, so only what follows "
            "the last was fitted."
        )
    time, values, spikes = data.axis[first:], data.values[first:].copy(), clipped[first:]
    if spikes.any():
        data.notes.append(f"{spikes.sum():,} points at the end of the range were left out.")
        values[spikes] = np.interp(time[spikes], time[~spikes], values[~spikes])
    return replace(data, axis=time, values=values)
