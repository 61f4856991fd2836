"""Remembers that a heater has been on, until its temperature is seen to be steady again."""

from pathlib import Path

from .addresses import names_of
from .bench_file import BenchFile
from .claim import state_file


class CoolingMark:
    """The mark of a real heater is a file, since the next run may be another program's."""

    def __init__(self, file: BenchFile) -> None:
        self._is_set = False
        self._path: Path | None = None
        if "temperature_controller" in file.instruments:
            names = names_of(file, "temperature_controller")
            if name := min(names, default="" if file.simulated else file.path):
                self._path = state_file(name, ".heated")

    def __bool__(self) -> bool:
        return self._path.exists() if self._path else self._is_set

    def set(self) -> None:
        self._is_set = True
        if self._path:
            self._path.touch()

    def clear(self) -> None:
        self._is_set = False
        if self._path:
            self._path.unlink(missing_ok=True)
