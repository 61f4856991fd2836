"""The `labctl` command, and its small subcommands."""

from pathlib import Path
from typing import Any

import click

from . import bench_commands, recall_commands, run_file_commands
from .outcome import Outcome
from .parameters import PATH, json_option
from .queue_command import queue
from .run_command import run


@click.group(invoke_without_command=True, context_settings={"max_content_width": 100})
@click.option("--bench", type=PATH, metavar="FILE", help="Open the window on this bench file.")
@click.version_option(package_name="mems-labctl")
@click.pass_context
def labctl(context: click.Context, bench: Path | None) -> None:
    """Bench software for MEMS resonators and accelerometers.

    With no command, this opens the window, on the bench used last, or else the simulated one.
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
labctl.add_command(run_file_commands.runs)
labctl.add_command(run_file_commands.show)
labctl.add_command(run_file_commands.export)
labctl.add_command(run_file_commands.report)
labctl.add_command(bench_commands.bench)


@labctl.command()
@click.option("--out", type=PATH, metavar="FOLDER", default="runs", show_default=True)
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
@click.argument("file", type=PATH)
@click.option("--part", metavar="NAME", help="The sheet, group or array, where there are several.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Where 1,234 is ambiguous.")
@json_option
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
