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
from .field_limits import only_field_for
from .request import Request
from .tasks import Stage, Tally, check_plan

_BEYOND_TWIN = ", which is more than its twin has seen"


def expected_stage(experiment: Experiment) -> Stage:
    return Stage(lambda: chain(experiment.plan(), experiment.outlook()))


def check_request(
    request: Request, file: BenchFile, plan: Stage, say: Callable[[str], None]
) -> tuple[Tally, Tally]:
    """The tallies of the plan, and of the plan with its outlook."""
    experiment, past = request.experiment, request.past
    expected = expected_stage(experiment)
    if past:
        past.check(plan)
    if not request.resumes:
        writable_folder(request.options.out)
    if not request.plays:
        check_disk(request, 0)
        return _counted(plan), _counted(expected)
    whole = tally = check_plan(expected, experiment.setup, file.instruments, lambda: say(""))
    if experiment.has_stages:
        tally = check_plan(plan, experiment.setup, file.instruments, lambda: say(""))
    if past:
        past.check_conditions(tally)
    left = max(0, 1 - past.whole / max(whole.units, 1)) if past else 1
    check_disk(request, left * whole.size(request.options.raw))
    seconds = format_quantity(left * whole.bench_time, "s", digits=3)
    travel = check_guard(request, file, expected, say)
    later = " Each later stage is checked before it plays." * experiment.has_stages
    say(f"Plan checked: {seconds} of drive on set-up {request.setup}, {travel}.{later}")
    if past:
        say(f"Resuming after {past.whole} whole units.")
    return tally, whole


def check_stage(
    request: Request, file: BenchFile, stage: Stage, say: Callable[[str], None]
) -> Tally:
    if request.past:
        request.past.check(stage)
    if not request.plays:
        return _counted(stage)
    tally = check_plan(stage, request.experiment.setup, file.instruments, lambda: say(""))
    if request.past:
        request.past.check_conditions(tally)
    if not request.past or request.past.whole <= stage.first_unit:
        check_disk(request, tally.size(request.options.raw))
    if _BEYOND_TWIN in (travel := check_guard(request, file, stage, say)):
        say(f"Stage checked, {travel}.")
    return tally


def _counted(stage: Stage) -> Tally:
    return Tally(sum(tasks[-1].closes for tasks in stage.tasks()))


def check_guard(request: Request, file: BenchFile, stage: Stage, say: Callable[[str], None]) -> str:
    setup = request.experiment.setup
    if request.options.allow_pull_in:
        return "WITHOUT THE PULL-IN GUARD"
    # What is believed of the device can refuse more than the bench file's model, never less.
    stated = [file.setups[request.setup]] * file.has_model(request.setup)
    believed = bool(stated or getattr(setup, "twin", None)) and setup not in stated
    if not (models := stated + [setup] * believed):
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
        travel = max(check_travel(actions, model, roles=file.instruments).peak for model in models)
    except PullIn as error:
        raise _by_name(error, request.experiment) from None
    beyond = _BEYOND_TWIN * (travel > setup.known_travel)
    guess = ". That is a GUESS until travel_gain is set" * getattr(setup, "travel_is_guessed", 0)
    return f"with travel up to {travel:.0%} of the gap{beyond}{guess}"


def _by_name(error: PullIn, experiment: Experiment) -> LimitError:
    reason = f"{error}. To pull it in on purpose, set allow_pull_in"
    name = only_field_for(error.quantity, type(experiment))
    return LimitError(fields={name: reason}) if name else LimitError(reason)


def check_disk(request: Request, needed: float) -> None:
    out = (request.options.out or DEFAULT_FOLDER).absolute()
    folder = next((each for each in (out, *out.parents) if each.is_dir()), None)
    if folder is None:
        raise InputError(fields={"out": f"there is no drive {out.anchor}"})
    if (free := shutil.disk_usage(folder).free) < needed + 2 * RESERVE:
        raise InputError(
            f"this run needs {(needed + 2 * RESERVE) / 1e6:,.0f} MB, and the disk of "
            f"{folder} has {free / 1e6:,.0f} MB free"
        )
