"""Gathers single rows for a moment, since a block costs the same whatever its length."""

import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby

import numpy as np

from labctl.core.results import Row, Rows

_LONGEST_WAIT = 0.05
_MOST_ROWS = 500


class RowBatches:
    def __init__(self, write: Callable[[Rows], None]) -> None:
        self._write = write
        self._rows: list[Row] = []
        self._lock = threading.Lock()
        self._is_timed = False

    def add(self, row: Row) -> None:
        self._rows.append(row)
        if len(self._rows) >= _MOST_ROWS:
            self.flush()
        elif not self._is_timed:
            self._is_timed = True
            timer = threading.Timer(_LONGEST_WAIT, self._when_due)
            timer.daemon = True
            timer.start()

    def flush(self) -> None:
        with self._lock:
            for kind, group in groupby(self._rows[:], type):
                rows = list(map(vars, group))
                columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
                self._write(Rows(kind, columns))
                del self._rows[: len(rows)]

    def _when_due(self) -> None:
        self._is_timed = False
        # The rows stay, so that the analysis's own thread meets the same error.
        with suppress(Exception):
            self.flush()
