"""The result of a frequency sweep, from the bench or from a file."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, InstanceOf

from labctl import Axis, Hertz, Line, Plot, Points, Result, Unit
from labctl.core.arrays import Floats
from labctl.fitting import SweepFit, find_jumps, flank_fit, half_power_fit

_FITTED = [name + end for name in ("f0", "q", "duffing") for end in ("", "_error")]
_MOST_SHOWN = 5000
_ROUGH_Q = 0.05


def legs(frequency: Floats) -> list[slice]:
    """The stretches of a sweep that keep one direction."""
    direction = np.sign(np.diff(frequency))
    moving = np.flatnonzero(direction)
    turns = moving[1:][np.diff(direction[moving]) != 0]
    edges = [0, *turns.tolist(), len(frequency) - 1]
    return [slice(first, last + 1) for first, last in pairwise(edges) if last - first > 3] or [
        slice(None)
    ]


class SweepResult(Result):
    f0: Hertz = math.nan
    """The small-signal resonance."""
    f0_error: Hertz = math.nan
    q: float = math.nan
    """f0 over the small-signal line width."""
    q_error: float = math.nan
    duffing: Annotated[float, Unit("Hz/V^2")] = math.nan
    """The backbone's shift for each squared volt of response."""
    duffing_error: Annotated[float, Unit("Hz/V^2")] = math.nan
    jump_up: Hertz = math.nan
    """Where the amplitude jumps up."""
    jump_down: Hertz = math.nan
    """Where the amplitude jumps down."""
    q_flank: float = math.nan
    """From the flank without a jump alone."""
    q_half_power: float = math.nan
    """From the width at -3 dB."""
    other_modes: list[dict[str, float]] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)

    frequency: np.ndarray
    """It may run ahead of `response`, while a sweep is measured."""
    response: np.ndarray
    drive: np.ndarray | None = None
    fit: InstanceOf[SweepFit] = SweepFit()
    response_unit: tuple[str] = ("V",)

    @classmethod
    def of(
        cls, fit: SweepFit, frequency: Floats, response: NDArray[Any], drive: Floats | None = None
    ) -> Self:
        data: dict[str, Any] = {
            "frequency": frequency,
            "response": response,
            "drive": drive,
            "fit": fit,
        }
        if fit.problem:
            return cls(**data, warnings=[fit.problem])
        # Of the strongest drive, and the sweep that gets highest up its peak.
        top = np.ones(len(frequency), bool) if drive is None else drive > 0.98 * drive.max()
        hertz, own = frequency[top], fit.at(frequency, response, drive)[1][top]
        leg = max(legs(hertz), key=lambda leg: own[leg].max())
        jump_up, jump_down = find_jumps(hertz, own, fit)
        # Both simple estimates measure from the top of the peak.
        topped = own.max() > 0.8 * abs(fit.peak)
        warnings = list(fit.remarks)
        if not warnings and fit.q_error > _ROUGH_Q * fit.q:
            warnings.append(
                f"These points fix Q to only {fit.q_error / fit.q:.0%}. Take in both sides of "
                "the peak, with more points and their phase."
            )
        return cls(
            **data,
            **{name: getattr(fit, name) for name in _FITTED},
            jump_up=jump_up,
            jump_down=jump_down,
            q_flank=flank_fit(hertz[leg], own[leg], softening=fit.duffing < 0)[1]
            if topped
            else math.nan,
            q_half_power=half_power_fit(hertz[leg], own[leg])[1] if topped else math.nan,
            other_modes=[{"f0": f0, "q": q} for f0, q in fit.other_modes],
            warnings=warnings,
        )

    def plots(self) -> Sequence[Plot]:
        axis = Axis("Frequency", "Hz", (float(self.frequency.min()), float(self.frequency.max())))
        shown = slice(None, len(self.response), len(self.response) // _MOST_SHOWN + 1)
        frequency, response = self.frequency[shown], self.response[shown]
        drive, size = (
            None if self.drive is None else self.drive[shown],
            Axis("Response", *self.response_unit),
        )
        rising = np.gradient(self.frequency)[shown] > 0
        curves = [
            (name, np.where(way, frequency, np.nan), response)
            for name, way in (("Up", rising), ("Down", ~rising))
        ]
        if fitted := not math.isnan(self.fit.f0):
            traces = [
                self.fit.trace(level)
                for level in ([None] if drive is None else np.unique(drive)[-30:])
            ]
            pieces = [
                np.concatenate([np.append(trace[n], np.nan) for trace in traces]) for n in (0, 1)
            ]
            curves.append(("Fit", pieces[0], pieces[1]))
        lines = [(name, f, z, name == "Fit") for name, f, z in curves]
        plots = [
            Plot(
                "Amplitude",
                [Line(f, np.abs(z), name, guide) for name, f, z, guide in lines],
                axis,
                size,
            )
        ]
        if has_phase := response.dtype.kind == "c":
            # Wrapped about the mean phase, so that the curve does not break in its middle.
            turn = np.exp(1j * np.angle(response.sum()))
            phases = [
                Line(f, np.degrees(np.angle(z / turn) + np.angle(turn)), guide=guide)
                for _, f, z, guide in lines
            ]
            circles = [Line(z.real + 0 * f, z.imag, guide=guide) for _, f, z, guide in lines]
            plots.append(Plot("Phase", phases, axis, Axis("Phase", "deg")))
            plots.append(Plot("Nyquist", circles, Axis("x", size.unit), Axis("y", size.unit)))
        if fitted:
            model, own = self.fit.at(frequency, response, drive)
            left = response - (model if has_phase else np.abs(model))
            parts = [Points(frequency, left.real, "x"), Points(frequency, left.imag, "y")][
                : 1 + has_phase
            ]
            heights = np.linspace(0, own.max(), 50)
            backbone = Line(self.f0 + self.duffing * heights**2, heights, "Backbone", guide=True)
            # Points caught in mid-jump would leave no room for the rest.
            reach = 4 * float(np.quantile(np.abs(left), 0.9)) + 1e-300
            plots.append(Plot("Residuals", parts, axis, Axis("", size.unit, (-reach, reach))))
            plots.append(Plot("Resonance alone", [Points(frequency, own), backbone], axis, size))
        return plots
