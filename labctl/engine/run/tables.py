"""Turns an experiment's Row classes into streams."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np

from labctl.core.arrays import Columns
from labctl.core.errors import InputError
from labctl.core.events import Block
from labctl.core.recorded import STREAMS, TEXT_BYTES, Column, Schema
from labctl.core.results import Row, Rows
from labctl.storage.layout import LOGS
from labctl.storage.reader import Stream

_DTYPES = {float: "f8", int: "i8", bool: "i1", str: f"S{TEXT_BYTES}"}


@dataclass(frozen=True)
class TableRows:
    table: str
    schema: Schema
    columns: Columns

    @property
    def count(self) -> int:
        return len(next(iter(self.columns.values())))


@dataclass(frozen=True)
class Declare:
    """Gives its columns to a table that began without any."""

    table: str
    schema: Schema


def schemas_of(kinds: Iterable[type[Row]]) -> dict[str, Schema]:
    schemas: dict[str, Schema] = {}
    for kind in kinds:
        name = getattr(kind, "table", "")
        if not name.isidentifier() or name in (*STREAMS, *schemas, *LOGS):
            raise InputError(f"{kind.__name__} needs a `table` name of its own")
        schemas[name] = _schema(kind)
    return schemas


def as_table_rows(item: Row | Rows | TableRows) -> TableRows:
    if isinstance(item, TableRows):
        return item
    kind, columns = item if isinstance(item, Rows) else type(item).many(**dict(item))
    return TableRows(getattr(kind, "table", kind.__name__), _schema(kind), columns)


@cache
def _schema(kind: type[Row]) -> Schema:
    if not kind.specs() or any(spec.kind not in _DTYPES for spec in kind.specs()):
        raise InputError(f"the fields of {kind.__name__} must be numbers, flags or text")
    return {spec.name: Column(_DTYPES[spec.kind], spec.unit) for spec in kind.specs()}


class Tables:
    def __init__(self, schemas: dict[str, Schema], stored: Mapping[str, Stream] | None) -> None:
        """`stored` holds the tables of a resumed run, whose analysis gives their rows once more."""
        self.schemas, self._stored = schemas, stored or {}
        self._logged = {name: stream.rows for name, stream in self._stored.items()}
        if stored is not None and (changed := schemas.keys() ^ stored.keys()):
            raise InputError(f"the table {min(changed)} was added or removed since the run began")
        for name, schema in schemas.items():
            self._check_unchanged(name, schema)

    def _check_unchanged(self, table: str, schema: Schema) -> None:
        """A table whose columns follow from the results has none until its first rows."""
        then = self._stored[table].units if table in self._stored else {}
        now = {name: column.unit for name, column in schema.items()}
        if then and now and (changed := then.items() ^ now.items()):
            raise InputError(
                f"the column {min(changed)[0]} of the table {table} has changed since the run began"
            )

    def messages(self, lines: TableRows) -> Iterator[Declare | Block]:
        """Yield the messages that add these rows to the file."""
        if (table := lines.table) not in self.schemas:
            raise InputError(f"add the Row of {table} to the experiment's `tables`")
        if not self.schemas[table]:
            self._check_unchanged(table, lines.schema)
            self.schemas = self.schemas | {table: lines.schema}
            yield Declare(table, lines.schema)
        if lines.columns.keys() != self.schemas[table].keys():
            raise InputError(f"the columns of {table} must stay the same throughout a run")
        known = min(lines.count, self._logged.get(table, 0))
        self._logged[table] = self._logged.get(table, 0) - known
        columns = {}
        for name, column in self.schemas[table].items():
            values = lines.columns[name][known:]
            if column.dtype[0] == "S":
                values = np.char.encode(values.astype(str))
                if values.itemsize > (most := int(column.dtype[1:])):
                    raise InputError(f"{table}.{name} holds at most {most} bytes of text")
            columns[name] = values.astype(column.dtype)
        if known < lines.count:
            yield Block(table, columns)


_LONGEST_WAIT = 0.05
_MOST_ROWS = 500


class RowBatches:
    def __init__(self, write: Callable[[Rows], None]) -> None:
        self._write = write
        self._rows: list[Row] = []
        self._lock = threading.Lock()
        self._is_timed = False

    def add(self, row: Row) -> None:
        self._rows.append(row)
        if len(self._rows) >= _MOST_ROWS:
            self.flush()
        elif not self._is_timed:
            self._is_timed = True
            timer = threading.Timer(_LONGEST_WAIT, self._when_due)
            timer.daemon = True
            timer.start()

    def flush(self) -> None:
        with self._lock:
            for kind, group in groupby(self._rows[:], type):
                rows = list(map(vars, group))
                columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
                self._write(Rows(kind, columns))
                del self._rows[: len(rows)]

    def _when_due(self) -> None:
        self._is_timed = False
        # The rows stay, so that the analysis's own thread meets the same error.
        with suppress(Exception):
            self.flush()
