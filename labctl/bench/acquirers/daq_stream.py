"""Plays drives through the DAQ as one stream without gaps, and reads the response."""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from labctl.bench import Setup
from labctl.bench.safety.requirements import configure_daq
from labctl.bench.instruments.roles import Daq
from labctl.core.arrays import Floats
from labctl.core.events import Block, Readings
from labctl.core.steps import Play
from labctl.dsp import Segment, Timeline

from labctl.engine.plan.validation import Task
from .daq_capture import Capture, Origin, Played

# A block is the delay of a stop and of a live result. The queue is the stall that is survived.
BLOCK_TIME = 0.025
QUEUE_TIME = 0.5


class Player:
    """`now` gives the run's time. Samples are numbered through all streams of the run."""

    def __init__(self, setup: Setup, now: Callable[[], float], first_sample: int = 0) -> None:
        self._setup, self._now = setup, now
        self._sample = first_sample
        self.running = False
        self.block = 2 * round(BLOCK_TIME * setup.sample_rate / 2)

    def stream(
        self, daq: Daq, tasks: Iterator[Task], loopback: bool = False
    ) -> Iterator[Block | Played | Readings]:
        """Play until `tasks` ends and the last response is in. Each block ends with `raw`."""
        setup = self._setup
        configure_daq(daq, setup, loopback)
        extra = () if loopback else setup.extra_inputs
        self.scaling = scaling = np.array(daq.scaling(), float)
        self.rails = daq.rails()
        scaling[0] /= setup.loopback_gain if loopback else setup.input_gain
        source = _Source(tasks, Timeline(setup.sample_rate, self._sample), setup)
        daq.write(source.render(round(QUEUE_TIME * setup.sample_rate)))
        origin = Origin(self._sample, self._now())
        daq.start()
        self.running = True
        capture = Capture(
            setup.sample_rate, scaling, self.rails, setup.delay_samples, origin, extra
        )
        peak = 0.0
        while True:
            while source.placed:
                capture.expect(*source.placed.popleft())
            if not capture.samples_missing:
                break
            previous, peak = peak, capture.peak_within(self.block)
            if peak != previous:
                yield Readings({"drive": peak})
            # Some cards move samples in pairs.
            counts = daq.read(min(self.block, 2 * math.ceil(capture.samples_missing / 2)))
            self._sample += counts.shape[1]
            yield from capture.take(counts)
            raw = dict(zip(("counts", *extra), counts, strict=True))
            # A loopback has no extra inputs, and the columns must stay of one length.
            yield Block(
                "raw", {name: 0 * counts[0] for name in setup.extra_inputs if loopback} | raw
            )
            daq.write(source.render(counts.shape[1]))
        daq.make_safe()
        self.running = False
        yield Readings({"drive": 0.0})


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
            assert isinstance(task.action, Play)
            self._segments.append(self._timeline.append(task.action.drive))
            self.placed.append((task, self._segments[-1]))
        samples = np.zeros((len(self._setup.outputs), count))
        for segment in self._segments:
            segment.render(first, samples)
        while self._segments and self._segments[0].stop <= self._written:
            self._segments.popleft()
        if self._setup.drive_gain != 1:
            samples *= 1 / self._setup.drive_gain
        return samples
