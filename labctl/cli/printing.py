"""Prints runs, tables of measurements and instruments for people to read."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

from labctl.bench import BenchFile, backends
from labctl.bench.instruments.health_check import InstrumentReport
from labctl.core.errors import LabctlError
from labctl.core.events import Event, Instruction, Notice
from labctl.core.results import readable
from labctl.engine import experiment_names, find_experiment
from labctl.readers import Column, Table
from labctl.storage import Run
from labctl.storage.run_summary import (
    instrument_texts,
    parameter_texts,
    provenance_texts,
    stream_texts,
)

from .shared import print_columns


def print_outcome(run: Run) -> None:
    origin = " (simulated data)" if run.simulated else ""
    results = readable(run.results, run.result_units)
    print_section(f"{run.experiment} {run.status}{origin}", {**results, "file": str(run.path)})


def print_run(run: Run) -> None:
    print_section(run.experiment, provenance_texts(run))
    print_section("Parameters", parameter_texts(run))
    print_section("Results", readable(run.results, run.result_units))
    print_section("Instruments", instrument_texts(run))
    print_section("Streams", stream_texts(run))


def print_journal(run: Run) -> None:
    click.secho("Journal", bold=True)
    for entry in run.journal():
        time, _, kind = entry.pop("time"), entry.pop("wall"), entry.pop("kind")
        details = entry.get("text") or ", ".join(f"{key} {value}" for key, value in entry.items())
        click.echo(f"{time:12.4f} s  {kind:10} {details}")


def print_catalogue() -> None:
    summaries = {}
    for name in experiment_names():
        try:
            summaries[name] = find_experiment(name).summary()
        except LabctlError as error:
            summaries[name] = str(error)
    print_section("Experiments", summaries)
    print_section("Back ends", {role: ", ".join(names) for role, names in backends().items()})


def print_event(event: Event) -> None:
    """Print the warnings and instructions that come outside a run."""
    match event:
        case Notice(text, warning=True):
            click.secho(f"Warning: {text}", fg="yellow", err=True)
        case Instruction(text):
            click.secho(f"By hand, now: {text}", fg="yellow", err=True)


def print_survey(file: BenchFile, findings: Mapping[str, InstrumentReport]) -> None:
    lines: dict[str, str] = {}
    for role, found in findings.items():
        settings = ", ".join(f"{name} {value}" for name, value in found.settings.items())
        parts = [
            found.identity,
            found.reading and f"reads {found.reading}",
            found.live_output and click.style(f"OUTPUT ON: {found.live_output}", fg="yellow"),
            settings and click.style(textwrap.fill(settings, 72), dim=True),
            *(click.style(f"PROBLEM: {text}", fg="red") for text in found.problems),
        ]
        lines[role] = "\n".join(filter(None, parts))
    print_section(file.name + (" (simulated: no real instrument)" if file.simulated else ""), lines)


def print_section(title: str, lines: Mapping[str, str]) -> None:
    if lines:
        click.secho(title, bold=True)
        width = max(map(len, lines))
        for name, text in lines.items():
            click.echo(f"  {name:{width}}  " + text.replace("\n", "\n" + " " * (width + 4)))


def describe_table(table: Table) -> dict[str, Any]:
    columns = list(map(_describe_column, table.columns))
    about = {"format": table.format, "part": table.part, "parts": table.parts}
    return about | {"rows": table.rows, "columns": columns, "notes": table.notes}


def _describe_column(column: Column) -> dict[str, Any]:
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
