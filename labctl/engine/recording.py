"""What an analysis reads: the run's units, as they arrive."""

from collections.abc import Callable, Iterator

from labctl.core.recorded import RecordedUnit


class Recording:
    """Iterate over it once. `len` is the number of units in the plan."""

    def __init__(
        self, units: Iterator[RecordedUnit], count: int, say: Callable[[str], None]
    ) -> None:
        self._units, self._count, self._say = units, count, say

    def __iter__(self) -> Iterator[RecordedUnit]:
        return self._units

    def __len__(self) -> int:
        return self._count

    def say(self, text: str = "") -> None:
        """Tell the user what long work is doing. With or without text, Stop takes effect here."""
        self._say(text)
