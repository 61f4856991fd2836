"""The results and warnings of a run so far, in the form that its file keeps."""

import time

from labctl.core.errors import explain
from labctl.core.results import Result
from labctl.storage.plots import encode_plots

from labctl.engine.ipc.messages import Interim

_MOST_WARNINGS = 20
_SAVE_INTERVAL = 1.0


class Findings:
    def __init__(self) -> None:
        self.result: Result | None = None
        self._warnings: list[str] = []
        self._saved_at: float | None = None

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings = [*self._warnings[: _MOST_WARNINGS - 1], text]

    def due_for_saving(self) -> bool:
        """True about once a second from the first result on. A lone one is saved with the end."""
        self._saved_at = self._saved_at or time.monotonic()
        if due := time.monotonic() - self._saved_at > _SAVE_INTERVAL:
            self._saved_at = time.monotonic()
        return due

    def plots(self) -> bytes:
        """A plot that fails costs a warning, and not the run."""
        try:
            return encode_plots(self.result.plots()) if self.result else b""
        except Exception as error:
            self.warn(f"The plots could not be kept: {explain(error)}")
            return b""

    def summary(self, bench_time: float | None) -> Interim:
        results = self.result.values() if self.result else {}
        units = self.result.units() if self.result else {}
        if bench_time is not None:
            results["bench_time"], units["bench_time"] = round(bench_time, 9), "s"
        own = results.pop("warnings", None) or []
        results["warnings"] = [*(own if isinstance(own, list) else [own]), *self._warnings]
        return Interim(results, units)
