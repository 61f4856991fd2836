"""What an analysis reads: the run's units, as they arrive."""

from collections.abc import Callable, Iterable, Iterator

from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Step

Steps = Callable[[], Iterable[Step]]


class Recording:
    """Iterate over it once. `len` is the number of units in the plan, or in the stage."""

    def __init__(
        self,
        units: Iterator[RecordedUnit],
        count: int,
        say: Callable[[str], None],
        add_stage: Callable[[Steps, bool], "Recording"],
    ) -> None:
        self._units, self._count, self._say, self._add_stage = units, count, say, add_stage

    def __iter__(self) -> Iterator[RecordedUnit]:
        return self._units

    def __len__(self) -> int:
        return self._count

    def say(self, text: str = "") -> None:
        """Tell the user what long work is doing. With or without text, Stop takes effect here."""
        self._say(text)

    def stage(self, steps: Steps, last: bool = False) -> "Recording":
        """Play more steps, chosen from what has been recorded, and give their units.

        They pass the same checks as a plan. The bias stays on until the `last` stage has played.
        """
        return self._add_stage(steps, last)
