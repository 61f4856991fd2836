"""`labctl queue`: the runs of a plan file, one after another."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .outcome import Outcome
from .parameters import PATH, runs_json_option

if TYPE_CHECKING:
    from labctl.engine import Job, QueuedRun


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

    from .console import Console
    from .text import print_outcome, print_section

    def follow(job: "Job") -> None:
        place = next(n for n, run in enumerate(waiting.runs, 1) if run.status == "running")
        click.secho(f"\nRun {place} of {len(waiting.runs)}", bold=True)
        print_outcome(console.follow(job))

    try:
        plan = (waiting := RunQueue()).add_plan(file, confirm)
    except Unconfirmed as error:
        raise InputError(f"{error}. If you mean that, add --confirm.") from None
    with Console(bench or plan.bench or None, Outcome()) as console:
        runner, outcome.simulated = (
            QueueRunner(waiting, console.bench),
            console.bench.file.simulated,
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
            outcome.extra = {"runs": list(map(_described, waiting.runs))}
            if any(run.status != "waiting" for run in waiting.runs):
                click.echo()
                print_section("Queue", dict(map(_line, enumerate(waiting.runs, 1))))
    outcome.cut_short = any(run.status != "finished" for run in waiting.runs)
    outcome.status = "failed" if outcome.cut_short else "finished"


def _line(numbered: tuple[int, "QueuedRun"]) -> tuple[str, str]:
    number, run = numbered
    state = "not run" if run.status == "waiting" else run.status
    return f"{number} {Path(run.experiment).name}", f"{state:12}{run.error or run.path}".rstrip()


def _described(run: "QueuedRun") -> dict[str, object]:
    from labctl.storage import load

    about = {"experiment": run.experiment, "status": run.status, "error": run.error or None}
    return about | {"file": run.path or None, "results": load(run.path).results if run.path else {}}
