"""Expands the paths that users write, and finds the folders in which labctl keeps its own files."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_state_path


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expand a leading ~ to the home folder, which Windows' shells, forms and Python do not do."""
    # Path.expanduser would raise for a name such as ~draft.csv.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_folder() -> Path:
    """Return the folder for what can be made again, such as the index of a folder of runs."""
    return Path(os.environ.get("LABCTL_CACHE") or user_cache_path("labctl", appauthor=False))


def state_folder() -> Path:
    """Return the folder that records who holds a bench, and which runs are open."""
    return Path(os.environ.get("LABCTL_STATE") or user_state_path("labctl", appauthor=False))
