"""What all the studies share: a table or an example, their warnings, and a CSV to take away."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, InstanceOf

from labctl import Advanced, Experiment, InputError, Plot, Recording, Result, Row, Rows, Run, load
from labctl.core.entries import Listed
from labctl.core.recorded import SIMULATED_CELL, SIMULATED_HEADING, Schema
from labctl.core.threads import one_thread
from labctl.engine.run.tables import TableRows
from labctl.readers import Table, read_table
from labctl.storage.layout import SCAN

from .examples import Example
from .own_tables import Headed, write_csv
from .variables import Sheet

_RUN = "labctl run"
_CONCLUSIONS = ("optimize-design", "select-variables", "process-window", "qualify")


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
    """Those that take their columns from the user's. They come first."""

    file: Path | None = None
    """A table or a labctl run. Default: a synthetic example."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or run's table, in a file that has several."""
    decimal: Annotated[Literal["point", "comma"] | None, Advanced] = None
    """For a text in which 1,234 could mean either."""
    csv: Path | None = None
    """A new CSV file for the study's main table, with your own headings."""

    def study(self, recording: Recording) -> Output:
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
            for item in self.study(recording):
                yield self._labelled(item) if isinstance(item, StudyResult) else item

    @cached_property
    def notes(self) -> list[str]:
        """They become the result's warnings."""
        return []

    def table(self) -> Table:
        if self.file is None:
            return self.example.table(self.rng(0))
        table = read_table(self.file, self.part, self.decimal)
        if table.format == _RUN and str(load(self.file).results.get("data")).startswith(
            "synthetic"
        ):
            self.notes.append("The data in this file is synthetic.")
        return table

    def or_example(self, field: str) -> str:
        """A parameter's text, or the example's where that is run without it."""
        own: str = getattr(self, field)
        return own or (self.example.settings.get(field, "") if self.file is None else "")

    def write_csv(self, columns: Headed) -> None:
        if self.csv:
            mark = [(SIMULATED_HEADING, [SIMULATED_CELL] * np.size(columns[0][1]))]
            write_csv(self.csv, [*columns, *mark * self.studies_simulated_data()])

    def _check_csv(self) -> None:
        """Before the work, and not after it."""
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
            update["warnings"].insert(
                0, "This is a synthetic example. Give a file to study your own."
            )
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
    def sheet(self) -> Sheet:
        table = self.table()
        return Sheet(table, self.notes, self.categories, self._outcomes(table))

    def _outcomes(self, table: Table) -> list[str]:
        """The columns of a run that were found, not set: a scan's results, or a lot's verdicts."""
        if not self.file or table.format != _RUN:
            return []
        if table.part == SCAN:
            scanned = load(self.file).parameters["scan"]
            return [column.name for column in table.columns if column.name not in scanned]
        return ["decision", "verdict", "reason"]
