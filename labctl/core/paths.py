"""Paths as users write them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """A leading ~ is the home folder. Windows' shells, forms and Python all leave it unexpanded."""
    # Path.expanduser would raise for a name such as ~draft.csv.
    return Path(os.path.expanduser(path))  # noqa: PTH111
