"""Where labctl keeps things of its own."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_state_path


def cache_folder() -> Path:
    """For what can be made again, such as the index of a folder of runs."""
    return Path(os.environ.get("LABCTL_CACHE") or user_cache_path("labctl", appauthor=False))


def state_folder() -> Path:
    """For who holds a bench, and which runs are open."""
    return Path(os.environ.get("LABCTL_STATE") or user_state_path("labctl", appauthor=False))
