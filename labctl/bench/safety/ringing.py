"""Remembers how strongly each set-up's device may still ring from earlier drives."""

import math
import time
from typing import NamedTuple

from labctl.core.steps import Set

from labctl.bench.config.bench_file import BenchFile
from .pull_in_guard import ringing_after


class _Left(NamedTuple):
    amplitude: float
    conditions: Set
    drive: int
    since: float = math.inf
    """When the drive ended."""


class Ringing:
    """Amplitudes are in gaps. `drives` counts the calls of `begin`."""

    def __init__(self, file: BenchFile) -> None:
        self._file, self._counted, self.drives = file, 0.0, 0
        self._left: dict[str, _Left] = {}

    def now(self, setup: str, conditions: Set) -> float:
        """The chamber may have changed at any time since, so the slower decay counts."""
        if not (left := self._left.get(setup)):
            return 0.0
        quiet, model = self._time() - left.since, self._file.setups[setup]
        return max(
            ringing_after(left.amplitude, quiet, model, each)
            for each in (left.conditions, conditions)
        )

    def begin(self, setup: str, conditions: Set, peak: float) -> int:
        """A drive starts, and `peak` stands until it has ended. Returns its number for `end`."""
        self.drives += 1
        self._left[setup] = _Left(peak, conditions, self.drives)
        return self.drives

    def end(self, setup: str, drive: int, ringing: float) -> None:
        """The drive has ended, and has left `ringing`. A later drive has allowed for that."""
        if (left := self._left[setup]).drive == drive:
            self._left[setup] = left._replace(amplitude=ringing, since=self._time())

    def count(self, seconds: float) -> None:
        """Simulated time passes only in steps. This much has passed in one without a drive."""
        self._counted += seconds

    def _time(self) -> float:
        return self._counted if self._file.simulated else time.monotonic()
