"""The hardware of an NI X Series card: converters, buffers and one sample clock."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats

from ..sample_queue import SampleQueue
from ..world import World

TIMEBASE = 100e6
OUTPUTS = ("ao0", "ao1")
INPUTS = tuple(f"ai{n}" for n in range(8))
INPUT_RANGES = (1.0, 2.0, 5.0, 10.0)
OUTPUT_RANGE = 10.0
UNDERFLOW, OVERFLOW = -200290, -200279
# Its converters span 5% more than their range.
_OVER_RANGE = 1.05
_ZERO_COUNT = -7.0
_LONGEST_PIECE = 1 << 17


class Model(NamedTuple):
    product: str
    input_rate: float
    output_rates: tuple[float, float]
    """The highest output rates with one output in use, and with two."""
    is_simultaneous: bool = False
    shares_clock: bool = True
    names_terminals: bool = True
    bits: int = 16


MODELS = {
    "6366": Model("USB-6366 (64 MS) (BNC)", 2e6, (TIMEBASE / 30,) * 2, is_simultaneous=True),
    "6363": Model("USB-6363", 2e6, (TIMEBASE / 35, 2e6)),
    "6212": Model("USB-6212", 400e3, (250e3, 250e3), names_terminals=False),
    "6115": Model(
        "PCI-6115", 10e6, (4e6, 2.5e6), is_simultaneous=True, names_terminals=False, bits=12
    ),
}


@dataclass(eq=False)
class Task:
    session: object
    bits: int
    kind: str = ""
    channels: list[str] = field(default_factory=list)
    range: float = OUTPUT_RANGE
    rate: float | None = None
    """The sample rate, which is None while the task is untimed."""
    clock: str = ""
    trigger: str = ""
    awaits_trigger: bool = False
    regenerates: bool = True
    size: int = 0
    buffer: SampleQueue = field(default_factory=SampleQueue)
    reserved: bool = False
    running: bool = False
    error: int = 0
    """Once set, every call on the task returns it."""
    moved: int = 0

    @property
    def scaling(self) -> list[float]:
        step = _OVER_RANGE * self.range / 2 ** (self.bits - 1)
        return [-_ZERO_COUNT * step, step, 0.0, 0.0]

    def actual_rate(self) -> float:
        """AI rounds the divisor down, and AO to the nearest."""
        assert self.rate is not None
        divisor = TIMEBASE / self.rate
        return TIMEBASE / (round(divisor) if self.kind == "ao" else math.floor(divisor + 1e-9))


class Card:
    def __init__(self, world: World, model: Model, report: Callable[[float], None]) -> None:
        self.world, self.model, self._report = world, model, report
        self.tasks: list[Task] = []
        self.peak = 0.0
        """The peak of what the outputs last gave."""

    def holder(self, kind: str) -> Task | None:
        return next((task for task in self.tasks if task.kind == kind and task.reserved), None)

    def playing(self) -> Task | None:
        task = self.holder("ao")
        is_clocked = task and task.running and task.rate and not task.awaits_trigger
        return task if task and is_clocked and not task.error else None

    def listening(self) -> Task | None:
        """The input task, if a shared clock or a trigger ties it to the output."""
        task, output = self.holder("ai"), self.holder("ao")
        wired = task and (task.clock or (output and output.trigger))
        return task if task and wired and task.running and not task.error else None

    def hold(self, levels: dict[str, float]) -> None:
        """An output keeps its last value, whatever stops it."""
        self.world.held |= levels
        self._show(max(map(abs, self.world.held.values())))

    def pass_time(self, seconds: float) -> None:
        if task := self.playing():
            rate = task.actual_rate()
            wanted = int(seconds * rate)
            seconds = (wanted - self.play(wanted)) / rate
        self.world.advance(seconds)

    def play(self, count: int) -> int:
        """Give this many edges of the clock, or as many as there are samples for."""
        if not (task := self.playing()):
            return 0
        played = count if task.regenerates else min(count, len(task.buffer))
        done = 0
        while done < played:
            volts = task.buffer.take(min(played - done, len(task.buffer), _LONGEST_PIECE))
            if task.regenerates:
                task.buffer.put(volts)
            self._convert(task, np.rint(volts * (32768 / OUTPUT_RANGE)) * (OUTPUT_RANGE / 32768))
            done += volts.shape[1]
        if played < count:
            task.error = UNDERFLOW
            self.hold({})
        return played

    def _convert(self, task: Task, volts: Floats) -> None:
        reader = self.listening()
        seen = reader.channels if reader else []
        readout = self.world.convert(task.channels, volts, task.actual_rate(), seen)
        task.moved += volts.shape[1]
        self.world.held |= dict(zip(task.channels, volts[:, -1].tolist(), strict=True))
        self._show(float(max(volts.max(), -volts.min())))
        if reader and len(reader.buffer) + volts.shape[1] > reader.size:
            reader.error = OVERFLOW
        elif reader:
            reader.buffer.put(_counts(readout, reader))
            reader.moved += volts.shape[1]

    def _show(self, peak: float) -> None:
        if peak != self.peak:
            self.peak = peak
            self._report(peak)


def _counts(volts: Floats, task: Task) -> NDArray[Any]:
    counts: Floats = volts * np.float32(1 / task.scaling[1])
    counts += _ZERO_COUNT
    half = 2 ** (task.bits - 1)
    return np.rint(counts.clip(-half, half - 1, out=counts)).astype(np.int16)
