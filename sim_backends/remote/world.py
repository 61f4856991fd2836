"""The simulated world, as seen from a process other than the emulators'."""

import threading
import time
from functools import partial
from typing import Any, cast

from labctl.bench import BenchFile, Setup
from labctl.bench.instruments.roles import Instrument
from labctl.core.recorded import Part

from ..instruments import SimulatedOperator
from .connection import Connection
from .nidaqmx_shim import Shim


class RemoteWorld:
    def __init__(self, file: BenchFile) -> None:
        assert file.emulator is not None
        self._connection = Connection(file.emulator)
        self.realtime = True
        self._now = self._asked_at = 0.0
        self._call("advance", 0)
        self._shim = Shim(self._connection, self._set_clock)

    def now(self) -> float:
        return self._now + (time.perf_counter() - self._asked_at if self.realtime else 0.0)

    def sleep(self, seconds: float, wake: threading.Event | None = None) -> None:
        if self.realtime:
            (wake or threading.Event()).wait(seconds)
        else:
            self._call("advance", seconds)

    def mount(self, name: str, setup: Setup, seed: int, realtime: bool, first_unit: int) -> None:
        """The emulators keep their own set-ups, so a gain that is stated wrongly here shows."""
        self._call("mount", name, seed, realtime, first_unit)
        self.realtime = realtime

    def instrument(self, role: str) -> Instrument:
        return cast(Instrument, _Remote(partial(self._call, "instrument", role)))

    def mirror(self, role: str, manual: Instrument) -> Instrument:
        advance = partial(self._call, "advance")
        return cast(Instrument, SimulatedOperator(manual, self.instrument(role), advance))

    def close(self) -> None:
        self._shim.remove()
        self._connection.close()

    def _call(self, name: str, *arguments: object) -> Any:
        (value, now), _ = self._connection.call(name, *arguments)
        self._set_clock(now)
        return value

    def _set_clock(self, now: float) -> None:
        self._now, self._asked_at = now, time.perf_counter()


class _Remote:
    by_hand = False

    def __init__(self, call: Any) -> None:
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, name)

    def load(self, index: int) -> Part:
        return Part(*self._call("load", index))

    def response(self, frequency: float) -> complex:
        return complex(*self._call("response", frequency))

    def close(self) -> None:
        pass
