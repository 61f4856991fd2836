"""Does with a file what it is for, when it is opened or dropped on the window."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from labctl.core.errors import InputError
from labctl.storage import load

from .background import Lane

if TYPE_CHECKING:
    from .window import Window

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
        if path.suffix.lower() == ".toml":
            return self._add_plan if _PLAN.search(path.read_bytes()) else self._open_bench
        if path.suffix.lower() in (".h5", ".hdf5"):
            with suppress(InputError):
                load(path)
                return self._window.show_run
        return partial(self._fit, _fit_for(path))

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
            launcher.load(name or "fit-sweep", settings, afresh=True, then=launcher.run)


def _fit_for(path: Path) -> str | None:
    """None if the headings do not say."""
    from labctl.readers import read_table
    from labctl.readers.roles import candidates

    try:
        table = read_table(path)
    except InputError as error:
        # The form has a field for what is missing, such as the sheet.
        if error.fields:
            return None
        raise
    # A sweep's file may log the time as well, and a decay's the frequency, which then stands still.
    if any(len(set(column.values[:1000])) > 1 for column in candidates(table, "frequency")):
        return "fit-sweep"
    return "fit-ringdown" if candidates(table, "time") else None
