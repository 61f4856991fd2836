"""What all the studies share: a table or an example, warnings, and tables to take away."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, InstanceOf

from labctl import Advanced, Experiment, InputError, Plot, Recording, Result, Row, Rows, Run, load
from labctl.core import entries
from labctl.core.arrays import Floats
from labctl.core.entries import Listed
from labctl.core.file_marks import simulated_columns
from labctl.core.recorded import TEXT_BYTES, Column, Schema
from labctl.core.threads import one_thread
from labctl.core.units import Unit
from labctl.engine.run.tables import TableRows
from labctl.readers import Table, read_table
from labctl.storage.atomic_files import new_text_file
from labctl.storage.csv_export import cells
from labctl.storage.layout import SCAN
from labctl.studies.examples import Example
from labctl.surrogates.models import Callbacks
from labctl.surrogates.variables import Variable, VariableTable

_RUN = "labctl run"
_CONCLUSIONS = ("optimize-design", "select-variables", "process-window", "qualify")
Fractions = Annotated[dict[str, float], Unit("fraction")]
Headed = Sequence[tuple[str, ArrayLike]]


class StudyResult(Result):
    data: str = ""
    """The file, or the synthetic example."""
    warnings: list[str] = Field(default_factory=list)
    figures: tuple[InstanceOf[Plot], ...] = ()

    def plots(self) -> Sequence[Plot]:
        return self.figures


Output = Iterator[StudyResult | Row | Rows | TableRows]


class Study(Experiment):
    example: ClassVar[Example]
    own_tables: ClassVar[tuple[str, ...]] = ()
    """These tables take their columns from the user's table. They come first in the run."""

    file: Path | None = None
    """A table or a labctl run. Default: a synthetic example."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or run's table, in a file that has several."""
    decimal: Annotated[Literal["point", "comma"] | None, Advanced] = None
    """The decimal mark, for a text in which 1,234 could mean two things."""
    csv: Path | None = None
    """A new CSV file for the study's main table, with your own headings."""

    def study(self, callbacks: Callbacks) -> Output:
        raise NotImplementedError

    def needs_torch(self) -> bool:
        return False

    def is_synthetic(self) -> bool:
        return self.file is None

    def studies_simulated_data(self) -> bool:
        return self.is_synthetic() or super().studies_simulated_data()

    def schemas(self) -> dict[str, Schema]:
        return {name: {} for name in self.own_tables} | super().schemas()

    def analyse(self, recording: Recording) -> Output:
        self._check_csv()
        with one_thread(self.needs_torch()):
            for item in self.study(
                Callbacks(recording.say, check_cancelled=recording.check_cancelled)
            ):
                yield self._labelled(item) if isinstance(item, StudyResult) else item

    @cached_property
    def notes(self) -> list[str]:
        """The notes become the result's warnings."""
        return ["This is a synthetic example. Give a file to study your own."] * self.is_synthetic()

    def table(self) -> Table:
        if self.file is None:
            return self.example.table(self.rng(0))
        table = read_table(self.file, self.part, self.decimal)
        data = load(self.file).results.get("data") if table.format == _RUN else ""
        if str(data).startswith("synthetic"):
            self.notes.append("The data in this file is synthetic.")
        return table

    def or_example(self, field: str) -> str:
        """Give a parameter's text, or the example's text if the example runs without one."""
        own: str = getattr(self, field)
        return own or (self.example.settings.get(field, "") if self.file is None else "")

    def write_csv(self, columns: Headed) -> None:
        if self.csv:
            mark = simulated_columns(self.studies_simulated_data(), np.size(columns[0][1]))
            write_csv(self.csv, [*columns, *mark])

    def _check_csv(self) -> None:
        """A bad name is refused before the work, and not after it."""
        if self.csv and self.csv.suffix.lower() not in (".csv", ".txt"):
            raise InputError(fields={"csv": f"{self.csv.name} should end in .csv"})
        if self.csv and self.csv.exists():
            raise InputError(fields={"csv": f"{self.csv} already exists, and is never overwritten"})
        if self.csv and not self.csv.parent.is_dir():
            raise InputError(fields={"csv": f"the folder {self.csv.parent} does not exist"})

    def _labelled(self, result: StudyResult) -> StudyResult:
        update: dict[str, Any] = {"warnings": list(dict.fromkeys(self.notes))}
        if self.is_synthetic():
            update["data"] = f"synthetic: {self.example.about}"
            update["figures"] = tuple(
                replace(plot, title=f"{plot.title} (synthetic)") for plot in result.figures
            )
        else:
            update["data"] = self.file.name if self.file else "no file"
        return result.model_copy(update=update)


class TableStudy(Study):
    reads_runs_of = ("scan of ", "accelerometer-test", "extract", "fit-tensile")

    categories: Annotated[Listed, Advanced] = ""
    """Columns whose numbers are only labels, such as a wafer's or a bin's."""

    @classmethod
    def takes_from(cls, run: Run, offered: dict[str, Any]) -> dict[str, Any]:
        """A study's conclusions are no samples."""
        return {} if run.experiment in _CONCLUSIONS else offered

    @cached_property
    def variables(self) -> VariableTable:
        table = self.table()
        return VariableTable(
            table, self.notes, entries.names(self.categories), self._outcomes(table)
        )

    def _outcomes(self, table: Table) -> list[str]:
        """Name a run's columns that were not set: a scan's results, or a lot's verdicts."""
        if not self.file or table.format != _RUN:
            return []
        if table.part == SCAN:
            scanned = load(self.file).parameters["scan"]
            return [column.name for column in table.columns if column.name not in scanned]
        return ["decision", "verdict", "reason"]


def columns_of(variables: Iterable[Variable], values: Floats) -> list[tuple[str, ArrayLike]]:
    """`values` has a column for each variable."""
    columns: list[tuple[str, ArrayLike]] = []
    for each, own in zip(variables, values.T, strict=True):
        if each.levels:
            own = np.array([*each.levels, ""])[np.nan_to_num(own, nan=-1).astype(int)]
        columns.append((each.heading, own))
    return columns


def as_table_rows(table: str, columns: Headed) -> TableRows:
    """`labctl export` puts the names and units together again."""
    schema, values = {}, {}
    for heading, column in columns:
        name, bracket, unit = heading.removesuffix(")").rpartition(" (")
        name, unit = (name, unit) if bracket and heading.endswith(")") else (heading, "")
        # HDF5 takes these for a path.
        name = name.replace("/", "_").replace("\0", "") if name.strip(".") else "_"
        while name in schema:
            name += "_"
        values[name] = own = np.asarray(column)
        schema[name] = Column(f"S{own.itemsize}" if own.dtype.kind == "U" else "f8", unit)
    return TableRows(table, schema, values)


def write_csv(path: Path, columns: Headed) -> None:
    lines = [
        cells(np.array([heading for heading, _ in columns], str)),
        *zip(*(_texts(np.asarray(column)) for _, column in columns), strict=True),
    ]
    with new_text_file(path) as file:
        # Excel needs the mark to read µ, and some FEM programs stumble over it.
        file.write("" if all("".join(line).isascii() for line in lines) else "\ufeff")
        csv.writer(file).writerows(lines)


def short(text: str) -> str:
    """Cut a text to fit a Row's cell. The results and the CSV have the whole text."""
    whole = text.encode()
    if len(whole) <= TEXT_BYTES:
        return text
    return whole[: TEXT_BYTES - 3].decode(errors="ignore") + "…"


def _texts(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "U":
        return cells(values)
    return ["" if np.isnan(value) else f"{value:.10g}" for value in values.astype(float)]
