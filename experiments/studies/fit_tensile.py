"""The equivalent modulus and the elastic limit of each specimen, as rows for the yield studies."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, InputError, Line, Plot, Points, Row, Run
from labctl.core import entries
from labctl.core.entries import Listed
from labctl.core.units import Fraction, Metres, Pascals, Unit
from labctl.fitting.tensile import TensileFit, fit_tensile, mean_and_error
from labctl.studies import examples
from labctl.studies.tensile_tables import Curve, CurveFinder, by_unique_name, join_dimensions
from labctl.surrogates.models import Callbacks

from .study import Headed, Output, Study, StudyResult, as_table_rows, short

_MOST_DRAWN, _POINTS_DRAWN = 8, 1000
_MEASURES = ("modulus", "modulus_error", "elastic_limit", "elastic_limit_error", "strength")


class SpecimenRow(Row):
    table: ClassVar[str] = "specimens"
    specimen: str
    modulus: Pascals
    modulus_error: Pascals
    elastic_limit: Fraction
    elastic_limit_error: Fraction
    strength: Pascals


class Tensile(StudyResult):
    specimens: int
    modulus: Pascals
    """The mean of the specimens. With several, the error is that of their mean."""
    modulus_error: Pascals
    elastic_limit: Fraction
    elastic_limit_error: Fraction
    moduli: Annotated[dict[str, float], Unit("Pa")]
    elastic_limits: Annotated[dict[str, float], Unit("fraction")]


class FitTensile(Study):
    """Find the modulus and the elastic limit in stress-strain curves.

    It gives a row for each specimen, ready for process-window and qualify.
    """

    reads_runs_of = ()

    example = examples.TENSILE
    own_tables = ("samples",)
    tables = (SpecimenRow,)

    file: Path | None = None
    """A table of curves, or a folder with a file for each. Default: a synthetic example."""
    columns: Listed = ""
    """Which column is what, where the file does not say, as in strain=1:%,stress=2:MPa."""
    length: Metres | None = Field(None, ge=1e-9, le=100)
    """The gauge length, for a file of extensions."""
    area: Annotated[float, Unit("m^2")] | None = Field(None, ge=1e-20, le=10)
    """The cross-section, as in 0.5 mm^2, for a file of forces."""
    offset: Fraction = Field(0.002, ge=1e-6, le=0.5)
    """The strain by which the curve has left its line at the elastic limit."""
    straight: Annotated[str, Advanced] = ""
    """The strains over which to fit the modulus, as in 2%..15%. Default: found in each curve."""
    dimensions: Path | None = None
    """A table with a row for each specimen, to join to the results."""

    @classmethod
    def takes_from(cls, run: Run, offered: dict[str, Any]) -> dict[str, Any]:
        """No run holds a tensile test."""
        return {}

    def study(self, callbacks: Callbacks) -> Output:
        within = entries.span(self.straight, "fraction", "straight") if self.straight else None
        curves, fits = self._curves(callbacks), {}
        for name, curve in curves.items():
            callbacks.check_cancelled()
            fit = fits[name] = fit_tensile(
                curve.strain, curve.stress, self.offset, self.rng(1), within
            )
            self.notes.extend(f"{name}: {remark}." for remark in fit.remarks)
        if all(math.isnan(fit.modulus) for fit in fits.values()):
            raise InputError(f"no modulus was found. {' '.join(self.notes[-5:])}")
        named: Headed = [("specimen", list(fits))]
        if self.dimensions:
            named = join_dimensions(list(fits), self.dimensions, self.decimal, self.notes)
        columns = [
            *named,
            ("modulus (MPa)", [fit.modulus / 1e6 for fit in fits.values()]),
            ("elastic_limit (%)", [100 * fit.elastic_limit for fit in fits.values()]),
        ]
        self.write_csv(columns)
        yield as_table_rows("samples", columns)
        for name, fit in fits.items():
            yield SpecimenRow(specimen=short(name), **{key: getattr(fit, key) for key in _MEASURES})
        means: dict[str, Any] = {}
        for name in ("modulus", "elastic_limit"):
            means[name], means[f"{name}_error"] = mean_and_error(fits.values(), name)
        yield Tensile(
            specimens=len(fits),
            **means,
            moduli={name: fit.modulus for name, fit in fits.items()},
            elastic_limits={name: fit.elastic_limit for name, fit in fits.items()},
            figures=_plots(curves, fits),
        )

    def _curves(self, callbacks: Callbacks) -> dict[str, Curve]:
        columns = entries.assignments(self.columns, "columns", "ROLE=COLUMN[:UNIT]")
        roles = {role.lower(): place for role, place in columns.items()}
        finder = CurveFinder(roles, self.length, self.area, self.notes)
        if self.file and self.file.is_dir():
            curves = finder.in_folder(self.file, self.part, self.decimal, self.dimensions)
        else:
            curves = finder.in_table(self.table(), self.file.stem if self.file else "")
        return by_unique_name(curves, callbacks)


def _plots(curves: dict[str, Curve], fits: dict[str, TensileFit]) -> tuple[Plot, ...]:
    lines, guides = [], []
    for name in list(curves)[:_MOST_DRAWN]:
        curve, fit = curves[name], fits[name]
        some = slice(None, None, 1 + len(curve.strain) // _POINTS_DRAWN)
        lines.append(Line(100 * curve.strain[some], curve.stress[some], name))
        end = fit.strength / fit.modulus if math.isnan(fit.elastic_limit) else fit.elastic_limit
        guides += [(fit.slack, 0), (fit.slack + end, fit.modulus * end), (math.nan, math.nan)]
    strain, stress = np.array(guides).T
    moduli, limits, errors = np.array(
        [(fit.modulus, fit.elastic_limit, fit.elastic_limit_error) for fit in fits.values()]
    ).T
    ends = 100 * (limits - errors), 100 * (limits + errors)
    return (
        Plot(
            "Curves",
            [*lines, Line(100 * strain, stress, "to the elastic limit", guide=True)],
            Axis("Strain", "%"),
            Axis("Stress", "Pa"),
        ),
        Plot(
            "Specimens",
            [Points(moduli, 100 * limits, "", *ends)],
            Axis("Modulus", "Pa"),
            Axis("Elastic limit", "%"),
        ),
    )
