"""Checks that a run and its preview share."""

import shutil
from collections.abc import Callable, Iterable
from itertools import chain

from labctl.core.errors import InputError
from labctl.core.steps import Step
from labctl.storage.naming import DEFAULT_FOLDER
from labctl.storage.run_log import RESERVE

from .experiment import Experiment
from .request import Request
from .tasks import Stage


def with_outlook(plan: Callable[[], Iterable[Step]], experiment: Experiment) -> Stage:
    return Stage(lambda: chain(plan(), experiment.outlook()))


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
