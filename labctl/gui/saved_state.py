"""Saves the window's settings and its layout from one day to the next."""

import json
from typing import Any, TypeVar

from qtpy.QtCore import QByteArray, QSettings
from qtpy.QtWidgets import QSplitter, QWidget

from labctl.core.paths import state_folder

_Value = TypeVar("_Value", str, int, bool, list[Any], dict[str, Any])


class SavedState:
    def __init__(self) -> None:
        self.folder = state_folder()
        self._settings = QSettings(str(self.folder / "window.ini"), QSettings.Format.IniFormat)

    def get(self, key: str, default: _Value) -> _Value:
        """Return a saved value, or the default if it is damaged or of another type."""
        try:
            value = json.loads(str(self._settings.value(key)))
        except ValueError:
            return default
        return value if isinstance(value, type(default)) else default

    def put(self, key: str, value: object) -> None:
        self._settings.setValue(key, json.dumps(value))

    def save(self) -> None:
        self._settings.sync()


def remember_layout(window: QWidget, saved_state: SavedState) -> None:
    saved_state.put("geometry", window.saveGeometry().toBase64().toStdString())
    for splitter in _splitters(window):
        saved_state.put(
            f"dividers/{splitter.objectName()}", splitter.saveState().toBase64().toStdString()
        )


def restore_layout(window: QWidget, saved_state: SavedState) -> None:
    """Restore the layout. Qt ignores a damaged one, and keeps the window on today's screens."""

    def stored(key: str) -> QByteArray:
        return QByteArray.fromBase64(saved_state.get(key, "").encode())

    window.restoreGeometry(stored("geometry"))
    for splitter in _splitters(window):
        splitter.restoreState(stored(f"dividers/{splitter.objectName()}"))


def reset_layout(window: QWidget) -> None:
    for splitter in _splitters(window):
        splitter.setSizes(splitter.property("usual"))


def _splitters(window: QWidget) -> list[QSplitter]:
    return [each for each in window.findChildren(QSplitter) if each.property("usual")]
