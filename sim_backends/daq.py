"""A simulated streaming DAQ: 16 bits each way, outputs of +/-10 V, with a finite output queue."""

import time
from collections.abc import Sequence

import numpy as np

from labctl.core.arrays import Counts, Floats
from labctl.core.errors import GapError, InstrumentError

from .instruments import Simulated
from .sample_queue import SampleQueue
from .world import World

_RANGE = 10.0
_FULL_SCALE = 32768


class SimulatedDaq(Simulated):
    """The device answers when samples are read. In real time, a late writer underflows."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._queue = SampleQueue()
        self._running = False
        self._rate, self._input_range = 0.0, _RANGE
        self._inputs: Sequence[str] = ("",)
        self._outputs: Sequence[str] = ()

    def settings(self) -> dict[str, object]:
        return {"range": self._input_range, "bits": 16, "scaling": self.scaling()}

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"drive": (-_RANGE, _RANGE)}

    def configure(
        self, rate: float, outputs: Sequence[str], inputs: Sequence[str], volts: float
    ) -> None:
        self._rate, self._outputs, self._inputs, self._input_range = rate, outputs, inputs, volts

    def scaling(self) -> Sequence[Sequence[float]]:
        return [(0.0, self._input_range / _FULL_SCALE)] * len(self._inputs)

    def rails(self) -> tuple[int, int]:
        return -_FULL_SCALE, _FULL_SCALE - 1

    def write(self, samples: Floats) -> None:
        if not -_RANGE <= samples.min() <= samples.max() <= _RANGE:
            raise InstrumentError(f"the DAQ's outputs reach only {_RANGE:g} V")
        self._check_underflow(0)
        self._queue.put(samples)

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
        counts *= _FULL_SCALE / self._input_range
        return np.rint(counts.clip(*self.rails(), out=counts)).astype(np.int16)

    def make_safe(self) -> None:
        # Whatever the wall clock has reached has been played, whether or not it was read.
        played = min(len(self._queue), int(self.world.lag() * self._rate))
        if self._running and played > 0:
            self._play(played)
        self._queue, self._running = SampleQueue(), False

    def _check_underflow(self, wanted: int) -> None:
        if self._running and len(self._queue) < max(wanted, self.world.lag() * self._rate):
            raise GapError("the DAQ's output queue ran dry: the computer did not keep up")

    def _play(self, count: int) -> Floats:
        volts = self._queue.take(count)
        volts *= _FULL_SCALE / _RANGE
        np.rint(volts, out=volts)
        volts *= _RANGE / _FULL_SCALE
        return self.world.convert(self._outputs, volts, self._rate, self._inputs)
