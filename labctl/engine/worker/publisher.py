"""Where the worker's events go: to the run file, and to the front without waiting for it."""

import threading
from queue import SimpleQueue

from labctl.engine.ipc.heartbeat import Beat
from labctl.engine.ipc.messages import Pipe
from labctl.engine.run.recorder import Recorder


class Publisher(Recorder):
    def __init__(self, pipe: Pipe) -> None:
        super().__init__()
        self._pipe = pipe
        self._outbox: SimpleQueue[object] = SimpleQueue()
        self._sender = threading.Thread(target=self._send_all, name="sender", daemon=True)
        self._sender.start()

    def emit(self, message: object) -> None:
        self.record(message)
        self._outbox.put(message)

    def beat(self) -> None:
        if self._outbox.empty():
            self._outbox.put(Beat())

    def close(self) -> None:
        self._outbox.put(None)
        # A front that hangs would never take the rest.
        self._sender.join(timeout=10)

    def _send_all(self) -> None:
        while (message := self._outbox.get()) is not None:
            self._pipe.send(message)
