"""The commands, apart from `run`."""

from pathlib import Path
from typing import Any

import click

from . import bench_commands, recall_commands
from .outcome import Outcome
from .queue_command import queue
from .run_command import run

_FILE = click.Path(path_type=Path)


@click.group(invoke_without_command=True, context_settings={"max_content_width": 100})
@click.option("--bench", type=_FILE, metavar="FILE", help="Open the window on this bench file.")
@click.version_option(package_name="mems-labctl")
@click.pass_context
def labctl(context: click.Context, bench: Path | None) -> None:
    """Bench software for MEMS resonators and accelerometers.

    With no command, this opens the window, by default on the simulated bench.
    """
    if context.invoked_subcommand is None:
        from labctl.gui import open_window

        open_window(bench)
    elif bench is not None:
        # Ignoring it would run on the simulated bench in place of the one asked for.
        raise click.UsageError("put --bench after the experiment: labctl run sweep --bench FILE")


labctl.add_command(run)
labctl.add_command(queue)
labctl.add_command(recall_commands.resume)
labctl.add_command(recall_commands.replay)
labctl.add_command(bench_commands.bench)


@labctl.command()
@click.option("--out", type=_FILE, metavar="FOLDER", default="runs", show_default=True)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), default=1, metavar="N", show_default=True
)
def demo(out: Path, seed: int) -> None:
    """Run short versions of the main experiments on the simulated bench."""
    from .demo import run_demo

    run_demo(out, seed)


@labctl.command("list")
def list_() -> None:
    """List the experiments, and the back ends of each instrument role."""
    from .text import print_catalogue

    print_catalogue()


@labctl.command()
@click.argument("file", type=_FILE, metavar="RUN.h5")
@click.option("--journal", is_flag=True, help="Also print every command and message.")
@click.option(
    "--as",
    "language",
    type=click.Choice(["command", "posix", "powershell", "cmd", "python"]),
    help="Print only what repeats the run. `command` is for this system's usual shell.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, in SI units.")
@click.pass_obj
def show(outcome: Outcome, file: Path, journal: bool, language: Any, as_json: bool) -> None:
    """Print a run's settings, results and streams."""
    from labctl.engine import Recipe
    from labctl.storage import load

    from .text import print_journal, print_run

    run = load(file)
    outcome.status, outcome.file, outcome.results = run.status, str(run.path), run.results
    outcome.simulated, outcome.error = run.simulated, run.error or None
    if language == "python":
        click.echo(Recipe.of(run).python(), nl=False)
    elif language:
        recipe = Recipe.of(run)
        click.echo(recipe.command() if language == "command" else recipe.command(language))
    elif not as_json:
        print_run(run)
        if journal:
            print_journal(run)


@labctl.command()
@click.argument("file", type=_FILE)
@click.option("--part", metavar="NAME", help="The sheet, group or array, where there are several.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Where 1,234 is ambiguous.")
@click.option("--json", is_flag=True, help="Print one JSON object.")
@click.pass_obj
def inspect(outcome: Outcome, file: Path, part: str | None, decimal: Any, json: bool) -> None:
    """Show what labctl reads from a file of measurements."""
    from labctl.readers import read_table

    from .table_text import describe, print_table

    found = describe(read_table(file, part, decimal))
    outcome.status, outcome.file, outcome.results, outcome.extra = (
        "finished",
        str(file),
        found,
        found,
    )
    if not json:
        print_table(file, found)


@labctl.command()
@click.argument("file", type=_FILE, metavar="RUN.h5")
@click.option("--out", type=_FILE, metavar="FILE", help="Default: beside the run, ending in .csv.")
@click.option("--stream", metavar="NAME", help="Default: the experiment's own table.")
def export(file: Path, out: Path | None, stream: str | None) -> None:
    """Write one stream of a run as CSV. No file is overwritten."""
    from labctl.storage import export_csv, load

    run = load(file)
    out = out or file.with_suffix(f".{stream}.csv" if stream in run.streams else ".csv")
    stream = export_csv(run, out, stream)
    origin = " (simulated data)" if run.simulated else ""
    click.echo(f"Wrote {run.streams[stream].rows:,} rows of {stream}{origin} to {out}")
