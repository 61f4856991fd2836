"""Keeps questions and answers in step on a port, for the VISA and the serial back ends."""

import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from pydantic import Field

from labctl.bench import Backend, Station
from labctl.core.errors import InstrumentError
from labctl.core.parameters import Declared
from labctl.core.units import Seconds

LONGEST_LINE = 4096
_PROBING = 0.3
# SCPI's way to say "no value" is 9.9e37 or more.
_NO_VALUE = 9.9e37


class Port(Protocol):
    """Opens itself when needed. Silence raises TimeoutError, and any other failure OSError."""

    name: str
    advice: str
    """What to check when the instrument does not answer."""

    def write(self, text: str) -> None: ...

    def read_line(self, seconds: float) -> str: ...

    def discard(self) -> None:
        """Forget what has arrived. A late reply may still come."""

    def close(self) -> None: ...


class Link:
    """Each call is one exchange under `lock`. Hold the lock yourself to join several."""

    def __init__(
        self, port: Port, ending: str, timeout: float, log: Callable[[str], None], rest: float = 0
    ) -> None:
        """`rest` is the silence that the instrument needs after each exchange."""
        self.port, self.lock = port, threading.RLock()
        self._ending, self._timeout, self._log, self._rest = ending, timeout, log, rest
        self._ready_at = 0.0
        self._marker_query = self._marker = ""
        # How many markers may be on their way, and how many must come before a reply is trusted.
        self._markers_owed = self._markers_needed = 0

    def identify(self, query: str, pattern: str, hint: str) -> str:
        """Prove the link. This answer then marks the place to go on from after a failure."""
        heard: list[str] = []

        def fits(line: str) -> bool:
            heard.append(line)
            return bool(re.search(pattern, line, re.IGNORECASE))

        try:
            with self._exchange(query):
                self._marker_query, self._marker = query, self._request(query, fits)
        except InstrumentError:
            if heard:
                raise InstrumentError(
                    f"what should be {self.port.name} answers {heard[-1]!r:.120}. {hint}"
                ) from None
            raise
        return self._marker

    @property
    def in_step(self) -> bool:
        return not self._markers_needed

    def probe(self, query: str, pattern: str) -> str:
        """While the link is out of step, return a prompt reply that fits `pattern`, or nothing."""
        with self.lock, suppress(OSError, InstrumentError):
            self._write(query + self._ending)
            return self._read(lambda line: bool(re.match(pattern, line)), _PROBING)
        return ""

    def send(self, command: str) -> None:
        """Send a command that gets no reply.

        It goes out at once, even if the link is out of step.
        """
        with self._exchange(command):
            self._write(command + self._ending)

    def ask(self, query: str) -> str:
        with self._exchange(query):
            while self._markers_needed:
                self._markers_owed += 1
                self._request(self._marker_query, self._is_marker)
                self._markers_needed -= 1
            reply = self._request(query, lambda line: not self._is_marker(line))
            self._markers_owed = 0
            return reply

    def ask_number(self, query: str) -> float:
        with self.lock:
            return self.number(self.ask(query))

    def number(self, text: str) -> float:
        """Read part of a reply. Anything but a number puts the link out of step."""
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) < _NO_VALUE:
            raise self.garbled(text)
        return value

    def fields(self, reply: str, separator: str | None, count: int) -> list[str]:
        """Split a reply into this many parts, the last of which takes the rest."""
        if len(parts := reply.split(separator, count - 1)) < count:
            raise self.garbled(reply)
        return [part.strip() for part in parts]

    def garbled(self, text: str) -> InstrumentError:
        self._lose_step()
        return InstrumentError(f"{self.port.name} gave the unexpected answer {text!r:.120}")

    def close(self) -> None:
        self.port.close()

    def _is_marker(self, line: str) -> bool:
        found = line == self._marker
        self._markers_owed = max(0, self._markers_owed - found)
        return found

    def _lose_step(self) -> None:
        """Markers all look alike, and only one sent after the failure proves anything."""
        self._markers_needed = self._markers_needed or self._markers_owed + 1

    def _request(self, query: str, accept: Callable[[str], bool]) -> str:
        self._write(query + self._ending)
        return self._read(accept)

    def _write(self, text: str) -> None:
        time.sleep(max(0.0, self._ready_at - time.perf_counter()))
        self._log(f"< {text.strip()}")
        self.port.write(text)
        self._ready_at = time.perf_counter() + self._rest

    def _read(self, accept: Callable[[str], bool], seconds: float = math.inf) -> str:
        deadline = time.perf_counter() + min(seconds, self._timeout)
        while (left := deadline - time.perf_counter()) > 0:
            if line := self.port.read_line(left).strip():
                self._log(f"> {line}")
                self._ready_at = time.perf_counter() + self._rest
                if accept(line):
                    return line
        raise TimeoutError

    @contextmanager
    def _exchange(self, message: str) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except OSError as error:
                self._lose_step()
                if isinstance(error, TimeoutError):
                    self.port.discard()
                    cause = f"did not answer {message!r} within {self._timeout:g} s"
                else:
                    self.port.close()
                    cause = f"cannot be reached ({error.strerror or error})"
                raise InstrumentError(f"{self.port.name} {cause}. {self.port.advice}") from None


class LinkedBackend(Backend):
    """Connects when built. `model` is a pattern that the answer to `identity_query` must hold."""

    class Options(Declared):
        timeout: Seconds = Field(2, ge=0.05, le=10)

    title = "instrument"
    if_wrong_model = "Check its address and its back end in the bench file."
    model = ""
    identity_query = "*IDN?"

    def __init__(self, station: Station, options: Options) -> None:
        super().__init__(station, options)
        self.link = self.open_link()
        try:
            self.connect()
        except BaseException:
            self.close()
            raise

    def open_link(self) -> Link:
        raise NotImplementedError

    def connect(self) -> None:
        """Extend this to read what the driver must know. It changes no output."""
        self._identity = self.link.identify(self.identity_query, self.model, self.if_wrong_model)

    def identity(self) -> str:
        return self._identity

    def close(self) -> None:
        self.link.close()

    def failure(self, text: str) -> InstrumentError:
        return InstrumentError(f"{self.link.port.name}: {text}")

    def confirm(self, what: str, reply: str, wanted: float, tolerance: float = 0) -> None:
        """Raise unless a setting reads back as it was sent."""
        if abs((found := self.link.number(reply)) - wanted) > tolerance:
            raise self.failure(f"the {what} was set to {wanted:.10g}, but reads back {found:.10g}")
