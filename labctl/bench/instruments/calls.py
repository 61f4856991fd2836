"""Every call to an instrument goes through here: one at a time, logged, and timed."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from labctl.core.errors import Stopped, explain

Log = Callable[[str, str], None]
"""Takes a kind of journal entry, and its text."""

STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
"""Once a thread's event is set, nothing more that it says reaches an instrument."""

_QUIET = ContextVar("quiet", default=False)
# Samples are logged as streams, and these queries as the run's header.
_UNLOGGED = {"write", "read", "scaling", "rails", "identity", "settings", "reach"}


@contextmanager
def unlogged() -> Iterator[None]:
    """Leave commands out of the journal. Polling logs its readings instead."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


class LoggedInstrument:
    """Stands in for `instrument`. `time_limit` is how long a call may last without any traffic."""

    def __init__(self, role: str, log: Log, time_limit: float) -> None:
        self.instrument: Any = None
        self.lock = threading.RLock()
        self._role, self._log, self._time_limit = role, log, time_limit
        self._heard: float | None = None

    @property
    def hung(self) -> bool:
        heard = self._heard
        return heard is not None and time.monotonic() - heard > self._time_limit

    def exchanged(self, text: str) -> None:
        """A line is about to go out (<) or has come in (>)."""
        if text.startswith("<"):
            _check_stop()
        self._heard = self._heard and time.monotonic()
        self._note("exchange", f"{self._role} {text}")

    @contextmanager
    def timed(self, extra: float = 0) -> Iterator[None]:
        """`extra` extends the time limit until the first traffic."""
        nested, self._heard = self._heard is not None, time.monotonic() + extra
        try:
            yield
        finally:
            self._heard = time.monotonic() if nested else None

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.instrument, name)
        if not callable(member):
            return member

        def call(*arguments: object) -> object:
            with self.lock, self.timed():
                _check_stop()
                if name in _UNLOGGED:
                    return member(*arguments)
                command = f"{self._role}.{name}({', '.join(map(str, arguments))})"
                try:
                    answer = member(*arguments)
                except Exception as error:
                    self._note("command", f"{command} failed: {explain(error) or 'stopped'}")
                    raise
                self._note("command", command if answer in (None, "") else f"{command} -> {answer}")
                return answer

        return call

    def _note(self, kind: str, text: str) -> None:
        if not _QUIET.get():
            self._log(kind, text)


def _check_stop() -> None:
    if (stop := STOP.get()) and stop.is_set():
        raise Stopped
