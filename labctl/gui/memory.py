"""What the window remembers from one day to the next."""

import json
from typing import Any, TypeVar

from qtpy.QtCore import QSettings

from labctl.core.paths import state_folder

_Value = TypeVar("_Value", str, int, bool, list[Any], dict[str, Any])


class Memory:
    def __init__(self) -> None:
        self.folder = state_folder()
        self._settings = QSettings(str(self.folder / "window.ini"), QSettings.Format.IniFormat)

    def get(self, key: str, default: _Value) -> _Value:
        """What is damaged, or not of the default's kind, is as good as forgotten."""
        try:
            value = json.loads(str(self._settings.value(key)))
        except ValueError:
            return default
        return value if isinstance(value, type(default)) else default

    def put(self, key: str, value: object) -> None:
        self._settings.setValue(key, json.dumps(value))

    def save(self) -> None:
        self._settings.sync()
