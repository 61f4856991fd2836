"""The base of message-based emulators, and the loopback server that can spoil their replies."""

import re
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, ClassVar

from ..remote.connection import HOST
from ..world import World

LINK_FAULTS = ("silence", "late", "partial", "drop")
_POLL = 0.05
_LONGEST_MESSAGE = 4096


class Emulator:
    reply_ending = "\n"
    message = re.compile(r"[^\r\n]*(?:\r\n?|\n)")
    """This pattern matches one whole message."""
    troubles: ClassVar[tuple[str, ...]] = ()
    """The names of the instrument's own faults. Each is a method."""

    def __init__(
        self, world: World, options: dict[str, Any], report: Callable[[float], None]
    ) -> None:
        """`options` are the bench file's, which say how the instrument is wired and configured.

        `report` takes the level of its output whenever that changes.
        """
        self.world, self.options, self.report = world, options, report
        self.power_up()

    def power_up(self) -> None:
        pass

    def answer(self, message: str) -> str | None:
        raise NotImplementedError

    def greeting(self) -> str | None:
        """Return what the instrument says first on a new connection."""
        return None

    def chatter(self) -> str | None:
        """Return what the instrument says unasked, every so often."""
        return None

    def tick(self) -> None:
        """The world's clock has moved."""


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Calls `serve` with each connection, on a thread of its own."""

    daemon_threads = True

    def __init__(self, serve: Callable[[socket.socket], None]) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self._serve = serve
        self._connections: set[socket.socket] = set()
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(_POLL,), daemon=True).start()

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections.add(request)
        try:
            with suppress(OSError):
                self._serve(request)
        finally:
            self._connections.discard(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Served:
    """`present` holds the world still, with its clock up to date."""

    def __init__(
        self,
        emulator: Emulator,
        present: Callable[[], AbstractContextManager[None]],
        lateness: float,
    ) -> None:
        self.emulator, self._present, self._lateness = emulator, present, lateness
        self.messages = 0
        self.silent = False
        self.due: dict[int, str] = {}
        """The fault for each coming message, by its number."""
        self.server = LoopbackServer(self._converse)

    def _converse(self, connection: socket.socket) -> None:
        emulator, pending = self.emulator, ""
        connection.settimeout(_POLL)
        self._say(connection, emulator.greeting())
        while True:
            try:
                received = connection.recv(_LONGEST_MESSAGE)
            except TimeoutError:
                self._say(connection, emulator.chatter())
                continue
            if not received:
                return
            pending = (pending + received.decode("latin-1"))[-_LONGEST_MESSAGE:]
            while found := emulator.message.match(pending):
                pending = pending[found.end() :]
                if not self._handle(connection, found[0].strip(" \r\n")):
                    return

    def _handle(self, connection: socket.socket, message: str) -> bool:
        """Handle one message, and return False if the link drops."""
        with self._present():
            self.messages += 1
            fault = self.due.pop(self.messages, "")
            if fault in self.emulator.troubles:
                getattr(self.emulator, fault)()
            self.silent |= fault == "silence"
            if fault == "drop" or self.silent:
                return fault != "drop"
            reply = self.emulator.answer(message)
            if reply is None and fault in LINK_FAULTS:
                self.due[self.messages + 1] = fault
        if reply is not None and fault == "late":
            time.sleep(self._lateness)
        if reply is not None and fault == "partial":
            connection.sendall(reply[: len(reply) // 2].encode())
        else:
            self._say(connection, reply)
        return True

    def _say(self, connection: socket.socket, line: str | None) -> None:
        if line is not None and not self.silent:
            connection.sendall((line + self.emulator.reply_ending).encode("latin-1"))
