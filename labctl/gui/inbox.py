"""Holds the engine's events until the next frame. The display may skip; it never holds up a run."""

import threading
from collections import deque
from dataclasses import dataclass, field

from labctl.core.events import Block, Event, Live, Progress, Readings, ScopeFrame
from labctl.core.results import Result

_SHOWN_STREAMS = ("envelope", "signal")
_MOST_BLOCKS = 16
_MOST_EVENTS = 1000


@dataclass
class Frame:
    """What has happened since the last frame. Only the newest result and progress are kept."""

    result: Result | None = None
    scope: Result | None = None
    progress: Progress | None = None
    readings: dict[str, float] = field(default_factory=dict)
    blocks: deque[Block] = field(default_factory=lambda: deque(maxlen=_MOST_BLOCKS))
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=_MOST_EVENTS))


class Inbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._frame = Frame()

    def put(self, event: Event) -> None:
        with self._lock:
            match event:
                case Live(result):
                    self._frame.result = result
                case ScopeFrame(result):
                    self._frame.scope = result
                case Progress():
                    self._frame.progress = event
                case Readings(values):
                    self._frame.readings.update(values)
                case Block(stream):
                    if stream in _SHOWN_STREAMS:
                        self._frame.blocks.append(event)
                case _:
                    self._frame.events.append(event)

    def take(self) -> Frame:
        with self._lock:
            frame, self._frame = self._frame, Frame()
        return frame
