"""Does with a file what it is for, when it is opened or dropped on the window."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from labctl.core.errors import InputError
from labctl.storage import load_if_run

from .background import Lane

if TYPE_CHECKING:
    from .window import Window

_ROWS_LOOKED_AT = 10_000
_PLAN = re.compile(rb"(?m)^\s*\[\[\s*run\s*\]\]")


class Opener:
    def __init__(self, window: "Window") -> None:
        self._window, self._lane = window, Lane(window, window.session.failed.emit)

    def open(self, path: Path) -> None:
        self._window.session.logged.emit(f"Opening {path}", "")
        self._lane.run(partial(self._use_of, path), lambda use: use(path))

    def _use_of(self, path: Path) -> Callable[[Path], None]:
        """This reads the file, so it runs in the background."""
        if path.is_dir():
            return self._window.show_run
        if path.suffix.lower() == ".py":
            # It may be a script that drives the bench, and a drop may be a slip of the hand.
            raise InputError(
                f"Opening a file never runs code. If {path.name} holds an experiment, "
                "press Ctrl+K and then From a Python file."
            )
        if path.suffix.lower() == ".toml":
            return self._add_plan if _PLAN.search(path.read_bytes()) else self._open_bench
        return self._window.show_run if load_if_run(path) else partial(self._fit, _fit_for(path))

    def _add_plan(self, path: Path) -> None:
        self._window.show_page(self._window.queue)
        self._window.queue.add_plan(path)

    def _open_bench(self, path: Path) -> None:
        self._window.show_page(self._window.bench)
        self._window.bench.chooser.open_file(path)

    def _fit(self, name: str | None, path: Path) -> None:
        """Only a fit starts by itself, as it touches no instrument."""
        launcher, settings = self._window.launcher, {"file": path}
        self._window.show_page(self._window.experiment)
        if name is None and "file" in launcher.form.editors:
            launcher.load(launcher.name, settings, afresh=False)
        else:
            # The file is not of the sample that is on the bench.
            fit = partial(launcher.run, sample="", note="")
            launcher.load(name or "fit-sweep", settings, afresh=True, then=fit)


def _fit_for(path: Path) -> str | None:
    """None if the headings do not say."""
    from labctl.readers import read_table
    from labctl.readers.column_roles import candidates

    try:
        table = read_table(path)
    except InputError as error:
        # The form has a field for what is missing, such as the sheet.
        if error.fields:
            return None
        raise
    for name, role in (("fit-sweep", "frequency"), ("fit-ringdown", "time")):
        if any(_is_swept(column.values) for column in candidates(table, role)):
            return name
    return None


def _is_swept(values: NDArray[Any]) -> bool:
    """A decay's file may log a frequency that stands still, and a design's one that jumps about."""
    steps = np.sign(np.nan_to_num(np.diff(values[:_ROWS_LOOKED_AT].astype(float))))
    steps = steps[steps != 0]
    return bool(5 * np.count_nonzero(np.diff(steps)) < len(steps))
