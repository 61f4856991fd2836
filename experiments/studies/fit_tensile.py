"""The equivalent modulus and the elastic limit of each specimen, as rows for the yield studies."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    Fraction,
    InputError,
    Line,
    Metres,
    Pascals,
    Plot,
    Points,
    Recording,
    Row,
    Run,
    Unit,
)
from labctl.core import entries
from labctl.core.entries import Listed
from labctl.readers import read_table
from labctl.surrogates import TensileFit, fit_tensile

from . import examples
from .curves import Curve, CurveFinder
from .own_tables import Headed, as_table_rows, short
from .study import Output, Study, StudyResult
from .variables import Sheet, counted, listed

_MOST_SPECIMENS, _MOST_DRAWN, _POINTS_DRAWN = 5000, 8, 1000
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xls", ".xlsx", ".ods", ".lvm", ".tdms")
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

    def study(self, recording: Recording) -> Output:
        within = entries.span(self.straight, "fraction", "straight") if self.straight else None
        curves, fits = self._curves(recording), {}
        for name, curve in curves.items():
            recording.check_cancelled()
            fit = fits[name] = fit_tensile(
                curve.strain, curve.stress, self.offset, self.rng(1), within
            )
            self.notes.extend(f"{name}: {remark}." for remark in fit.remarks)
        if all(math.isnan(fit.modulus) for fit in fits.values()):
            raise InputError(f"no modulus was found. {' '.join(self.notes[-5:])}")
        columns = [
            *self._dimensions(list(fits)),
            ("modulus (MPa)", [fit.modulus / 1e6 for fit in fits.values()]),
            ("elastic_limit (%)", [100 * fit.elastic_limit for fit in fits.values()]),
        ]
        self.write_csv(columns)
        yield as_table_rows("samples", columns)
        for name, fit in fits.items():
            yield SpecimenRow(specimen=short(name), **{key: getattr(fit, key) for key in _MEASURES})
        yield Tensile(
            specimens=len(fits),
            **_mean(fits, "modulus"),
            **_mean(fits, "elastic_limit"),
            moduli={name: fit.modulus for name, fit in fits.items()},
            elastic_limits={name: fit.elastic_limit for name, fit in fits.items()},
            figures=_plots(curves, fits),
        )

    def _curves(self, recording: Recording) -> dict[str, Curve]:
        columns = entries.assignments(self.columns, "columns", "ROLE=COLUMN[:UNIT]")
        roles = {role.lower(): place for role, place in columns.items()}
        found, seen = {}, Counter[str]()
        for curve in self._each_curve(CurveFinder(roles, self.length, self.area, self.notes)):
            recording.check_cancelled()
            seen[curve.name] += 1
            found[curve.name + f" #{seen[curve.name]}" * (seen[curve.name] > 1)] = curve
            if len(found) > _MOST_SPECIMENS:
                raise InputError(f"there may be at most {_MOST_SPECIMENS:,} specimens")
        return found

    def _each_curve(self, finder: CurveFinder) -> Iterator[Curve]:
        if not (self.file and self.file.is_dir()):
            yield from finder.curves(self.table(), self.file.stem if self.file else "")
            return
        every = sorted((p for p in self.file.iterdir() if p.name[0] not in ".~"), key=_natural)
        joined = self.dimensions and self.dimensions.resolve()
        files = [p for p in every if p.suffix.lower() in _SUFFIXES and p.resolve() != joined]
        if not files:
            raise InputError(f"{self.file} holds no tables")
        if others := [path.name for path in every if path not in files]:
            self.notes.append(f"Not read as curves: {listed(others)}.")
        for path in files:
            table = read_table(path, self.part, self.decimal)
            try:
                yield from finder.curves(table, path.stem)
            except InputError as error:
                raise InputError(f"{path.name}: {error}", error.fields) from None

    def _dimensions(self, names: list[str]) -> Headed:
        """Joined on the column that holds most of the specimens' names."""
        if not (path := self.dimensions):
            return [("specimen", names)]
        sheet = Sheet(read_table(path, None, self.decimal), self.notes)
        headings, wanted = sheet.headings(), {name.casefold() for name in names}
        keys = [
            [text.casefold() for text in sheet.columns[n].texts()] for n in range(len(headings))
        ]
        key = max(range(len(keys)), key=lambda n: len(wanted & {*keys[n]}))
        if not wanted & {*keys[key]}:
            raise InputError(fields={"dimensions": f"no column has any of {listed(names)}"})
        if twice := [text for text, n in Counter(keys[key]).items() if n > 1 and text in wanted]:
            raise InputError(fields={"dimensions": f"it has {twice[0]} twice"})
        if missing := [name for name in names if name.casefold() not in keys[key]]:
            self.notes.append(f"{path.name} has no row for {listed(missing)}.")
        if spare := sum(text not in wanted for text in keys[key]):
            self.notes.append(f"{counted(spare, 'row')} of {path.name} without a curve: left out.")
        row_of = {text: row for row, text in enumerate(keys[key])}
        rows = [row_of.get(name.casefold(), -1) for name in names]
        columns: list[tuple[str, ArrayLike]] = [(headings[key], names)]
        for each in (sheet.variable(n) for n in range(len(headings)) if n != key):
            values = (
                [*sheet.columns[each.position].texts(), ""]
                if each.levels
                else [*each.values, np.nan]
            )
            columns.append((each.heading, np.array(values)[rows]))
        return columns


def _natural(path: Path) -> list[str]:
    """So that S2 comes before S10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _mean(fits: dict[str, TensileFit], measure: str) -> dict[str, Any]:
    known = [fit for fit in fits.values() if not math.isnan(getattr(fit, measure))]
    values = [getattr(fit, measure) for fit in known]
    if len(known) > 1:
        error = np.std(values, ddof=1) / math.sqrt(len(values))
    else:
        error = getattr(known[0], f"{measure}_error") if known else math.nan
    return {measure: np.mean(values) if known else math.nan, f"{measure}_error": error}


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
