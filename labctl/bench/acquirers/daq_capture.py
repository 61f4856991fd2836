"""Cuts a stream of raw counts into the envelope, nodes and signal of each drive played.

Every value is taken at a sample number that the drive fixes, so block boundaries leave no trace.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from labctl.core.arrays import Columns, Complexes, Counts, Floats, Integers
from labctl.core.drives import Carrier, Demodulator
from labctl.core.events import Block
from labctl.core.recorded import demodulator_stream
from labctl.core.steps import Play
from labctl.devices.setup import Setup
from labctl.dsp.demodulation import IqFilter
from labctl.dsp.oscillator import Oscillator
from labctl.dsp.timeline import Segment

from .acquirer import UNRECORDED, Played, Task
from .daq_timing import filter_for

# This covers the longest filter that a carrier has by default.
_LEAST_HISTORY = 8192
_RESPONSE = Demodulator("response")


class Origin(NamedTuple):
    """A stream's first sample: its number among the run's samples, and its time."""

    sample: int
    time: float


class _Output(NamedTuple):
    """A demodulator at work on one drive. Outputs of one stream share their times."""

    stream: str
    prefix: str
    """The names of its columns begin with this."""
    row: int
    """The row of its input among the counts."""
    filter: IqFilter
    row_step: int


@dataclass
class _Pending:
    task: Task
    segment: Segment
    outputs: list[_Output]
    keeps_samples: bool
    reach: int
    """The samples to either side of a row that its filters read."""
    done: int
    clipped: Counter[str] = field(default_factory=Counter)


class Capture:
    """`scaling` has a row for each of `inputs`, of which the first is the device's response."""

    def __init__(
        self,
        setup: Setup,
        inputs: Sequence[str],
        scaling: Floats,
        rails: tuple[int, int],
        origin: Origin,
    ) -> None:
        self._inputs, self._scaling, self._rails = inputs, scaling, rails
        self._rate, self._origin = setup.sample_rate, origin
        self._shift = round(setup.delay_samples)
        self._delay_left = setup.delay_samples - self._shift
        self._pending: deque[_Pending] = deque()
        # Samples are numbered by when the device gave them. `_end` is the first not yet seen.
        self._counts: Counts = np.empty((len(scaling), 0), np.int16)
        self._history = _LEAST_HISTORY
        self._end = origin.sample - self._shift
        self._reads_to = origin.sample

    @property
    def samples_missing(self) -> int:
        """How many more input samples complete every drive expected so far."""
        return self._reads_to - self._end if self._pending else 0

    def peak_within(self, samples: int) -> float:
        """Return the peak voltage of the drives whose response the next samples hold."""
        begun = takewhile(
            lambda pending: pending.segment.start <= self._end + samples, self._pending
        )
        return max((pending.segment.drive.peak for pending in begun), default=0.0)

    def expect(self, task: Task, segment: Segment) -> None:
        step = task.action
        assert isinstance(step, Play)
        outputs: list[_Output] = []
        if has_carrier := isinstance(step.drive, Carrier):
            outputs.append(response := self._output(_RESPONSE, "envelope", step, segment))
            outputs += [
                response._replace(stream="extra_envelopes", prefix=f"{name}_", row=row)
                for row, name in enumerate(self._inputs[1:], 1)
            ]
        for each in step.demodulators:
            outputs.append(self._output(each, demodulator_stream(each.name), step, segment))
        reach = max((output.filter.reach for output in outputs), default=0)
        keeps_samples = step.keep_samples or not has_carrier
        self._pending.append(_Pending(task, segment, outputs, keeps_samples, reach, segment.start))
        self._reads_to = max(self._reads_to, segment.stop + reach)
        self._history = max(self._history, 2 * reach)

    def take(self, counts: Counts) -> Iterator[Block | Played]:
        past = self._counts[:, -self._history :] if self._counts.size else counts[:, :1]
        if (lacking := self._history - past.shape[1]) > 0:
            # The first window reaches back before the stream, where the input is taken as steady.
            past = np.pad(past, ((0, 0), (lacking, 0)), "edge")
        self._counts = np.hstack((past, counts))
        self._end += counts.shape[1]
        while self._pending:
            pending = self._pending[0]
            stop = min(pending.segment.stop, self._end - pending.reach)
            if stop > pending.done:
                yield from self._record(pending, pending.done, stop)
            pending.done = max(pending.done, stop)
            if pending.done < pending.segment.stop:
                return
            first = self._pending.popleft().segment.start
            start = self._origin.time + (first - self._origin.sample) / self._rate
            yield Played(pending.task, start, first + self._shift, +pending.clipped)

    def _output(self, wanted: Demodulator, stream: str, step: Play, segment: Segment) -> _Output:
        if wanted.frequency:
            oscillator = Oscillator().retuned(wanted.frequency / self._rate, at=0)
        else:
            oscillator = segment.oscillator.multiplied(wanted.harmonic)
        window, row_step = filter_for(wanted, step.frequency_of_drive, self._rate)
        band_pass = IqFilter(oscillator.delayed(self._delay_left), window, self._scaling[0, 1])
        row = self._inputs.index(wanted.input) if wanted.input else 0
        return _Output(stream, "", row, band_pass, row_step)

    def _record(self, pending: _Pending, start: int, stop: int) -> Iterator[Block]:
        segment, first = pending.segment, self._end - self._counts.shape[1]
        counts = self._counts[:, start - first : stop - first]
        for name, row in zip(self._inputs, counts, strict=True):
            pending.clipped[name] += self._clipped(row)
        if pending.keeps_samples:
            volts = {
                name: polyval(row.astype(np.float64), scaling).astype(np.float32)
                for name, row, scaling in zip(self._inputs, counts, self._scaling, strict=True)
            }
            when = self._when(pending, np.arange(start, stop))
            yield Block("signal", when | {"volts": volts.pop(self._inputs[0])})
            if volts:
                yield Block("extra_signals", when | volts)
        streams: dict[str, Columns] = {}
        for output in pending.outputs:
            grid = np.arange(
                start + (segment.start - start) % output.row_step, stop, output.row_step
            )
            if len(grid):
                if output.stream not in streams:
                    streams[output.stream] = self._when(pending, grid)
                streams[output.stream] |= self._demodulate(output, grid, first)
        yield from (Block(stream, columns) for stream, columns in streams.items())
        low, high = np.searchsorted(segment.edges[1:], (start, stop), side="right")
        if high > low and isinstance(segment.drive, Carrier):
            ends = segment.edges[low + 1 : high + 1]
            nodes = self._demodulate(pending.outputs[0], ends, first)
            drive = segment.drive.volts[low:high].astype(np.float32)
            yield Block("nodes", self._when(pending, ends) | {"drive": drive} | nodes)

    def _demodulate(self, output: _Output, samples: Integers, first: int) -> Columns:
        envelope: Complexes = output.filter.at(samples, self._counts[output.row], first)
        if output.row:
            envelope *= float(self._scaling[output.row, 1] / self._scaling[0, 1])
        return {f"{output.prefix}x": envelope.real, f"{output.prefix}y": envelope.imag}

    def _clipped(self, counts: Counts) -> int:
        low, high = self._rails
        if low < counts.min() and counts.max() < high:
            return 0
        return int(np.count_nonzero((counts <= low) | (counts >= high)))

    def _when(self, pending: _Pending, samples: Integers) -> Columns:
        unit = pending.task.unit
        return {
            "unit": np.full(len(samples), UNRECORDED if unit is None else unit, np.int32),
            "time": self._origin.time + (samples - self._origin.sample) / self._rate,
        }
