"""Takes what an analysis yields, and turns it into messages for the run's file."""

import time
from collections.abc import Callable

from labctl.core.errors import InputError, explain
from labctl.core.results import Result, Row, Rows
from labctl.engine.ipc.messages import ResultsSoFar
from labctl.storage.plot_json import encode_plots

from .request import Request
from .tables import RowBatches, TableRows, Tables, as_table_rows

_MOST_WARNINGS = 20
_SAVE_INTERVAL = 1.0


class RunResults:
    """The tables, the newest result and the warnings of a run. `send` writes to its file."""

    def __init__(self, request: Request, send: Callable[[object], None]) -> None:
        self._send = send
        self.tables = Tables(request.experiment.schemas(), request.stored_tables())
        self._batches = RowBatches(self._write)
        self._batched_kinds: set[type] = set()
        self._result: Result | None = None
        self._warnings: list[str] = []
        self._saved_at: float | None = None

    def add_rows(self, item: object) -> None:
        if type(item) in self._batched_kinds:
            self._batches.add(item)  # type: ignore[arg-type]
        elif isinstance(item, Row | Rows | TableRows):
            self._batches.flush()
            self._write(item)
            # A text that is too long must not take the rows before it along.
            if isinstance(item, Row) and str not in map(type, vars(item).values()):
                self._batched_kinds.add(type(item))
        else:
            raise InputError(f"analyse yields a Result or a Row, not {item!r:.80}")

    def flush_rows(self) -> None:
        self._batches.flush()

    def replace_result(self, result: Result) -> bool:
        """Return whether it is time to save it. A lone result is saved only with the run's end."""
        self._result, self._saved_at = result, self._saved_at or time.monotonic()
        if is_due := time.monotonic() - self._saved_at > _SAVE_INTERVAL:
            self._saved_at = time.monotonic()
        return is_due

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings = [*self._warnings[: _MOST_WARNINGS - 1], text]

    def encoded_plots(self) -> bytes:
        """A plot that fails costs a warning, and not the run."""
        try:
            return encode_plots(self._result.plots()) if self._result else b""
        except Exception as error:
            self.warn(f"The plots could not be kept: {explain(error)}")
            return b""

    def so_far(self, bench_time: float | None) -> ResultsSoFar:
        results = self._result.values() if self._result else {}
        units = self._result.units() if self._result else {}
        if bench_time is not None:
            results["bench_time"], units["bench_time"] = round(bench_time, 9), "s"
        own = results.pop("warnings", None) or []
        results["warnings"] = [*(own if isinstance(own, list) else [own]), *self._warnings]
        return ResultsSoFar(results, units)

    def _write(self, item: Row | Rows | TableRows) -> None:
        for message in self.tables.messages(as_table_rows(item)):
            self._send(message)
