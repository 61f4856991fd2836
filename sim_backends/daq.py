"""A simulated streaming DAQ: 16 bits over +/-10 V each way, with a finite output queue."""

import time
from collections import deque
from typing import Any

import numpy as np

from labctl.bench import Station
from labctl.core.arrays import Counts, Floats
from labctl.core.errors import GapError, InstrumentError

from .instruments import Simulated

_RANGE = 10.0
_VOLTS_PER_COUNT = _RANGE / 32768


class SimulatedDaq(Simulated):
    """The device answers when samples are read. In real time, a late writer underflows."""

    def __init__(self, station: Station, options: Any) -> None:
        super().__init__(station, options)
        self._queue: deque[Floats] = deque()
        self._queued = 0
        self._running = False
        self._rate = 0.0

    def settings(self) -> dict[str, object]:
        return {"range": _RANGE, "bits": 16, "scaling": self.scaling()}

    def configure(self, rate: float, outputs: int) -> None:
        self._rate = rate

    def scaling(self) -> tuple[float, ...]:
        return 0.0, _VOLTS_PER_COUNT

    def write(self, samples: Floats) -> None:
        if not -_RANGE <= samples.min() <= samples.max() <= _RANGE:
            raise InstrumentError(f"the DAQ's outputs reach only {_RANGE:g} V")
        self._check_underflow(0)
        self._queue.append(samples)
        self._queued += samples.shape[1]

    def start(self) -> None:
        self._running = True
        self.world.keep_pace_from_now()

    def read(self, count: int) -> Counts:
        if not self._running:
            raise InstrumentError("the DAQ has not been started")
        self._check_underflow(count)
        if self.world.realtime:
            time.sleep(max(0.0, count / self._rate - self.world.lag()))
        counts = self._play(count)
        counts *= 1 / _VOLTS_PER_COUNT
        return np.rint(counts.clip(-32768, 32767, out=counts)).astype(np.int16)[np.newaxis]

    def make_safe(self) -> None:
        # Whatever the wall clock has reached has been played, whether or not it was read.
        played = min(self._queued, int(self.world.lag() * self._rate))
        if self._running and played > 0:
            self._play(played)
        self._queue.clear()
        self._queued, self._running = 0, False

    def _check_underflow(self, wanted: int) -> None:
        if self._running and self._queued < max(wanted, self.world.lag() * self._rate):
            raise GapError("the DAQ's output queue ran dry: the computer did not keep up")

    def _play(self, count: int) -> Floats:
        pieces, missing = [], count
        while missing:
            piece = self._queue.popleft()
            if piece.shape[1] > missing:
                self._queue.appendleft(piece[:, missing:])
            pieces.append(piece[:, :missing])
            missing -= pieces[-1].shape[1]
        self._queued -= count
        volts = np.concatenate(pieces, axis=1)
        volts *= 1 / _VOLTS_PER_COUNT
        np.rint(volts, out=volts)
        volts *= _VOLTS_PER_COUNT
        return self.world.respond(volts, self._rate)
