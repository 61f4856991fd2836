"""Keeps what a step outside a run records, for the reply, since no file takes it."""

from collections.abc import Callable

from labctl.core.arrays import Columns
from labctl.core.events import Block
from labctl.core.recorded import RecordedUnit, concatenate

from ..messages import UnitDone


class Gatherer:
    def __init__(self, pass_on: Callable[[object], None]) -> None:
        self._pass_on = pass_on
        self._blocks: dict[str, list[Columns]] = {}

    def emit(self, message: object) -> None:
        if isinstance(message, Block):
            self._blocks.setdefault(message.stream, []).append(message.columns)
        elif not isinstance(message, UnitDone):
            self._pass_on(message)

    def unit(self) -> RecordedUnit:
        return RecordedUnit(0, {name: concatenate(rows) for name, rows in self._blocks.items()})
