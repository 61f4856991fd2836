"""VISA instruments with SCPI's error queue."""

from collections.abc import Mapping

from labctl.core.errors import InstrumentError

from .visa import VisaBackend

# With their queries, this many fit an input buffer of 256 characters.
_SETTINGS_PER_MESSAGE = 5
# The codes of command errors, execution errors and the maker's own errors.
_REFUSAL = r"(-[12]|\+?[1-9])\d\d,"


class ScpiBackend(VisaBackend):
    # Errors from before, or from a broken exchange, are not ours.
    identity_query = "*CLS;*IDN?"

    def exchange(self, *parts: str) -> list[str]:
        """Send commands and queries as one message, check for errors, and return the answers.

        One message, because a write and then a query can cost 40 ms on a socket.
        """
        message = ";".join(parts)
        with self.link.lock:
            try:
                reply = self.link.ask(f"{message};:SYST:ERR?")
            except InstrumentError:
                # A command that it refuses can make it drop the rest of the message.
                if error := self.link.probe(":SYST:ERR?", _REFUSAL):
                    raise self.failure(f"{message} gave the error {error}") from None
                raise
            answers = self.link.fields(reply, ";", message.count("?") + 1)
            error = answers.pop()
            if self.link.number(error.partition(",")[0]):
                self.link.send("*CLS")
                raise self.failure(f"{message} gave the error {error}")
        return answers

    def ensure(self, settings: Mapping[str, str | float]) -> None:
        """Send these settings in order, and raise unless each reads back.

        A value is a number, or a keyword in its short form.
        """
        headers = list(settings)
        for first in range(0, len(headers), _SETTINGS_PER_MESSAGE):
            batch = headers[first : first + _SETTINGS_PER_MESSAGE]
            answers = self.exchange(
                *(f"{header} {settings[header]}" for header in batch),
                *(f"{header}?" for header in batch),
            )
            for header, answer in zip(batch, answers, strict=True):
                if not isinstance(wanted := settings[header], str):
                    self.confirm(f"setting {header}", answer, wanted)
                elif not answer.upper().startswith(wanted):
                    raise self.failure(f"{header} was set to {wanted}, but reads back {answer}")
