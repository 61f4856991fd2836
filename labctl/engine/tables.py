"""Turns an experiment's Row classes into streams."""

from collections.abc import Iterable

import numpy as np

from labctl.core.errors import InputError
from labctl.core.events import Block
from labctl.core.recorded import STREAMS, TEXT_BYTES, Column, Schema
from labctl.core.results import Row, Rows

_DTYPES = {float: "f8", int: "i8", bool: "i1", str: f"S{TEXT_BYTES}"}


class Tables:
    def __init__(self, kinds: Iterable[type[Row]], logged: dict[str, int]) -> None:
        """`logged` is how many rows of each table the file has already."""
        self._logged = logged
        self.schemas: dict[str, Schema] = {}
        for kind in kinds:
            name = getattr(kind, "table", "")
            if not name.isidentifier() or name in (*STREAMS, *self.schemas, "journal"):
                raise InputError(f"{kind.__name__} needs a `table` name of its own")
            if not kind.specs() or any(spec.kind not in _DTYPES for spec in kind.specs()):
                raise InputError(f"the fields of {kind.__name__} must be numbers, flags or text")
            self.schemas[name] = {s.name: Column(_DTYPES[s.kind], s.unit) for s in kind.specs()}

    def block(self, item: Row | Rows) -> Block | None:
        kind, given = item if isinstance(item, Rows) else type(item).many(**dict(item))
        if (schema := self.schemas.get(table := getattr(kind, "table", ""))) is None:
            raise InputError(f"add {kind.__name__} to the experiment's `tables`")
        count = len(next(iter(given.values())))
        known = min(count, self._logged.get(table, 0))
        self._logged[table] = self._logged.get(table, 0) - known
        columns = {}
        for name, column in schema.items():
            values = given[name][known:]
            if column.dtype[0] == "S":
                values = np.char.encode(values.astype(str))
                if values.itemsize > TEXT_BYTES:
                    raise InputError(f"{table}.{name} holds at most {TEXT_BYTES} bytes of text")
            columns[name] = values.astype(column.dtype)
        return Block(table, columns) if known < count else None
