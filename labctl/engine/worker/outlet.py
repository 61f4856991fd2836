"""Where the worker's events go: to the run file, and to the front without waiting for it."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from labctl.core.events import Block, Instruction, Notice, Paused, Prompt, Readings
from labctl.storage import RunLog

from ..messages import Interim, Pipe, UnitDone


class Outlet:
    def __init__(self, pipe: Pipe) -> None:
        self.log: RunLog | None = None
        self.run_time: Callable[[], float] = lambda: 0.0
        self._pipe = pipe
        self._outbox: SimpleQueue[object] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, name="sender")
        self._sender.start()

    def emit(self, message: object) -> None:
        self.record(message)
        self._outbox.put(message)

    def record(self, message: object) -> None:
        """Put it in the run file alone."""
        match message:
            case Block(stream, columns) if log := self.log:
                log.append(stream, columns)
            case Notice(text, warning):
                self.journal("warning" if warning else "notice", text=text)
            case Instruction(text):
                self.journal("instruction", text=text)
            case Interim(results):
                self.journal("results", results=results)
            case Prompt(text):
                self.journal("prompt", text=text)
            case Paused(paused):
                self.journal("paused" if paused else "continued")
            case Readings(values):
                self.journal("readings", **values)
            case UnitDone(number, part) if part:
                self.journal("part", unit=number, **vars(part))

    def journal(self, kind: str, **details: object) -> None:
        if log := self.log:
            log.journal(self.run_time(), kind, **details)

    def close(self) -> None:
        self._outbox.put(None)
        self._sender.join()

    def _send_all(self) -> None:
        while (message := self._outbox.get()) is not None:
            self._pipe.send(message)
        self._pipe.hang_up()
