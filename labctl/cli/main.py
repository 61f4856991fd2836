"""The `labctl` command. It turns whatever goes wrong into one message and an exit status."""

import atexit
import errno
import gc
import io
import json
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import NoReturn

import click

from labctl.core.errors import InputError, explain

from .bench_commands import bench as bench_group
from .file_commands import export, inspect, report, runs, show
from .run_commands import queue, replay, resume, run
from .shared import PATH, Outcome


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


for _command in (run, queue, resume, replay, runs, show, export, report, inspect, bench_group):
    labctl.add_command(_command)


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
    from .printing import print_catalogue

    print_catalogue()


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Told to end, it stops as it does for Ctrl-C, and so can still report how that went.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The last collection, through all that torch or Numba loaded, would take half a second.
    atexit.register(gc.freeze)
    outcome = Outcome()
    as_json = "--json" in arguments and "--help" not in arguments
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        code = _invoke(arguments, outcome)
    try:
        click.echo(json.dumps(outcome.document()) if as_json else "", nl=as_json)
    except OSError as error:
        # What is still in the buffer would fail again as Python ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = code or _unwritable(error)
    sys.exit(code)


def _unwritable(error: OSError) -> int:
    if not _is_closed_pipe(error):
        click.echo(f"Error: cannot write the output: {error.strerror}", err=True)
    return 1


def _is_closed_pipe(error: BaseException | None) -> bool:
    """Recognise a pipe that `| head` has closed. Windows calls it an invalid argument."""
    closed = errno.EINVAL if sys.platform == "win32" else errno.EPIPE
    return (
        isinstance(error, OSError) and error.errno in (errno.EPIPE, closed) and not error.filename
    )


def _is_output_closed() -> bool:
    """Tell a closed output from an instrument's broken connection, which must be reported."""
    try:
        sys.stdout.flush()
    except OSError:
        return True
    return False


def _invoke(arguments: Sequence[str], outcome: Outcome) -> int:
    try:
        labctl.main(arguments, "labctl", standalone_mode=False, obj=outcome)
    except click.Abort:
        if outcome.error:
            click.echo(f"Error: {outcome.error}", err=True)
            return 1
        if outcome.status != "finished":
            outcome.status = "interrupted"
        click.echo("Interrupted.", err=True)
        return 130
    except click.ClickException as error:
        outcome.error = error.format_message()
        error.show()
        return error.exit_code
    except SystemExit as leaving:
        # Click leaves in this way when the pipe that it prints to has closed.
        if not _is_closed_pipe(leaving.__context__):
            raise
        return 1
    except Exception as error:
        if _is_closed_pipe(error) and not outcome.error and _is_output_closed():
            return 1
        if os.environ.get("LABCTL_TRACEBACK"):
            traceback.print_exc()
        outcome.error = explain(error)
        click.echo(f"Error: {outcome.error}", err=True)
        # Once there is a file, outputs may have moved.
        return 2 if isinstance(error, InputError) and not outcome.file else 1
    return 1 if outcome.cut_short else 0
