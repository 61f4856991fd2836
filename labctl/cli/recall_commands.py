"""`labctl resume` and `labctl replay`."""

from pathlib import Path
from typing import Any

import click

from .parameters import run_argument, si_json_option
from .run_command import SETTINGS, follow, option, typed

_EXPERIMENT = click.option(
    "--experiment", metavar="FILE.py", help="For a run of an experiment that is not installed."
)


@click.command(context_settings=SETTINGS)
@run_argument
@click.option("--bench", metavar="FILE", help="Default: the bench file that the run began on.")
@_EXPERIMENT
@click.option("--realtime", is_flag=True, help="Pace a simulated bench by the wall clock.")
@click.option("--allow-pull-in", is_flag=True, help="Go on without the pull-in guard.")
@si_json_option
def resume(file: Path, bench: str | None, json: bool, **given: Any) -> None:
    """Go on with a run from its last whole point, image or part, in the same file."""
    from labctl.engine.resume.requests import bench_of

    follow(bench or bench_of(file), json, lambda opened: opened.start_resume(file, **given))


@click.command(context_settings=SETTINGS | {"ignore_unknown_options": True})
@run_argument
@click.argument("changes", nargs=-1, type=click.UNPROCESSED, metavar="[--PARAMETER VALUE]...")
@_EXPERIMENT
@click.option("--out", metavar="PATH", help="The new run file, or a folder for it. Default: runs.")
@click.option("--note", metavar="TEXT", help="Default: the recorded run's.")
@click.option("--realtime", is_flag=True, help="Take as long as the drives did.")
@si_json_option
def replay(file: Path, changes: tuple[str, ...], json: bool, **given: Any) -> None:
    """Analyse a recorded run again, into a new file. No instrument is touched.

    Any parameter that does not change what was played can be given anew.
    """
    from labctl.engine.resume.requests import experiment_of
    from labctl.storage import load

    specs = experiment_of(load(file), given["experiment"]).specs()
    reader = click.Command("replay", params=list(map(option, specs)), context_settings=SETTINGS)
    settings = typed(given | reader.make_context("labctl replay", list(changes)).params, specs)
    follow(None, json, lambda opened: opened.start_replay(file, **settings))
