"""What an analysis reads: the run's units, as they arrive."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from labctl.core.events import Prompt
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Step

from .process_pool import Pool

Steps = Callable[[], Iterable[Step]]
_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True)
class Services:
    """What a run does for its analysis."""

    say: Callable[[str], None]
    ask: Callable[[Prompt], str]
    add_stage: Callable[[Steps, bool], "Recording"]
    pool: Pool


class Recording:
    """Iterate over it once. `len` is the number of units in the plan, or in the stage."""

    def __init__(self, units: Iterator[RecordedUnit], count: int, services: Services) -> None:
        self._units, self._count, self._services = units, count, services

    def __iter__(self) -> Iterator[RecordedUnit]:
        return self._units

    def __len__(self) -> int:
        return self._count

    def say(self, text: str = "") -> None:
        """Tell the user what long work is doing. With or without text, Stop takes effect here."""
        self._services.say(text)

    def ask(self, text: str, drawing: bool = False) -> str:
        """The operator's reply. It is logged, and a replay or a resumed run gets the same."""
        return self._services.ask(Prompt(text, wants_reply=True, wants_drawing=drawing))

    def stage(self, steps: Steps, last: bool = False) -> "Recording":
        """Play more steps, chosen from what has been recorded, and give their units.

        They pass the same checks as a plan. The bias stays on until the `last` stage has played.
        """
        return self._services.add_stage(steps, last)

    def within(
        self,
        units: Iterator[RecordedUnit],
        count: int,
        add_stage: Callable[[Steps, bool], "Recording"],
    ) -> "Recording":
        """A recording for another experiment that runs inside this run."""
        return Recording(units, count, replace(self._services, add_stage=add_stage))

    def map(self, function: Callable[[_Job], _Outcome], jobs: Iterable[_Job]) -> Iterator[_Outcome]:
        """In order, on all cores or on the run's Dask cluster. Each call has one thread."""
        return self._services.pool.map(function, jobs)
