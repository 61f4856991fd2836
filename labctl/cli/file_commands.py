"""The commands that read files: `labctl runs`, `show`, `export`, `report` and `inspect`."""

from pathlib import Path
from typing import Any

import click

from .shared import PATH, Outcome, json_option, run_argument, runs_json_option, si_json_option

_LONGEST_NOTE = 40


@click.command()
@click.argument("folder", type=PATH, default="runs")
@click.option(
    "--search", default="", metavar="WORDS", help="In name, sample, note, date or status."
)
@click.option("--sample", metavar="NAME")
@click.option("--experiment", metavar="NAME")
@click.option("--since", metavar="DATE", help="Such as 2027-01-31.")
@click.option("--until", metavar="DATE")
@runs_json_option
@click.pass_obj
def runs(outcome: Outcome, /, folder: Path, json: bool, **filters: Any) -> None:
    """List the runs in a folder and below it, oldest first. Default: runs."""
    from labctl.storage import list_runs
    from labctl.storage.folder_index import DAMAGED

    from .shared import print_columns

    def progress(done: int, total: int) -> None:
        if done % 1000 == 0 and total > 200:
            click.echo(f"Indexing: {done:,} of {total:,} files", err=True)

    listed = list_runs(folder, progress=progress, damaged=True, **filters)[::-1]
    found, root = [run for run in listed if run.status != DAMAGED], str(folder.absolute())
    damaged = {run.path: run.note for run in listed if run.status == DAMAGED}
    for path, cause in damaged.items():
        click.secho(f"Warning: in {Path(path).parent}, {cause}", fg="yellow", err=True)
    outcome.status = "finished"
    if json:
        outcome.extra = {"runs": [run._asdict() for run in found], "damaged": list(damaged)}
        return
    rows = [
        (
            run.started[:16].replace("T", " "),
            run.experiment,
            run.sample,
            run.status + " (simulated)" * run.simulated,
            run.path.removeprefix(root).lstrip("/\\"),
            run.note[:_LONGEST_NOTE] + "…" * (len(run.note) > _LONGEST_NOTE),
        )
        for run in found
    ]
    print_columns([("started", "experiment", "sample", "status", "file", "note"), *rows])
    click.secho(f"{len(found):,} run{'s' * (len(found) != 1)} in {root}", bold=True)


@click.command()
@run_argument
@click.option("--out", type=PATH, metavar="FILE", help="Default: beside the run, ending in .html.")
def report(file: Path, out: Path | None) -> None:
    """Write one web page with a run's plots, results, settings and provenance."""
    from labctl.report import write_report

    click.echo(f"Wrote {write_report(file, out or file.with_suffix('.html'))}")


@click.command()
@run_argument
@click.option("--out", type=PATH, metavar="FILE", help="Default: beside the run.")
@click.option("--stream", metavar="NAME", help="Default: the experiment's own table.")
@click.option("--plot", type=int, metavar="N", help="That plot, from 1, as .png, .svg or .csv.")
def export(file: Path, out: Path | None, stream: str | None, plot: int | None) -> None:
    """Write one stream of a run as CSV, or one of its plots. No file is overwritten."""
    from labctl.core.errors import InputError
    from labctl.storage import export_csv, load

    run = load(file)
    origin = " (simulated data)" if run.simulated else ""
    if plot is None:
        out = out or file.with_suffix(f".{stream}.csv" if stream in run.streams else ".csv")
        stream = export_csv(run, out, stream)
        click.echo(f"Wrote {run.streams[stream].rows:,} rows of {stream}{origin} to {out}")
        return
    from labctl.report import export_plot, on_shared_scales

    plots = dict(enumerate(on_shared_scales(run.plots()), 1))
    if stream or plot not in plots:
        titles = ", ".join(f"{number} {each.title}" for number, each in plots.items())
        raise InputError(f"give either a stream, or one of its plots: {titles or 'it has none'}")
    out = export_plot(plots[plot], out or file.with_suffix(f".{plot}.png"), run.simulated)
    click.echo(f"Wrote {plots[plot].title}{origin} to {out}")


@click.command()
@run_argument
@click.option("--journal", is_flag=True, help="Also print every command and message.")
@click.option(
    "--as",
    "language",
    type=click.Choice(["command", "posix", "powershell", "cmd", "python"]),
    help="Print only what repeats the run. `command` is for this system's usual shell.",
)
@si_json_option
@click.pass_obj
def show(outcome: Outcome, file: Path, journal: bool, language: Any, json: bool) -> None:
    """Print a run's settings, results and streams."""
    from labctl.engine import Recipe
    from labctl.storage import load

    from .printing import print_journal, print_run

    run = load(file)
    outcome.status, outcome.file, outcome.results = run.status, str(run.path), run.results
    outcome.simulated, outcome.error = run.simulated, run.error or None
    if language == "python":
        click.echo(Recipe.of(run).python(), nl=False)
    elif language:
        recipe = Recipe.of(run)
        click.echo(recipe.command() if language == "command" else recipe.command(language))
    elif not json:
        print_run(run)
        if journal:
            print_journal(run)


@click.command()
@click.argument("file", type=PATH)
@click.option("--part", metavar="NAME", help="The sheet, group, array or run, among several.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Where 1,234 is ambiguous.")
@json_option
@click.pass_obj
def inspect(outcome: Outcome, file: Path, part: str | None, decimal: Any, json: bool) -> None:
    """Show what labctl reads from a file of measurements."""
    from labctl.readers import read_table

    from .printing import describe_table, print_table

    found = describe_table(read_table(file, part, decimal))
    outcome.status, outcome.file = "finished", str(file)
    outcome.results = outcome.extra = found
    if not json:
        print_table(file, found)
