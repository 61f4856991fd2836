"""What `labctl inspect` says of a table."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from labctl.readers import Column, Table

from .columns import print_columns


def describe(table: Table) -> dict[str, Any]:
    columns = list(map(_describe, table.columns))
    about = {"format": table.format, "part": table.part, "parts": table.parts}
    return about | {"rows": table.rows, "columns": columns, "notes": table.notes}


def _describe(column: Column) -> dict[str, Any]:
    numbers = column.values[np.isfinite(column.values)] if column.is_numeric else np.empty(0)
    low, high = (float(numbers.min()), float(numbers.max())) if len(numbers) else (None, None)
    filled = len(numbers) if column.is_numeric else int((column.values != "").sum())
    about = {"name": column.name, "unit": column.unit, "min": low, "max": high}
    return about | {"kind": "number" if column.is_numeric else "text", "filled": filled}


def print_table(file: Path, found: dict[str, Any]) -> None:
    part = f", {found['part']}" if found["parts"] else ""
    click.secho(f"{file.name}: {found['format']}{part}, {found['rows']:,} rows", bold=True)
    rows = [("", "name", "unit", "min", "max", "")]
    for n, column in enumerate(found["columns"], 1):
        span = ["" if column[end] is None else f"{column[end]:.9g}" for end in ("min", "max")]
        empty = found["rows"] - column["filled"]
        remark = "text" if column["kind"] == "text" else f"{empty:,} empty" if empty else ""
        rows.append((str(n), column["name"], column["unit"], span[0], span[1], remark))
    print_columns(rows)
    for note in found["notes"]:
        click.secho(note, fg="yellow")
