"""How each of the two processes learns that the other hangs."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

_INTERVAL = 0.25


@dataclass(frozen=True)
class Beat:
    pass


class Heartbeat:
    """Calls `beat` all the time, and `on_silence` when `hear` has not been called for long.

    Silence is counted in ticks, not read from a clock, so that a stall of this process itself is
    not blamed on the other. `beat` has a thread of its own, as it blocks when the other hangs.
    """

    def __init__(
        self,
        beat: Callable[[], None],
        time_limit: Callable[[], float],
        on_silence: Callable[[], None],
    ) -> None:
        self._silence = 0.0
        self._time_limit, self._on_silence = time_limit, on_silence
        self._ended = threading.Event()
        for name, action in {"heartbeat": beat, "watchdog": self._listen}.items():
            threading.Thread(target=self._repeat, args=(action,), name=name, daemon=True).start()

    def hear(self) -> None:
        self._silence = 0.0

    def end(self) -> None:
        self._ended.set()

    def _listen(self) -> None:
        self._silence += _INTERVAL
        if self._silence > self._time_limit():
            self.hear()
            self._on_silence()

    def _repeat(self, action: Callable[[], None]) -> None:
        while not self._ended.wait(_INTERVAL):
            action()
