"""Pfeiffer TPG 26x and 36x gauge controllers, in the mnemonic protocol. They are only read."""

import time
from collections.abc import Callable

from pydantic import Field

from labctl.core.errors import InstrumentError

from .links import Link, SerialBackend

_ETX, _ENQ, _ACK, _NAK = "\x03", "\x05", "\x06", "\x15"
_STREAM_STOPS = 0.2
# mbar, Torr, Pa, micron and hPa. The next code is volts.
_PASCALS = (100.0, 133.322368, 1.0, 0.133322368, 100.0)
_STATUS = (
    "",
    "the pressure is below its range",
    "the pressure is above its range",
    "its sensor has failed",
    "its sensor is switched off",
    "it has no sensor",
    "it cannot identify its sensor",
)


class _Refused(InstrumentError):
    pass


class _Handshake(Link):
    def _request(self, query: str, accept: Callable[[str], bool]) -> str:
        self._write(query + "\r")
        # After power-up it streams readings, some of which may come before the answer.
        refused = self._read(lambda line: line[-1] in (_ACK, _NAK))[-1] == _NAK
        self._write(_ENQ)
        reply = self._read(lambda line: line not in (_ACK, _NAK) and (refused or accept(line)))
        if refused:
            raise _Refused(f"{self.port.name} refused {query}, with the error word {reply}")
        return reply


class PfeifferTpg(SerialBackend):
    class Options(SerialBackend.Options):
        channel: int = Field(1, ge=1, le=2)

    title = "Pfeiffer TPG"
    # Its firmware's number, which no reading can be taken for.
    identity_query = "PNR"
    model = r"^[^,]{4,}$"
    link_kind = _Handshake

    def connect(self) -> None:
        self.link.send(_ETX)
        time.sleep(_STREAM_STOPS)
        self.link.port.discard()
        super().connect()
        try:
            self._identity = self.link.ask("AYT")
        except _Refused:
            self._identity = f"TPG 26x, firmware {self._identity}"

    def settings(self) -> dict[str, object]:
        return {"sensors": self.link.ask("TID"), "unit": self.link.ask("UNI")}

    def pressure(self) -> float:
        """The unit is asked each time, since the front panel can change it."""
        link, channel = self.link, self.options.channel
        with link.lock:
            unit = int(link.ask_number("UNI"))
            status, value = map(link.number, link.fields(link.ask(f"PR{channel}"), ",", 2))
        # Without a sensor it still gives a believable value.
        if status:
            why = _STATUS[int(status)] if 0 < status < len(_STATUS) else f"status {status:g}"
            raise self.failure(f"channel {channel} gives no pressure: {why}")
        if not 0 <= unit < len(_PASCALS):
            raise self.failure("it shows volts. Choose a unit of pressure on its panel.")
        return value * _PASCALS[unit]

    def make_safe(self) -> None:
        pass
