"""The plots of fitted sweeps and decays, and how a fit shows itself in a notebook."""

import base64
import html
import io
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.plots import Axis, Line, Plot, Points
from labctl.core.results import readable

from .decay_curve import DecayCurve
from .sweep_curve import SweepCurve

_MOST_SHOWN = 5000


class PlottedFit(ABC):
    """A fit that prints its main results, and adds its curve and residuals in a notebook."""

    warnings: list[str]
    _printed_units: ClassVar[dict[str, str]]

    @abstractmethod
    def plots(self) -> list[Plot]:
        """Describe the plots, which `labctl.figure` and `labctl.export_plot` can draw."""

    def __repr__(self) -> str:
        names = [name + end for name in self._printed_units for end in ("", "_error")]
        values = {name: float(getattr(self, name)) for name in names}
        texts = readable({k: v for k, v in values.items() if math.isfinite(v)}, self._printed_units)
        results = ", ".join(f"{name} = {text}" for name, text in texts.items())
        return "\n".join([f"{type(self).__name__}({results})", *self.warnings])

    def _repr_html_(self) -> str:
        from labctl.report import figure

        first, *others = self.plots()
        page = f"<pre>{html.escape(repr(self))}</pre>"
        for plot in (first, *(plot for plot in others if plot.title == "Residuals")):
            figure(plot).savefig(picture := io.BytesIO(), format="png", dpi=80)
            content = base64.b64encode(picture.getvalue()).decode()
            page += f'<img alt="{plot.title}" src="data:image/png;base64,{content}">'
        return page


def sweep_plots(
    planned: Floats, response: NDArray[Any], drive: Floats | None, curve: SweepCurve, unit: str
) -> list[Plot]:
    """Describe a sweep's plots. While it is measured, `planned` is longer than `response`."""
    axis = Axis("Frequency", "Hz", (float(planned.min()), float(planned.max())))
    shown = slice(None, len(response), len(response) // _MOST_SHOWN + 1)
    frequency, response = planned[shown], response[shown]
    drive, size = (
        None if drive is None else drive[shown],
        Axis("Response", unit),
    )
    rising = np.gradient(planned)[shown] > 0
    curves = [
        (name, np.where(way, frequency, np.nan), response)
        for name, way in (("Up", rising), ("Down", ~rising))
    ]
    if fitted := not math.isnan(curve.f0):
        traces = [
            curve.trace(level) for level in ([None] if drive is None else np.unique(drive)[-30:])
        ]
        pieces = [np.concatenate([np.append(trace[n], np.nan) for trace in traces]) for n in (0, 1)]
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
        model, own = curve.at(frequency, response, drive)
        left = response - (model if has_phase else np.abs(model))
        parts = [Points(frequency, left.real, "x"), Points(frequency, left.imag, "y")][
            : 1 + has_phase
        ]
        heights = np.linspace(0, own.max(), 50)
        backbone = Line(curve.f0 + curve.duffing * heights**2, heights, "Backbone", guide=True)
        # Points caught in mid-jump would leave no room for the rest.
        reach = 4 * float(np.quantile(np.abs(left), 0.9)) + 1e-300
        plots.append(Plot("Residuals", parts, axis, Axis("", size.unit, (-reach, reach))))
        plots.append(Plot("Resonance alone", [Points(frequency, own), backbone], axis, size))
    return plots


def decay_plots(
    time: Floats, amplitude: Floats, curve: DecayCurve, segments: dict[str, Floats], unit: str
) -> list[Plot]:
    """Describe a decay's plots. `segments` has the frequency and Q against the amplitude."""
    axes = Axis("Time", "s"), Axis("Amplitude", unit)
    lines = [Line(time, amplitude, "Measured"), Line(curve.time, curve.fitted, "Fit", guide=True)]
    residuals = Line(curve.time, curve.amplitude - curve.fitted)
    plots = [Plot("Decay", lines, *axes), Plot("Residuals", [residuals], *axes)]
    for title, name, axis in (
        ("Backbone", "frequency", Axis("Frequency", "Hz")),
        ("Q against amplitude", "q", Axis("Q")),
    ):
        value, error = segments[name], segments[f"{name}_error"]
        if np.isfinite(error).any():
            points = Points(segments["amplitude"], value, low=value - error, high=value + error)
            plots.append(Plot(title, [points], axes[1], axis))
    return plots
