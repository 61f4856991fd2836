"""Fits a decay in a user's file."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from labctl import Hertz, InputError, Recording
from labctl.core.arrays import Floats
from labctl.fitting import clipped_points, find_envelope, fit_decay
from labctl.readers.measurements import Measurement, as_decay

from .decay_result import DecayResult, Stretch
from .from_file import FromFile

_WORST_JITTER = 0.3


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

    tables = (Stretch,)

    f0: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The resonance, for an envelope without a carrier; for x and y, the lock-in's reference."""

    def analyse(self, recording: Recording) -> Iterator[DecayResult | Stretch]:
        data = as_decay(self.read(), self.columns)
        if (
            len(data.axis) < 2
            or not (np.diff(data.axis) >= 0).all()
            or data.axis[0] == data.axis[-1]
        ):
            raise InputError(f"{self.file}: its time must rise from row to row")
        reference, time, envelope = self._envelope(data)
        warnings, start = data.notes, None
        if (clipped := clipped_points(data.values)).any():
            # What a limiter cuts off would pass for a drive, or for a higher Q.
            start = float(data.axis[clipped][-1])
            warnings.append(
                f"The signal is clipped at {clipped.sum():,} points, so only what follows "
                "the last was fitted."
            )
            envelope, time = envelope[time > start], time[time > start]
        if math.isnan(reference):
            warnings.append("This is an envelope without a carrier, so Q needs --f0.")
        result = FileDecay.of(fit_decay(time, envelope), reference, (time, envelope), warnings)
        yield from result.stretches
        yield result.model_copy(update={"columns": data.columns, "response_unit": (data.unit,)})

    def _envelope(self, data: Measurement) -> tuple[float, Floats, NDArray[Any]]:
        time, values = data.axis, data.values
        if not data.is_magnitude and values.dtype.kind != "c":
            step = (time[-1] - time[0]) / (len(time) - 1)
            even = values
            # Times that were rounded for the file are still even. Missing rows are not.
            sample = slice(None, None, len(time) // 100_000 + 1)
            if (
                np.abs(time[sample] - time[0] - step * np.arange(len(time))[sample]).max()
                > _WORST_JITTER * step
                and np.diff(time).min() > 0
            ):
                step = float(np.median(np.diff(time)))
                even = np.interp(
                    np.arange(time[0], time[-1], max(step, (time[-1] - time[0]) / (4 * len(time)))),
                    time,
                    values,
                )
                step = max(step, (time[-1] - time[0]) / (4 * len(time)))
            if found := find_envelope(even, step):
                carrier, times, envelope = found
                if self.f0 and not math.isclose(carrier, self.f0, rel_tol=0.2):
                    data.notes.append(
                        f"The record oscillates at {carrier:.6g} Hz, which was used in "
                        "place of f0. If it was mixed down, Q is pi f0 decay_time."
                    )
                return carrier, time[0] + times, envelope
        return self.f0 or math.nan, time, values
