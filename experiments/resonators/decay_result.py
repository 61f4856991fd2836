"""The result of a ring-down, from the bench or from a file."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, InstanceOf

from labctl import Axis, Hertz, Line, Plot, Points, Result, Row, Seconds, Unit
from labctl.fitting import DecayFit


class Stretch(Row):
    """The decay about one amplitude."""

    table: ClassVar[str] = "curve"
    amplitude: float
    frequency: Hertz
    frequency_error: Hertz
    q: float
    q_error: float


class DecayResult(Result):
    f0: Hertz = math.nan
    f0_error: Hertz = math.nan
    q: float = math.nan
    q_error: float = math.nan
    decay_time: Seconds = math.nan
    """Of the amplitude."""
    decay_time_error: Seconds = math.nan
    duffing: Annotated[float, Unit("Hz/V^2")] = math.nan
    duffing_error: Annotated[float, Unit("Hz/V^2")] = math.nan
    curve: dict[str, list[float]] = Field(default_factory=dict)
    """Frequency and Q against amplitude, where Q varies."""
    warnings: list[str] = Field(default_factory=list)

    fit: InstanceOf[DecayFit]
    stretches: tuple[Stretch, ...] = ()
    record: tuple[np.ndarray, np.ndarray]
    """All of the envelope's amplitude against time, thinned."""
    response_unit: tuple[str] = ("V",)

    @classmethod
    def of(
        cls,
        fit: DecayFit,
        reference: float,
        record: tuple[np.ndarray, np.ndarray],
        warnings: Sequence[str] = (),
    ) -> Self:
        """`reference` is the frequency against which the envelope was taken. It may be NaN."""
        shown = slice(None, None, len(record[0]) // 4000 + 1)
        record, said = (record[0][shown], np.abs(record[1][shown])), [*warnings]
        if fit.problem:
            return cls(fit=fit, record=record, warnings=[fit.problem, *said])
        f0 = reference + np.nan_to_num(fit.offset)
        rows = tuple(_rows(fit, reference))
        curve = {
            name: [getattr(row, name) for row in rows] for name in ("amplitude", "frequency", "q")
        }
        if fit.varies:
            rates = [stretch.rate for stretch in fit.stretches]
            said.append(
                f"Q depends on the amplitude, by a factor of {max(rates) / min(rates):.2g}, "
                "so no single Q describes this decay. The result is that of its weakest "
                "part, and `curve` has the rest."
            )
        if not math.isnan(fit.other_mode):
            said.append(
                f"Another mode rings {fit.other_mode - fit.offset:+.3g} Hz from this one. It was "
                "taken out, and the results are those of the stronger."
            )
        if fit.is_flawed:
            said.append(
                f"One decay misses the data by {fit.misfit:.2%} of its top, which is not noise. "
                "An offset or another mode would do that, and may bias Q beyond its error."
            )
        return cls(
            f0=f0,
            f0_error=fit.offset_error,
            q=math.pi * f0 / fit.rate,
            q_error=math.pi * f0 * fit.rate_error / fit.rate**2,
            decay_time=1 / fit.rate,
            decay_time_error=fit.rate_error / fit.rate**2,
            duffing=fit.duffing,
            duffing_error=fit.duffing_error,
            curve=curve if fit.varies else {},
            warnings=said,
            fit=fit,
            stretches=rows,
            record=record,
        )

    def plots(self) -> Sequence[Plot]:
        fit, time, size = self.fit, Axis("Time", "s"), Axis("Amplitude", *self.response_unit)
        plots = [
            Plot(
                "Decay",
                [Line(*self.record, "Measured"), Line(fit.time, fit.fitted, "Fit", guide=True)],
                time,
                size,
            ),
            Plot("Residuals", [Line(fit.time, fit.amplitude - fit.fitted)], time, size),
        ]
        amplitude = [row.amplitude for row in self.stretches]
        for title, name, axis in (
            ("Backbone", "frequency", Axis("Frequency", "Hz")),
            ("Q against amplitude", "q", Axis("Q")),
        ):
            value, error = (
                np.array([getattr(row, name + end) for row in self.stretches])
                for end in ("", "_error")
            )
            if np.isfinite(error).any():
                plots.append(
                    Plot(
                        title,
                        [Points(amplitude, value, low=value - error, high=value + error)],
                        size,
                        axis,
                    )
                )
        return plots


def _rows(fit: DecayFit, reference: float) -> Iterator[Stretch]:
    for amplitude, rate, rate_error, offset, offset_error in fit.stretches:
        frequency = reference + np.nan_to_num(offset)
        q = math.pi * frequency / rate
        yield Stretch(
            amplitude=amplitude,
            frequency=frequency,
            frequency_error=offset_error,
            q=q,
            q_error=abs(q * rate_error / rate),
        )
