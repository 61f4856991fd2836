"""Prints runs and lists for people to read."""

import textwrap
from collections.abc import Mapping

import click

from labctl.bench import BenchFile, backends
from labctl.bench.instruments.survey import InstrumentReport
from labctl.core.errors import LabctlError
from labctl.core.events import Event, Instruction, Notice
from labctl.core.results import readable
from labctl.engine import experiment_names, find_experiment
from labctl.storage import Run
from labctl.storage.run_summary import about, parameter_texts, stream_texts


def print_outcome(run: Run) -> None:
    origin = " (simulated data)" if run.simulated else ""
    results = readable(run.results, run.result_units)
    print_section(f"{run.experiment} {run.status}{origin}", {**results, "file": str(run.path)})


def print_run(run: Run) -> None:
    print_section(run.experiment, about(run))
    print_section("Parameters", parameter_texts(run))
    print_section("Results", readable(run.results, run.result_units))
    print_section(
        "Instruments", {role: found["identity"] for role, found in run.instruments.items()}
    )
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
    """Warnings and instructions, outside a run."""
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
