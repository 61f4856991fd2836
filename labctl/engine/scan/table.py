"""The tables of a scan: a row for each point, and its experiment's own tables."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Columns
from labctl.core.errors import InputError
from labctl.core.recorded import Column, Schema
from labctl.core.results import Result
from labctl.core.units import format_quantity
from labctl.engine.run.tables import TableRows
from labctl.storage import Run
from labctl.storage.layout import SCAN

from .axes_and_ranges import Point, Scanned

_UNITS = "scan_units"
_POINT = "scan_point"
_UNITS_SCHEMA = {"first_unit": Column("i8"), "units": Column("i8")}
_MOST_RESULTS = 200
_MOST_WARNINGS = 20


def scan_schemas(own: dict[str, Schema]) -> dict[str, Schema]:
    """The columns of `scan` are not known until a point has given its result."""
    if taken := own.keys() & {SCAN, _UNITS}:
        raise InputError(f"rename the table {taken.pop()}: every scan has such a table")
    marked = {name: schema and {_POINT: Column("i8")} | schema for name, schema in own.items()}
    return {SCAN: {}, _UNITS: _UNITS_SCHEMA} | marked


def tagged(lines: TableRows, point: int, first_unit: int) -> TableRows:
    """An experiment's own rows, with their point, and their units as the file counts them."""
    columns = lines.columns | {_POINT: np.full(lines.count, point)}
    if "unit" in columns and columns["unit"].dtype.kind == "i":
        columns["unit"] = columns["unit"] + first_unit
    return TableRows(lines.table, {_POINT: Column("i8")} | lines.schema, columns)


class ScanTable:
    def __init__(self, axes: Sequence[Scanned], points: Sequence[Point]) -> None:
        self.axes, self.total = axes, len(points)
        self.scanned: Columns = {
            axis.name: np.array([point[axis.name] for point in points]) for axis in axes
        }
        self.results: Columns = {}
        self.units: dict[str, str] = {}
        self.counts: set[str] = set()
        """The results that are whole numbers or flags."""
        self.warnings: list[str] = []
        self.done = self.failed = self._written = 0

    @cached_property
    def layers(self) -> dict[str, list[int]]:
        """The points that share all but their first two values, by a text for the others."""
        layers: dict[str, list[int]] = {}
        for number in range(self.total):
            layers.setdefault(self.describe(number, skip=2), []).append(number)
        return layers

    def describe(self, number: int, skip: int = 0) -> str:
        values = ((axis, self.scanned[axis.name][number].item()) for axis in self.axes[skip:])
        return ", ".join(
            f"{axis.name} {format_quantity(v, axis.spec.unit) if isinstance(v, float) else v}"
            for axis, v in values
        )

    def add(
        self, result: Result | None, problem: str, first: int, units: int
    ) -> Iterator[TableRows]:
        """Rows wait for the first result, which names the columns."""
        numbers = self._numbers(result) if result else {}
        if not self.results:
            for name, (_, unit) in list(numbers.items())[:_MOST_RESULTS]:
                self.results[name], self.units[name] = np.full(self.total, np.nan), unit
        for name in numbers.keys() & self.results.keys():
            self.results[name][self.done] = numbers[name][0]
        remarks = [problem] if problem else getattr(result, "warnings", None) or []
        for text in remarks if isinstance(remarks, list) else [remarks]:
            if len(self.warnings) < _MOST_WARNINGS:
                self.warnings.append(f"At {self.describe(self.done)}: {text}")
        self.failed += all(math.isnan(value) for value, _ in numbers.values())
        self.done += 1
        if self.results or self.done == self.total:
            yield self._lines(slice(self._written, self.done))
            self._written = self.done
        yield TableRows(
            _UNITS, _UNITS_SCHEMA, {"first_unit": np.array([first]), "units": np.array([units])}
        )

    def restore(self, run: Run) -> Iterator[TableRows]:
        """Take up the points that `run` has whole, and give their rows once more."""
        self.done = self._written = done = min(run.streams[name].rows for name in (SCAN, _UNITS))
        if not done:
            return
        for name, values in run.read(SCAN).items():
            if name not in self.scanned:
                self.results[name] = np.append(values[:done], np.full(self.total - done, np.nan))
                self.units[name] = run.streams[SCAN].units[name]
        numbers = np.reshape(list(self.results.values()), (-1, self.total))[:, :done]
        self.failed = int(np.isnan(numbers).all(axis=0).sum())
        self.warnings = [text for text in run.results.get("warnings", []) if text.startswith("At ")]
        yield self._lines(slice(done))
        for name in set(run.tables) - {SCAN}:
            columns = run.read(name)
            kept = slice(done) if name == _UNITS else columns[_POINT] < done
            yield TableRows(name, {}, {key: values[kept] for key, values in columns.items()})

    def _numbers(self, result: Result) -> dict[str, tuple[float, str]]:
        """A dict of numbers gives a column for each key."""
        values, found = result.values(), {}
        for spec in result.specs():
            value = values.get(spec.name)
            if spec.kind in (float, int, bool):
                name = f"{spec.name}_result" if spec.name in self.scanned else spec.name
                found[name] = math.nan if value is None else float(value), spec.unit
                self.counts.update([] if spec.kind is float else [name])
            for key, item in value.items() if isinstance(value, dict) else ():
                if isinstance(item, float | int | None):
                    name = f"{spec.name}_{key}".replace("/", "_")
                    found[name] = math.nan if item is None else float(item), spec.unit
        return found

    def _lines(self, rows: slice) -> TableRows:
        schema = {a.name: Column(_dtype(self.scanned[a.name]), a.spec.unit) for a in self.axes}
        schema |= {name: Column("f8", unit) for name, unit in self.units.items()}
        columns = {name: values[rows] for name, values in (self.scanned | self.results).items()}
        return TableRows(SCAN, schema, columns)


def _dtype(values: NDArray[Any]) -> str:
    """UTF-8 takes at most the four bytes a character that NumPy does."""
    return {"f": "f8", "i": "i8", "b": "i1"}.get(values.dtype.kind, f"S{values.itemsize}")
