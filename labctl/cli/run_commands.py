"""The commands that run experiments: `labctl run`, `resume`, `replay` and `queue`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .shared import PATH, Outcome, run_argument, runs_json_option, si_json_option

if TYPE_CHECKING:
    from labctl.core.parameters import FieldSpec
    from labctl.engine import Bench, Experiment, Job, QueuedRun
    from labctl.engine.bench import Source


class _Experiments(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from labctl.engine import experiment_names

        return experiment_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        from labctl.engine import find_experiment

        return _command(cmd_name, find_experiment(cmd_name))


run = _Experiments(
    "run",
    help="Run an experiment, by its name or from a Python file.",
    subcommand_metavar="EXPERIMENT [--PARAMETER VALUE]...",
)


_PREVIEW = click.Option(
    ["--preview"], is_flag=True, help="Only check it, and give its time, space and peak voltage."
)
_CLICK_SETTINGS = {"token_normalize_func": lambda token: token.replace("_", "-")}


def _given_settings(given: dict[str, Any], specs: Iterable["FieldSpec"]) -> dict[str, Any]:
    from labctl.core.parameters import with_nones

    return with_nones({k: value for k, value in given.items() if value not in (None, ())}, specs)


def _run_to_end(bench: "Source", json: bool, start: Callable[["Bench"], "Job"]) -> None:
    from .printing import print_outcome
    from .progress_display import ProgressDisplay

    with ProgressDisplay(bench, click.get_current_context().ensure_object(Outcome)) as display:
        finished = display.follow(start(display.bench))
    if not json:
        print_outcome(finished)


def _preview(experiment: type["Experiment"], bench: str | None, settings: dict[str, Any]) -> None:
    from labctl.engine import Bench

    from .printing import print_section

    with Bench(bench, connect=False) as unconnected:
        found = unconnected.preview(experiment, **settings)
    outcome = click.get_current_context().ensure_object(Outcome)
    outcome.status, outcome.simulated = "finished", unconnected.file.simulated
    outcome.results = vars(found) | {"peak_voltage": found.peak_voltage}
    print_section(" ".join(["Checked", found.guard]).strip(), found.readable())


def _command(name: str, experiment: type["Experiment"]) -> click.Command:
    from labctl.engine import RunOptions, ScanOptions

    def callback(bench: str | None, json: bool, preview: bool, **given: Any) -> None:
        settings = _given_settings(given, experiment.specs())
        if preview:
            _preview(experiment, bench, settings)
        else:
            _run_to_end(bench, json, lambda opened: opened.start(experiment, **settings))

    options = [
        *map(_option, experiment.specs()),
        click.Option(["--bench"], metavar="FILE", help="The bench file. Default: simulated."),
        *map(_option, RunOptions.specs()),
        *map(_option, ScanOptions.specs()),
        _PREVIEW,
    ]
    command = click.Command(
        name,
        callback=callback,
        params=list(options),
        help=experiment.description(),
        short_help=experiment.summary(),
        epilog="Values take units, such as 189.5kHz or '5 mbar'. A bare number is in SI units.",
        context_settings=_CLICK_SETTINGS,
    )
    return si_json_option(command)


def _option(spec: "FieldSpec") -> click.Option:
    """Make a parameter's option. Its value stays text, which the declaration reads and checks."""
    names = [f"--{spec.name.replace('_', '-')}", spec.name]
    if spec.name == "scan":
        return click.Option(names, multiple=True, metavar="NAME=VALUES", help=spec.help)
    if spec.kind is bool:
        return click.Option(
            names, is_flag=False, flag_value="true", metavar="[true|false]", help=spec.help
        )
    default = f" Default: {spec.default_text}." if spec.default_text else ""
    kinds = {int: "N", float: "NUMBER", Path: "PATH"}
    metavar = "|".join(spec.choices) or spec.unit or kinds.get(spec.kind, "TEXT")
    return click.Option(names, metavar=metavar, help=spec.help + default)


