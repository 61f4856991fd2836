"""The part that VISA and serial back ends share."""

from pydantic import Field

from labctl.bench import Backend, Station
from labctl.core.errors import InstrumentError
from labctl.core.parameters import Declared
from labctl.core.units import Seconds

from .link import Link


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
