"""Instruments behind pyserial."""

from contextlib import suppress
from typing import Any, ClassVar

import serial
from pydantic import Field

from labctl.core.errors import InstrumentError

from .link import LONGEST_LINE, Link, LinkedBackend

# A port is configured anew each time that its timeout is set, so reads poll.
_POLL = 0.02


class SerialBackend(LinkedBackend):
    class Options(LinkedBackend.Options):
        port: str = Field(min_length=1)
        """The port, such as COM3, /dev/ttyUSB0, or socket://HOST:PORT for an Ethernet port."""
        baud: int | None = Field(None, gt=0)
        """The baud rate. The default is the factory's."""

    framing: ClassVar[dict[str, Any]] = {"baudrate": 9600}
    """pyserial's settings, where they are not 8N1 without flow control."""
    command_ending = "\r"
    reply_ending = "\n"
    rest = 0.0
    """Seconds of silence that the instrument needs after each exchange."""
    link_kind = Link

    def open_link(self) -> Link:
        options = self.options
        settings = self.framing | ({"baudrate": options.baud} if options.baud else {})
        port = _SerialPort(
            self.title, options.port, self.reply_ending, write_timeout=options.timeout, **settings
        )
        return self.link_kind(
            port, self.command_ending, options.timeout, self.station.log, self.rest
        )


class _SerialPort:
    advice = "Check that it is on, its cable, and its port and baud rate in the bench file."

    def __init__(self, title: str, url: str, ending: str, **settings: Any) -> None:
        self.name, self._url = f"the {title} at {url}", url
        self._ending, self._settings = ending.encode(), settings
        self._serial: serial.Serial | None = None
        self._unfinished = b""

    def write(self, text: str) -> None:
        self._opened().write(text.encode("ascii"))

    def read_line(self, seconds: float) -> str:
        """Return the next line, or nothing while it is incomplete."""
        self._unfinished += self._opened().read_until(self._ending, LONGEST_LINE)
        if not self._unfinished.endswith(self._ending):
            return ""
        line, self._unfinished = self._unfinished, b""
        return line.decode("ascii", "replace")

    def discard(self) -> None:
        self._unfinished = b""
        with suppress(OSError):
            self._opened().reset_input_buffer()

    def close(self) -> None:
        opened, self._serial, self._unfinished = self._serial, None, b""
        if opened is not None:
            with suppress(OSError):
                opened.close()

    def _opened(self) -> serial.Serial:
        if self._serial is None:
            try:
                self._serial = serial.serial_for_url(
                    self._url, timeout=_POLL, exclusive=True, **self._settings
                )
            except (OSError, ValueError) as error:
                raise InstrumentError(
                    f"{self.name} cannot be opened ({error}). Plug it in, close any program that "
                    "uses it, and check its name: `python -m serial.tools.list_ports` lists them."
                ) from None
        return self._serial