_EXPERIMENT = click.option(
    "--experiment", metavar="FILE.py", help="For a run of an experiment that is not installed."
)


@click.command(context_settings=_CLICK_SETTINGS)
@run_argument
@click.option("--bench", metavar="FILE", help="Default: the bench file that the run began on.")
@_EXPERIMENT
@click.option("--realtime", is_flag=True, help="Pace a simulated bench by the wall clock.")
@click.option("--allow-pull-in", is_flag=True, help="Go on without the pull-in guard.")
@si_json_option
def resume(file: Path, bench: str | None, json: bool, **given: Any) -> None:
    """Go on with a run from its last whole point, image or part, in the same file."""
    from labctl.engine.resume.requests import bench_of

    _run_to_end(bench or bench_of(file), json, lambda opened: opened.start_resume(file, **given))


@click.command(context_settings=_CLICK_SETTINGS | {"ignore_unknown_options": True})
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
    reader = click.Command(
        "replay", params=list(map(_option, specs)), context_settings=_CLICK_SETTINGS
    )
    settings = _given_settings(
        given | reader.make_context("labctl replay", list(changes)).params, specs
    )
    _run_to_end(None, json, lambda opened: opened.start_replay(file, **settings))


@click.command()
@click.argument("file", type=PATH, metavar="PLAN.toml")
@click.option("--bench", metavar="FILE", help="Default: the plan's, or else the simulated bench.")
@click.option("--preview", is_flag=True, help="Only check each run, and say what it takes.")
@click.option("--confirm", is_flag=True, help="Let the plan lift the guard or name a scheduler.")
@runs_json_option
@click.pass_obj
def queue(
    outcome: Outcome, file: Path, bench: str | None, preview: bool, confirm: bool, json: bool
) -> None:
    """Check all the runs of a plan file, and then run each."""
    from labctl.core.errors import InputError
    from labctl.engine import QueueRunner, RunQueue
    from labctl.engine.queue.plan_file import Unconfirmed

    from .printing import print_outcome, print_section
    from .progress_display import ProgressDisplay

    def follow(job: "Job") -> None:
        place = next(n for n, run in enumerate(waiting.runs, 1) if run.status == "running")
        click.secho(f"\nRun {place} of {len(waiting.runs)}", bold=True)
        print_outcome(display.follow(job))

    try:
        plan = (waiting := RunQueue()).add_plan(file, confirm)
    except Unconfirmed as error:
        raise InputError(f"{error}. If you mean that, add --confirm.") from None
    with ProgressDisplay(bench or plan.bench or None, Outcome()) as display:
        runner, outcome.simulated = (
            QueueRunner(waiting, display.bench),
            display.bench.file.simulated,
        )
        if preview:
            later = {"later": "it is checked in full once the run that it needs has finished"}
            previews = runner.check()
            for number, run in enumerate(waiting.runs, 1):
                found = previews[run.id]
                print_section(f"{number} {run.experiment}", found.readable() if found else later)
            outcome.status = "finished"
            outcome.extra = {"runs": [found and vars(found) for found in previews.values()]}
            return
        try:
            runner.run(follow)
        finally:
            outcome.extra = {"runs": list(map(_as_json, waiting.runs))}
            if any(run.status != "waiting" for run in waiting.runs):
                click.echo()
                print_section("Queue", dict(map(_summary_line, enumerate(waiting.runs, 1))))
    outcome.cut_short = any(run.status != "finished" for run in waiting.runs)
    outcome.status = "failed" if outcome.cut_short else "finished"


def _summary_line(numbered: tuple[int, "QueuedRun"]) -> tuple[str, str]:
    number, run = numbered
    state = "not run" if run.status == "waiting" else run.status
    return f"{number} {Path(run.experiment).name}", f"{state:12}{run.error or run.path}".rstrip()


def _as_json(run: "QueuedRun") -> dict[str, object]:
    from labctl.storage import load

    about = {"experiment": run.experiment, "status": run.status, "error": run.error or None}
    return about | {"file": run.path or None, "results": load(run.path).results if run.path else {}}
