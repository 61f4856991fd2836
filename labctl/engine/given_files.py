"""The files that a run's parameters name. A resume or a replay must find them as they were."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from labctl.core.errors import InputError
from labctl.storage import Run

from .experiment import Experiment


def given_files(experiment: Experiment) -> dict[str, dict[str, str]]:
    return {
        name: {"path": str(value.absolute()), "sha256": _digest(value)}
        for name, value in experiment
        if isinstance(value, Path) and value.is_file()
    }


def parameters_again(run: Run, given_anew: Collection[str] = ()) -> dict[str, Any]:
    """A file that has moved with the working folder is found too."""
    parameters = dict(run.parameters)
    for name, then in run.files.items():
        paths = dict.fromkeys(Path(each).absolute() for each in (then["path"], parameters[name]))
        places = [path for path in paths if path.is_file()]
        if same := next((path for path in places if _digest(path) == then["sha256"]), None):
            parameters[name] = str(same)
        elif name not in given_anew:
            fate = "has changed" if places else "has gone"
            raise InputError(fields={name: f"{then['path']} {fate} since the run began"})
    return parameters


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
