"""All that can refuse a run without asking an instrument."""

import shutil
from collections.abc import Callable, Iterator

from labctl.bench import BenchFile
from labctl.bench.travel import PullIn, check_travel
from labctl.core.errors import InputError, LimitError
from labctl.core.steps import Action
from labctl.core.units import format_quantity
from labctl.storage.naming import writable_folder
from labctl.storage.run_log import RESERVE

from .experiment import Experiment
from .request import Request
from .tasks import Preview, check_plan, walk


def check_request(request: Request, file: BenchFile, say: Callable[[str], None]) -> Preview:
    experiment, past = request.experiment, request.past
    if past:
        past.check(experiment)
    if not request.plays:
        _check_disk(request, 0)
        return Preview(sum(tasks[-1].closes for tasks in walk(experiment)))
    preview = check_plan(experiment, file.instruments, lambda: say(""))
    left = 1 - past.whole / max(preview.units, 1) if past else 1
    _check_disk(request, left * (preview.bytes + request.options.raw * preview.raw_bytes))
    seconds = format_quantity(left * preview.bench_time, "s", digits=3)
    travel = _check_travel(request, file, say)
    say(f"Plan checked: {seconds} of drive on set-up {request.setup}, {travel}.")
    if past:
        say(f"Resuming after {past.whole} of {preview.units} units.")
    return preview


def _check_travel(request: Request, file: BenchFile, say: Callable[[str], None]) -> str:
    experiment = request.experiment
    if request.options.allow_pull_in:
        return "WITHOUT THE PULL-IN GUARD"
    if not file.has_model(request.setup):
        return "which has no model to predict the travel"

    def actions() -> Iterator[Action]:
        for tasks in walk(experiment):
            say("")
            yield from (task.action for task in tasks)

    try:
        return f"with travel up to {check_travel(actions, experiment.setup):.0%} of the gap"
    except PullIn as error:
        raise _by_name(error, experiment) from None


def _by_name(error: PullIn, experiment: Experiment) -> LimitError:
    reason = f"{error}. To pull it in on purpose, set allow_pull_in"
    names = [spec.name for spec in experiment.specs() if spec.limit == error.quantity]
    return LimitError(fields={names[0]: reason}) if len(names) == 1 else LimitError(reason)


def _check_disk(request: Request, needed: float) -> None:
    resumed = request.past.run.path.parent if request.past and request.plays else None
    folder = resumed or writable_folder(request.options.out)
    if (free := shutil.disk_usage(folder).free) < needed + 2 * RESERVE:
        raise InputError(
            f"this run needs {(needed + 2 * RESERVE) / 1e6:,.0f} MB, and the disk of "
            f"{folder.absolute()} has {free / 1e6:,.0f} MB free"
        )
