"""Instruments behind pyvisa."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import pyvisa
from pydantic import Field, field_validator
from pyvisa.constants import ControlFlow, Parity, StatusCode, StopBits
from pyvisa.rname import parse_resource_name

from labctl.core.errors import InstrumentError

from .link import LONGEST_LINE, Link, LinkedBackend

Ending = Literal["lf", "cr", "crlf", "lfcr"]
_PARITIES = {"N": Parity.none, "E": Parity.even, "O": Parity.odd}
_ENDINGS = {"lf": "\n", "cr": "\r", "crlf": "\r\n", "lfcr": "\n\r"}
# All drivers share one resource manager for each library, which is never closed.
_MANAGING = threading.Lock()
_ALIAS = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_POLL = 0.002


class VisaBackend(LinkedBackend):
    class Options(LinkedBackend.Options):
        address: str
        """A VISA address, or an alias such as COM3."""
        visa: str = ""
        """The VISA library. By default a vendor's if one is installed, else "@py"."""
        terminator: Ending | None = None
        """The characters that end the instrument's replies."""
        command_terminator: Ending | None = None
        baud: int = Field(9600, gt=0)
        framing: Literal["8N1", "8N2", "7E1", "7O1"] = "8N1"
        flow_control: Literal["none", "xon-xoff", "rts-cts"] = "none"

        @field_validator("address")
        @classmethod
        def _is_an_address(cls, address: str) -> str:
            try:
                if not _ALIAS.fullmatch(address):
                    parse_resource_name(address)
            except ValueError:
                raise ValueError(
                    f"{address!r} is not a VISA address or alias, such as GPIB0::24::INSTR, COM3 "
                    "or TCPIP0::HOST::5025::SOCKET"
                ) from None
            return address

        def resolved_address(self) -> str:
            """The full VISA address, also for an alias. It opens no instrument."""
            address = self.address
            if _ALIAS.fullmatch(address):
                with suppress(pyvisa.Error):
                    address = _manager(self.visa).resource_info(address).resource_name or address
                # A vendor's VISA has these aliases by default, and pyvisa-py has none.
                address = re.sub(r"(?i)^COM(\d+)$", r"ASRL\1::INSTR", address)
            try:
                return str(parse_resource_name(address))
            except ValueError:
                raise InstrumentError(
                    f"the VISA library knows no alias {address!r}. Define it in NI MAX or Keysight "
                    "Connection Expert, or write the full address in the bench file."
                ) from None

    serial_terminator: Ending = "lf"
    """The factory's line ending on RS-232, in both directions. On every other bus it is LF."""

    def open_link(self) -> Link:
        port = _VisaPort(self.title, self.options, self.serial_terminator)
        ending = _ENDINGS[self.options.command_terminator or port.usual_ending]
        return Link(port, ending, self.options.timeout, self.station.log)


class _VisaPort:
    advice = "Check that it is on, its cable, and its address and terminator in the bench file."

    def __init__(self, title: str, options: VisaBackend.Options, on_serial: Ending) -> None:
        self.name, self._options = f"the {title} at {options.address}", options
        self._address = options.resolved_address()
        parsed = parse_resource_name(self._address)
        self._is_serial = parsed.interface_type == "ASRL"
        self._has_device_clear = parsed.resource_class == "INSTR" and not self._is_serial
        self.usual_ending = on_serial if self._is_serial else "lf"
        self._ending = _ENDINGS[options.terminator or self.usual_ending]
        self._resource: Any = None

    def write(self, text: str) -> None:
        with _as_os_errors():
            self._opened().write_raw(text.encode("ascii"))

    def read_line(self, seconds: float) -> str:
        limited = _after_first_byte if self._is_serial else _with_timeout
        with _as_os_errors(), limited(resource := self._opened(), seconds):
            line: bytes = resource.read_bytes(LONGEST_LINE, break_on_termchar=True)
        return line.decode("ascii", "replace")

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with suppress(pyvisa.Error, OSError):
                resource.close()

    # On a socket whose peer has gone, clear() and flush() would never return.
    discard = close

    def _opened(self) -> Any:
        if self._resource is None:
            options = self._options
            settings = _serial_settings(options) if self._is_serial else {}
            settings["timeout"] = settings["open_timeout"] = round(1000 * options.timeout)
            manager = _manager(options.visa)
            try:
                self._resource = manager.open_resource(
                    self._address, read_termination=self._ending, **settings
                )
            # pyvisa-py raises a bare Exception for a host that it cannot reach.
            except Exception as error:
                raise InstrumentError(
                    f"{self.name} cannot be opened ({' '.join(str(error).split())}). {self.advice} "
                    "GPIB and USB also need a vendor's VISA, such as NI-VISA."
                ) from None
            if self._has_device_clear:
                # pyvisa-py has none for USB.
                with suppress(pyvisa.VisaIOError, NotImplementedError):
                    self._resource.clear()
        return self._resource


@contextmanager
def _after_first_byte(resource: Any, seconds: float) -> Iterator[None]:
    """Setting the timeout would reconfigure a serial port, and lose bytes that are going out."""
    deadline = time.perf_counter() + seconds
    while not resource.bytes_in_buffer:
        if time.perf_counter() > deadline:
            raise TimeoutError
        time.sleep(_POLL)
    yield


@contextmanager
def _with_timeout(resource: Any, seconds: float) -> Iterator[None]:
    """The timeout also limits writes, so the next write must not get what a read has left."""
    usual, resource.timeout = resource.timeout, max(1, round(1000 * seconds))
    try:
        yield
    finally:
        resource.timeout = usual


def _serial_settings(options: VisaBackend.Options) -> dict[str, Any]:
    return {
        "baud_rate": options.baud,
        "data_bits": int(options.framing[0]),
        "parity": _PARITIES[options.framing[1]],
        "stop_bits": StopBits.two if options.framing[2] == "2" else StopBits.one,
        "flow_control": ControlFlow[options.flow_control.replace("-", "_")],
    }


def _manager(library: str) -> pyvisa.ResourceManager:
    try:
        with _MANAGING:
            return pyvisa.ResourceManager(library)
    except (OSError, ValueError, pyvisa.Error):
        raise InstrumentError(
            f"the VISA library {library!r} is not installed. Install NI-VISA or Keysight IO "
            'Libraries, or write visa = "@py" in the bench file for LAN and serial instruments.'
        ) from None


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except pyvisa.VisaIOError as error:
        timed_out = error.error_code == StatusCode.error_timeout
        raise (TimeoutError if timed_out else OSError)(error.description) from None
