"""Cuts a stream of raw counts into the envelope, nodes and signal of each drive played.

Every value is taken at a sample number that the drive fixes, so block boundaries leave no trace.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
from numpy.polynomial.polynomial import polyval

from labctl.core.arrays import Columns, Complexes, Counts, Floats, Integers
from labctl.core.drives import Carrier
from labctl.core.events import Block
from labctl.dsp import LONGEST_WINDOW, Demodulator, Segment

from labctl.engine.plan.validation import Task

UNRECORDED = -1
"""The unit of rows that are only watched, as when drives are repeated after a pause."""


@dataclass
class _Pending:
    task: Task
    segment: Segment
    demodulator: Demodulator | None
    done: int
    clipped: int = 0
    extra_clipped: set[str] = field(default_factory=set)

    @property
    def reach(self) -> int:
        return self.demodulator.reach if self.demodulator else 0


@dataclass(frozen=True)
class Played:
    """All blocks of this task have been given."""

    task: Task
    clipped: int
    extra_clipped: set[str]


@dataclass(frozen=True)
class Origin:
    """A stream's first sample: its number among the run's samples, and its time."""

    sample: int
    time: float


class Capture:
    def __init__(
        self,
        rate: float,
        scaling: Floats,
        rails: tuple[int, int],
        delay: float,
        origin: Origin,
        extra: Sequence[str] = (),
    ) -> None:
        """`delay` is in samples. `scaling` has a row for the input, and one for each `extra`."""
        self._extra, self._rails = list(enumerate(extra, 1)), rails
        self._rate, self._scaling, self._origin = rate, scaling, origin
        self._shift = round(delay)
        self._delay_left = delay - self._shift
        self._pending: deque[_Pending] = deque()
        # Samples are numbered by when the device gave them. `_end` is the first not yet seen.
        self._counts: Counts = np.empty((len(scaling), 0), np.int16)
        self._end = origin.sample - self._shift
        self._reads_to = origin.sample

    @property
    def samples_missing(self) -> int:
        """How many more input samples complete every drive expected so far."""
        return self._reads_to - self._end if self._pending else 0

    def peak_within(self, samples: int) -> float:
        """Of the drives whose response the next samples hold."""
        begun = takewhile(
            lambda pending: pending.segment.start <= self._end + samples, self._pending
        )
        return max((pending.segment.drive.peak for pending in begun), default=0.0)

    def expect(self, task: Task, segment: Segment) -> None:
        demodulator = None
        if isinstance(segment.drive, Carrier):
            reference = segment.oscillator.delayed(self._delay_left)
            demodulator = Demodulator(reference, self._scaling[0, 1])
        self._pending.append(pending := _Pending(task, segment, demodulator, segment.start))
        self._reads_to = max(self._reads_to, segment.stop + pending.reach)

    def take(self, counts: Counts) -> Iterator[Block | Played]:
        if not self._counts.size:
            # The first window reaches back before the stream, where the input is taken as steady.
            self._counts = counts[:, :1].repeat(LONGEST_WINDOW, axis=1)
        self._counts = np.hstack((self._counts[:, -LONGEST_WINDOW:], counts))
        self._end += counts.shape[1]
        while self._pending:
            pending = self._pending[0]
            stop = min(pending.segment.stop, self._end - pending.reach)
            if stop > pending.done:
                yield from self._record(pending, pending.done, stop)
            pending.done = max(pending.done, stop)
            if pending.done < pending.segment.stop:
                return
            self._pending.popleft()
            if pending.task.unit is not None:
                yield self._summary(pending)
            yield Played(pending.task, pending.clipped, pending.extra_clipped)

    def _record(self, pending: _Pending, start: int, stop: int) -> Iterator[Block]:
        first = self._end - self._counts.shape[1]
        counts = (every := self._counts[:, start - first : stop - first])[0]
        pending.extra_clipped |= {name for row, name in self._extra if self._clipped(every[row])}
        pending.clipped += self._clipped(counts)
        segment, demodulator = pending.segment, pending.demodulator
        if demodulator is None or pending.task.in_full:
            volts = [
                polyval(row.astype(np.float64), scaling).astype(np.float32)
                for row, scaling in zip(every, self._scaling, strict=True)
            ]
            when = self._when(pending, np.arange(start, stop))
            yield Block("signal", when | {"volts": volts[0]})
            if self._extra:
                yield Block("extra_signals", when | {name: volts[row] for row, name in self._extra})
        if demodulator is None:
            return
        step = demodulator.decimation
        grid = np.arange(start + (segment.start - start) % step, stop, step)
        if len(grid):
            when = self._when(pending, grid)
            extra: Columns = {}
            yield Block(
                "envelope", when | _quadratures(demodulator.at(grid, self._counts[0], first))
            )
            for row, name in self._extra:
                envelope = demodulator.at(grid, self._counts[row], first)
                envelope *= float(self._scaling[row, 1] / self._scaling[0, 1])
                extra |= _quadratures(envelope, f"{name}_")
            if extra:
                yield Block("extra_envelopes", when | extra)
        low, high = np.searchsorted(segment.edges[1:], (start, stop), side="right")
        if high > low:
            ends = segment.edges[low + 1 : high + 1]
            nodes = _quadratures(demodulator.at(ends, self._counts[0], first))
            drive = segment.drive.volts[low:high].astype(np.float32)
            yield Block("nodes", self._when(pending, ends) | {"drive": drive} | nodes)

    def _clipped(self, counts: Counts) -> int:
        low, high = self._rails
        if low < counts.min() and counts.max() < high:
            return 0
        return int(np.count_nonzero((counts <= low) | (counts >= high)))

    def _summary(self, pending: _Pending) -> Block:
        segment = pending.segment
        drive = segment.drive
        row = {
            "duration": drive.duration,
            "frequency": drive.frequency if isinstance(drive, Carrier) else 0.0,
            "peak": drive.peak,
            "first_sample": segment.start + self._shift,
            "clipped": pending.clipped,
        }
        when = self._when(pending, segment.edges[:1])
        return Block("plays", when | {name: np.array([value]) for name, value in row.items()})

    def _when(self, pending: _Pending, samples: Integers) -> Columns:
        unit = pending.task.unit
        return {
            "unit": np.full(len(samples), UNRECORDED if unit is None else unit, np.int32),
            "time": self._origin.time + (samples - self._origin.sample) / self._rate,
        }


def _quadratures(envelope: Complexes, prefix: str = "") -> Columns:
    return {f"{prefix}x": envelope.real, f"{prefix}y": envelope.imag}
