"""A manual instrument whose operator's actions also happen in the simulated world."""

from collections.abc import Callable
from typing import Any

from labctl.bench.instruments.roles import Instrument

# An operator confirms a change once it has settled.
_OPERATOR_TIME = 300.0


class Mirror:
    def __init__(
        self, manual: Instrument, simulated: Instrument, advance: Callable[[float], None]
    ) -> None:
        self._manual, self._simulated, self._advance = manual, simulated, advance

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._manual, name)
        if not callable(member):
            return member

        def both(*arguments: object) -> object:
            answer = member(*arguments)
            getattr(self._simulated, name)(*arguments)
            if name.startswith("set_") and name != "set_ceiling":
                self._advance(_OPERATOR_TIME)
            return answer

        return both
