"""Calls to the emulators' process over loopback: a line of JSON, then any samples as bytes."""

import json
import socket
import threading
from typing import Any, BinaryIO

from labctl.core.errors import InstrumentError

HOST = "127.0.0.1"
_LONGEST_LINE = 1 << 16
_LARGEST_PAYLOAD = 1 << 28
_TIMEOUT = 10.0

Message = dict[str, Any]
Payload = bytes | memoryview


def send(connection: socket.socket, message: Message, payload: Payload = b"") -> None:
    connection.sendall(json.dumps(message | {"bytes": len(payload)}).encode() + b"\n")
    if len(payload):
        connection.sendall(payload)


def receive(stream: BinaryIO) -> tuple[Message, bytes]:
    """Raises ValueError once the peer has gone."""
    message = json.loads(stream.readline(_LONGEST_LINE))
    payload = stream.read(min(size := message["bytes"], _LARGEST_PAYLOAD))
    if len(payload) != size:
        raise ValueError("the message is cut short")
    return message, payload


class Connection:
    def __init__(self, port: int) -> None:
        self._lock = threading.Lock()
        self._gone = InstrumentError(
            f"no emulators answer at port {port}. Start `labctl bench emulate --out FILE` on this "
            "bench file, and leave it running."
        )
        try:
            self._socket = socket.create_connection((HOST, port), _TIMEOUT)
        except OSError:
            raise self._gone from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")

    def call(self, name: str, *arguments: object, payload: Payload = b"") -> tuple[Any, bytes]:
        with self._lock:
            try:
                send(self._socket, {"call": name, "arguments": arguments}, payload)
                reply, answer = receive(self._stream)
            except (OSError, ValueError):
                self.close()
                raise self._gone from None
        if "error" in reply:
            raise InstrumentError(reply["error"])
        return reply["value"], answer

    def close(self) -> None:
        self._stream.close()
        self._socket.close()
