"""Plays drives through the DAQ as one stream without gaps, and reads the response."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.events import Block, Readings
from labctl.core.steps import Play
from labctl.devices.setup import Setup
from labctl.dsp.timeline import Segment, Timeline

from .acquirer import Playback, Played, Task
from .daq_capture import Capture, Origin
from .daq_timing import BLOCK_TIME, QUEUE_TIME, configure


class DaqStream:
    """`sample` is the number of the next sample. Numbers go on through all streams of a run."""

    def __init__(self, setup: Setup, playback: Playback, sample: int) -> None:
        self._setup, self._playback, self.sample = setup, playback, sample
        self.block = 2 * round(BLOCK_TIME * setup.sample_rate / 2)

    def play(self, tasks: Iterator[Task]) -> Iterator[Block | Played | Readings]:
        """Play until `tasks` ends and the last response is in. Each block ends with `raw`."""
        setup, trip, daq = self._setup, self._playback.trip, self._playback.instruments["daq"]
        loopback = _play_of(first := next(tasks)).loopback
        configure(daq, setup, loopback)
        extra = () if loopback else setup.extra_inputs
        scaling, rails = np.array(daq.scaling(), float), daq.rails()
        scaling[0] /= setup.loopback_gain if loopback else setup.input_gain
        source = _Source(chain([first], tasks), Timeline(setup.sample_rate, self.sample), setup)
        daq.write(source.render(round(QUEUE_TIME * setup.sample_rate)))
        origin = Origin(self.sample, self._playback.now())
        daq.start()
        capture, peak = Capture(setup, (setup.input, *extra), scaling, rails, origin), 0.0
        while True:
            while source.placed:
                capture.expect(*source.placed.popleft())
            if not capture.samples_missing:
                return
            previous, peak = peak, capture.peak_within(self.block)
            if peak != previous:
                yield Readings({"drive": peak})
            # Some cards move samples in pairs.
            counts = daq.read(min(self.block, 2 * math.ceil(capture.samples_missing / 2)))
            self.sample += counts.shape[1]
            yield from capture.take(counts)
            raw = dict(zip(("counts", *extra), counts, strict=True))
            # A loopback has no extra inputs, and the columns must stay of one length.
            yield Block(
                "raw", {name: 0 * counts[0] for name in setup.extra_inputs if loopback} | raw
            )
            trip.check_overload(counts[0], rails)
            if not loopback:
                trip.check_input(counts[0], scaling[0])
            daq.write(source.render(counts.shape[1]))


def _play_of(task: Task) -> Play:
    assert isinstance(task.action, Play)
    return task.action


class _Source:
    """The samples at the DAQ's outputs: the tasks' drives end to end, then zeros."""

    def __init__(self, tasks: Iterator[Task], timeline: Timeline, setup: Setup) -> None:
        self._tasks, self._timeline, self._setup = tasks, timeline, setup
        self._written = timeline.stop
        self._segments: deque[Segment] = deque()
        self.placed: deque[tuple[Task, Segment]] = deque()

    def render(self, count: int) -> Floats:
        first, self._written = self._written, self._written + count
        while self._timeline.stop < self._written and (task := next(self._tasks, None)):
            self._segments.append(self._timeline.append(_play_of(task).drive))
            self.placed.append((task, self._segments[-1]))
        samples = np.zeros((len(self._setup.outputs), count))
        for segment in self._segments:
            segment.render(first, samples)
        while self._segments and self._segments[0].stop <= self._written:
            self._segments.popleft()
        if self._setup.drive_gain != 1:
            samples *= 1 / self._setup.drive_gain
        return samples
