"""All that can refuse a run without asking an instrument."""

import shutil
from collections.abc import Callable, Iterator
from itertools import chain

from labctl.bench import BenchFile
from labctl.bench.travel import PullIn, check_travel
from labctl.core.errors import InputError, LimitError
from labctl.core.steps import Action, Measure, Play
from labctl.core.units import format_quantity
from labctl.storage.naming import DEFAULT_FOLDER, writable_folder
from labctl.storage.run_log import RESERVE

from .experiment import Experiment
from .request import Request
from .tasks import Preview, Stage, check_plan

_BEYOND_TWIN = ", which is more than its twin has seen"


def check_request(
    request: Request, file: BenchFile, plan: Stage, say: Callable[[str], None]
) -> tuple[Preview, Preview]:
    """The previews of the plan, and of the plan with its outlook."""
    experiment, past = request.experiment, request.past
    expected = Stage(lambda: chain(experiment.plan(), experiment.outlook()))
    if past:
        past.check(plan)
    if not (past and request.plays):
        writable_folder(request.options.out)
    if not request.plays:
        _check_disk(request, 0)
        return _counted(plan), _counted(expected)
    whole = preview = check_plan(expected, experiment.setup, file.instruments, lambda: say(""))
    if experiment.has_stages:
        preview = check_plan(plan, experiment.setup, file.instruments, lambda: say(""))
    if past:
        past.check_conditions(preview)
    left = max(0, 1 - past.whole / max(whole.units, 1)) if past else 1
    _check_disk(request, left * (whole.bytes + request.options.raw * whole.raw_bytes))
    seconds = format_quantity(left * whole.bench_time, "s", digits=3)
    travel = _check_travel(request, file, expected, say)
    later = " Each later stage is checked before it plays." * experiment.has_stages
    say(f"Plan checked: {seconds} of drive on set-up {request.setup}, {travel}.{later}")
    if past:
        say(f"Resuming after {past.whole} whole units.")
    return preview, whole


def check_stage(
    request: Request, file: BenchFile, stage: Stage, say: Callable[[str], None]
) -> Preview:
    if request.past:
        request.past.check(stage)
    if not request.plays:
        return _counted(stage)
    preview = check_plan(stage, request.experiment.setup, file.instruments, lambda: say(""))
    if request.past:
        request.past.check_conditions(preview)
    if not request.past or request.past.whole <= stage.first_unit:
        _check_disk(request, preview.bytes + request.options.raw * preview.raw_bytes)
    if _BEYOND_TWIN in (travel := _check_travel(request, file, stage, say)):
        say(f"Stage checked, {travel}.")
    return preview


def _counted(stage: Stage) -> Preview:
    return Preview(sum(tasks[-1].closes for tasks in stage.tasks()))


def _check_travel(
    request: Request, file: BenchFile, stage: Stage, say: Callable[[str], None]
) -> str:
    setup = request.experiment.setup
    if request.options.allow_pull_in:
        return "WITHOUT THE PULL-IN GUARD"
    if not file.has_model(request.setup):
        return "which has no model to predict the travel"

    def actions() -> Iterator[Action | None]:
        yield stage.conditions
        for tasks in stage.tasks():
            say("")
            for task in tasks:
                plays = isinstance(task.action, Play | Measure)
                if not plays or (task.opens and not getattr(task.action, "continues", False)):
                    yield None
                yield task.action

    try:
        travel = check_travel(actions, setup)
    except PullIn as error:
        raise _by_name(error, request.experiment) from None
    beyond = _BEYOND_TWIN * (travel > setup.known_travel)
    guess = ". That is a GUESS until travel_gain is set" * getattr(setup, "travel_is_guessed", 0)
    return f"with travel up to {travel:.0%} of the gap{beyond}{guess}"


def _by_name(error: PullIn, experiment: Experiment) -> LimitError:
    reason = f"{error}. To pull it in on purpose, set allow_pull_in"
    names = [spec.name for spec in experiment.specs() if spec.limit == error.quantity]
    return LimitError(fields={names[0]: reason}) if len(names) == 1 else LimitError(reason)


def _check_disk(request: Request, needed: float) -> None:
    out = request.options.out or DEFAULT_FOLDER
    folder = out if out.is_dir() else out.parent
    if (free := shutil.disk_usage(folder).free) < needed + 2 * RESERVE:
        raise InputError(
            f"this run needs {(needed + 2 * RESERVE) / 1e6:,.0f} MB, and the disk of "
            f"{folder.absolute()} has {free / 1e6:,.0f} MB free"
        )
