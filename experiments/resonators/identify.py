"""A twin of the device, from a fraction of a second on the bench."""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from labctl import (
    Axis,
    Carrier,
    Fraction,
    Hertz,
    Line,
    Pascals,
    Plot,
    Recording,
    Result,
    Run,
    Unit,
    Volts,
)
from labctl.core.arrays import Complexes
from labctl.core.units import Radians, format_quantity, round_significant
from labctl.devices.beam.twin import WORST_MISFIT
from labctl.fitting.resonance_search import Measured

from .base import AtOnePoint

_Q_ERROR, _DUFFING_ERROR = 0.0025, 0.007
_CHECK_SYMBOLS = 16
_MOST_SHOWN = 4000


class Twin(Result):
    f0: Hertz
    f0_error: Hertz
    q: float
    q_error: float
    duffing: Annotated[float, Unit("Hz/V^2")]
    duffing_error: Annotated[float, Unit("Hz/V^2")]
    gain: float
    """The resonance's small-signal response at f0, for each volt of drive."""
    gain_error: float
    gain_phase: Radians
    feedthrough: float
    feedthrough_error: float
    feedthrough_phase: Radians
    noise: Volts
    """Of one sample."""
    largest_response: Volts
    """Beyond it, the twin is extrapolating."""
    check_error: Fraction
    """What the twin misses, beyond noise, of a drive that it was not fitted to."""
    pressure: Pascals = math.nan
    warnings: list[str] = Field(default_factory=list)

    traces: tuple[tuple[str, float, np.ndarray, np.ndarray], ...]

    def plots(self) -> Sequence[Plot]:
        plots = []
        for title, step, seen, model in self.traces:
            shown = slice(None, None, len(seen) // _MOST_SHOWN + 1)
            time, axis = step * np.arange(len(seen))[shown], Axis("Time", "s")
            curves = [
                Line(time, np.abs(seen[shown]), "Measured"),
                Line(time, np.abs(model[shown]), "Twin", guide=True),
            ]
            plots.append(Plot(title, curves, axis, Axis("Response", "V")))
            left = (seen - model)[shown]
            plots.append(
                Plot(
                    "Residuals",
                    [Line(time, left.real, "x"), Line(time, left.imag, "y")],
                    axis,
                    Axis("", "V"),
                )
            )
        return plots


class Identify(AtOnePoint):
    """Find the resonance, and fit f0, Q and the cubic term to a short chirp and decay.

    The run file is a twin of the device: name it as `twin` in a set-up, to simulate that device
    and to guard the real one against pull-in.
    """

    @classmethod
    def hands_on(cls, run: Run) -> dict[str, Any]:
        is_twin = run.results["check_error"] <= WORST_MISFIT
        return super().hands_on(run) | ({"twin": str(run.path)} if is_twin else {})

    def analyse(self, recording: Recording) -> Iterator[Twin]:
        measured = self.measure_resonance(recording, _Q_ERROR, _DUFFING_ERROR)
        fit, records = measured
        (check,) = self.search.play(recording, [self._other_drive(measured)], last=True)
        predicted, misfit = fit.predict(check)
        seen: Complexes = np.concatenate([record.rows for record in records])
        warnings = []
        if max(misfit, fit.misfit) > WORST_MISFIT:
            warnings.append(
                f"The twin misses {max(misfit, fit.misfit):.0%} of the response, so do not "
                "trust it. Another mode may be near, or the drive too strong."
            )
        if fit.duffing_error > 0.1 * abs(fit.duffing):
            warnings.append("The cubic term hardly shows at this drive. Raise vac to measure it.")
        recording.say(
            f"The twin extrapolates beyond a response of {format_quantity(fit.highest, 'V', 3)}."
        )
        yield Twin(
            **{
                name + end: getattr(fit, name + end)
                for name in ("f0", "q", "duffing")
                for end in ("", "_error")
            },
            gain=abs(fit.gain),
            gain_error=fit.gain_error,
            gain_phase=cmath.phase(fit.gain),
            feedthrough=abs(fit.feedthrough),
            feedthrough_error=fit.feedthrough_error,
            feedthrough_phase=cmath.phase(fit.feedthrough),
            noise=fit.noise,
            largest_response=fit.highest,
            check_error=misfit,
            pressure=self.pressure or self.setup.pressure or math.nan,
            warnings=warnings,
            traces=(
                ("Fitted chirp", records[0].step, seen, fit.fitted),
                ("Check, not fitted", check.step, check.rows, predicted),
            ),
        )

    def _other_drive(self, measured: Measured) -> Carrier:
        """Return random steps in amplitude, beside the resonance."""
        fit, records = measured
        frequency = round_significant(fit.f0 + math.copysign(fit.rate / math.tau, fit.duffing), 8)
        row = self.search.sample_interval(frequency)
        length = row * max(10, round(0.4 / (fit.rate * row)))
        amplitudes = np.pad(records[0].drive.peak * self.rng().uniform(0, 0.7, _CHECK_SYMBOLS), 1)
        return Carrier(frequency, amplitudes, length)
