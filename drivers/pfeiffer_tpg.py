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
        calibration_factor: float = Field(1, ge=0.1, le=10)
        """This and the next two options are the corrections that the panel should apply."""
        offset_correction: bool = False
        gas_correction: bool = False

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
        self._corrections = {"calibration_factor": "CAL", "offset_correction": "OFC"}
        try:
            self._identity = self.link.ask("AYT")
            self._corrections["gas_correction"] = "GAS"
        except _Refused:
            self._identity = f"TPG 26x, firmware {self._identity}"

    def settings(self) -> dict[str, object]:
        names = {"sensors": "TID", "unit": "UNI", "full_scale": "FSR", **self._corrections}
        return {name: self.link.ask(mnemonic) for name, mnemonic in names.items()}

    def pressure(self) -> float:
        """The unit and the corrections are asked each time, since the panel can change them."""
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
        self._check_corrections()
        return value * _PASCALS[unit]

    def make_safe(self) -> None:
        pass

    def _check_corrections(self) -> None:
        """They may be the lab's own calibration, so they are compared and never changed."""
        link, channel = self.link, self.options.channel
        for key, mnemonic in self._corrections.items():
            with link.lock:
                reply = link.fields(link.ask(mnemonic) + ",", ",", channel + 1)[channel - 1]
                found = link.number(reply)
            stated = getattr(self.options, key)
            is_switch = isinstance(stated, bool)
            if abs((bool(found) if is_switch else found) - stated) > 5e-4:
                line = f"{key} = {str(bool(found)).lower() if is_switch else found}"
                raise self.failure(
                    f"channel {channel} is set to {line}, unlike the bench file. Change that on "
                    f"its panel, or write `{line}` in the bench file if it is meant."
                )
