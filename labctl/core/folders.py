"""Where labctl keeps things of its own."""

import os
from pathlib import Path

from platformdirs import user_state_path


def state_folder() -> Path:
    """For who holds a bench, and which runs are open."""
    return Path(os.environ.get("LABCTL_STATE") or user_state_path("labctl", appauthor=False))
