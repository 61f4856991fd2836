"""Puts a run, or a form, on the clipboard as the command line or the Python that repeats it."""

import sys
from collections.abc import Callable
from functools import partial

from qtpy.QtGui import QGuiApplication
from qtpy.QtWidgets import QMenu

from labctl.core.errors import LabctlError
from labctl.engine import Recipe

from .session import Session

_WRITERS: dict[str, Callable[[Recipe], str]] = (
    {
        "a PowerShell command": lambda recipe: recipe.command("powershell"),
        "a cmd command": lambda recipe: recipe.command("cmd"),
    }
    if sys.platform == "win32"
    else {"a command": Recipe.command}
) | {"Python": Recipe.python}


def add_copy_actions(menu: QMenu, recipe: Callable[[], Recipe], session: Session) -> None:
    def copy(language: str) -> None:
        try:
            text = _WRITERS[language](recipe())
        except LabctlError as error:
            session.failed.emit(error)
        else:
            QGuiApplication.clipboard().setText(text)
            session.logged.emit(f"Copied: {text}", "")

    for language in _WRITERS:
        menu.addAction(f"Copy as {language}", partial(copy, language))
