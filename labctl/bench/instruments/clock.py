"""The bench's clock. Settling and dwell use it, so that a simulated hour takes seconds."""

import threading
import time
from typing import Protocol


class Clock(Protocol):
    @property
    def realtime(self) -> bool:
        """Whether time passes by itself."""

    def now(self) -> float: ...

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        """Let time pass, ending early if `wake` is set."""


class WallClock:
    realtime = True

    def now(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        (wake or threading.Event()).wait(seconds)
