"""Holds the engine's events until the next frame. The display may skip; it never holds up a run."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from labctl.core.events import Block, Event, Live, Progress, Readings, ScopeFrame
from labctl.core.results import Result
from labctl.engine import Job

_SHOWN_STREAMS = ("envelope", "signal")
_MOST_BLOCKS = 16
_MOST_EVENTS = 1000


@dataclass
class Frame:
    """A frame holds the events since the last redraw, with only the newest result and progress."""

    new_job: Job | None = None
    """The run that began before the frame's other events."""
    result: Result | None = None
    scope: Result | None = None
    progress: Progress | None = None
    readings: dict[str, float] = field(default_factory=dict)
    blocks: deque[Block] = field(default_factory=lambda: deque(maxlen=_MOST_BLOCKS))
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=_MOST_EVENTS))


class EventBuffer:
    def __init__(self, running: Callable[[], Job | None]) -> None:
        """`running` gives the run in progress. A queue starts those without the window."""
        self._running = running
        self._lock = threading.Lock()
        self._frames = [Frame()]
        self._job: Job | None = None

    def put(self, event: Event) -> None:
        with self._lock:
            frame = self._open_frame()
            match event:
                case Live(result):
                    frame.result = result
                case ScopeFrame(result):
                    frame.scope = result
                case Progress():
                    frame.progress = event
                case Readings(values):
                    frame.readings.update(values)
                case Block(stream):
                    if stream in _SHOWN_STREAMS:
                        frame.blocks.append(event)
                case _:
                    frame.events.append(event)

    def take(self) -> list[Frame]:
        """Return one frame, and another for each run that has begun."""
        with self._lock:
            self._open_frame()
            frames, self._frames = self._frames, [Frame()]
        return frames

    def _open_frame(self) -> Frame:
        if (job := self._running()) and job is not self._job:
            self._job = job
            self._frames.append(Frame(job))
        return self._frames[-1]
