"""Keeps slow work off the window's thread, because a frozen window would end a run."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from qtpy.QtCore import QObject, Qt, Signal

from labctl.core.errors import Stopped

_Value = TypeVar("_Value")


class _Call(NamedTuple):
    work: Callable[[], Any]
    then: Callable[[Any], object]


class BackgroundTask(QObject):
    """Runs one call at a time on another thread. Of the calls that wait, it keeps only the newest.

    The callbacks `then` and `failed` run in the window's thread. A result is dropped if a newer
    call is waiting. A `live` task keeps it, because its calls may always come faster than results.
    """

    _answered = Signal(object, object)

    def __init__(
        self, owner: QObject, failed: Callable[[Exception], object], live: bool = False
    ) -> None:
        super().__init__(owner)
        self._failed, self._live = failed, live
        self._running: _Call | None = None
        self._waiting: _Call | None = None
        self._wanted = False
        self._answered.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._wanted or self._waiting is not None

    def run(self, work: Callable[[], _Value], then: Callable[[_Value], object]) -> None:
        self._waiting = _Call(work, then)
        self._wanted &= self._live
        self._start_next()

    def cancel(self) -> None:
        self._waiting, self._wanted = None, False

    def _start_next(self) -> None:
        if self._waiting and not self._running:
            self._running, self._waiting, self._wanted = self._waiting, None, True
            threading.Thread(target=self._work, args=[self._running.work], daemon=True).start()

    def _work(self, work: Callable[[], object]) -> None:
        try:
            answer: tuple[object, Exception | None] = work(), None
        except Exception as error:
            answer = None, error
        # The window may be gone by now.
        with suppress(RuntimeError):
            self._answered.emit(*answer)

    def _deliver(self, value: object, error: Exception | None) -> None:
        call, wanted = self._running, self._wanted
        self._running, self._wanted = None, False
        self._start_next()
        if call and wanted:
            self._failed(error) if error else call.then(value)


def cancel_check(cancelled: threading.Event, message: str = "") -> Callable[[], None]:
    """Return a `check_cancelled` callback, which raises Stopped once the event is set."""

    def check_cancelled() -> None:
        if cancelled.is_set():
            raise Stopped(message)

    return check_cancelled
