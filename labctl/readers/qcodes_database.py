"""Reads a run from a QCoDeS database, and leaves the database as it is.

QCoDeS itself is not used, because it upgrades a database that it opens.
"""

import io
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError

from .headings import normal_unit
from .table import Column, Table, check_size, choose_part, number_columns

_DEPENDENCIES = """
    SELECT measured.parameter, axis.parameter FROM dependencies
    JOIN layouts AS measured ON measured.layout_id = dependent
    JOIN layouts AS axis ON axis.layout_id = independent
    WHERE measured.run_id = ? ORDER BY dependent, axis_num
"""


def read_qcodes_database(path: Path, part: str | None) -> Table:
    # Even a reader makes a log beside the database, unless it is told that nobody writes.
    is_in_use = any(Path(f"{path.resolve()}-{end}").exists() for end in ("wal", "journal"))
    address = f"{path.as_uri()}?mode=ro&immutable={int(not is_in_use)}"
    # SQLite takes no host, so a Windows share's server must be a part of the path.
    if not address.startswith("file:///"):
        address = address.replace("file:", "file://", 1)
    with closing(sqlite3.connect(address, uri=True)) as database:
        known = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if not {"runs", "layouts", "dependencies"} <= known:
            raise InputError("it is an SQLite database, but not one of QCoDeS")
        runs = {
            f"run {number}": (number, results)
            for number, results in database.execute(
                "SELECT run_id, result_table_name FROM runs ORDER BY run_id DESC"
            ).fetchall()
            if results in known
            and database.execute(f"SELECT 1 FROM {_quoted(results)} LIMIT 1").fetchone()
        }
        if not runs:
            raise InputError("none of its runs has results")
        wanted, _, parameter = (part or "").partition("/")
        wanted = f"run {wanted}" if wanted.isdecimal() else wanted
        run, notes = choose_part(list(runs), wanted or None, next(iter(runs)))
        tables = {f"{run}/{name}": each for name, each in _tables(database, *runs[run]).items()}
    if not tables:
        raise InputError(f"its {run} has no results")
    largest = max(tables, key=lambda name: sum(len(column.values) for column in tables[name]))
    name, more = choose_part(list(tables), f"{run}/{parameter}" if parameter else None, largest)
    parts = [*runs, *(tables if len(tables) > 1 else ())]
    shown = name if len(tables) > 1 else run
    return Table(tables[name], "QCoDeS", notes + more, shown, parts if parts[1:] else [])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _tables(database: sqlite3.Connection, run: int, results: str) -> dict[str, list[Column]]:
    """Return a run's tables. Parameters that were measured at the same setpoints share one."""
    units = dict(database.execute("SELECT parameter, unit FROM layouts WHERE run_id = ?", [run]))
    axes = defaultdict[str, list[str]](list)
    for measured, axis in database.execute(_DEPENDENCIES, [run]):
        axes[measured].append(axis)
    setpoints = {axis for each in axes.values() for axis in each}
    tables: dict[str, list[Column]] = {}
    owners: dict[tuple[object, ...], str] = {}
    for measured in (name for name in units if name not in setpoints):
        names = [*axes[measured], measured]
        rows = database.execute(
            f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(results)} "
            f"WHERE {_quoted(measured)} IS NOT NULL ORDER BY id"
        ).fetchall()
        if not rows:
            continue
        values = _unpacked(rows)
        check_size(len(values[0]), len(units))
        *shared, own = (
            _columns(name, normal_unit(units[name] or ""), each)
            for name, each in zip(names, values, strict=True)
        )
        place = (len(values[0]), *names[:-1], *(each.tobytes() for each in values[:-1]))
        first = [column for columns in shared for column in columns]
        tables.setdefault(owners.setdefault(place, measured), first).extend(own)
    return tables


def _unpacked(rows: list[tuple[Any, ...]]) -> list[NDArray[Any]]:
    """Return the columns. A cell may hold a whole array, beside which a number is repeated."""
    if not any(isinstance(cell, bytes) for cell in rows[0]):
        return [np.array(list(map(_value, cells))) for cells in zip(*rows, strict=True)]
    spread = (np.broadcast_arrays(*map(_value, row)) for row in rows)
    return [np.concatenate(arrays, axis=None) for arrays in zip(*spread, strict=True)]


def _value(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return np.load(io.BytesIO(cell), allow_pickle=False)
    # SQLite has no NaN, so QCoDeS writes it as text.
    return float(cell or "nan") if cell in (None, "nan", "inf", "-inf") else cell


def _columns(name: str, unit: str, values: NDArray[Any]) -> list[Column]:
    if values.dtype.kind in "SU":
        return [Column(name, unit, values.astype(str))]
    return number_columns(name, unit, values)
