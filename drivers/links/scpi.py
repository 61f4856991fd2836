"""VISA instruments with SCPI's error queue."""

from labctl.core.errors import InstrumentError

from .visa import VisaBackend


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
                # A header that it does not know makes it drop the rest of the message.
                if error := self.link.probe(":SYST:ERR?", r"-1\d\d,"):
                    raise self.failure(f"{message} gave the error {error}") from None
                raise
            answers = self.link.fields(reply, ";", message.count("?") + 1)
            error = answers.pop()
            if self.link.number(error.partition(",")[0]):
                self.link.send("*CLS")
                raise self.failure(f"{message} gave the error {error}")
        return answers
