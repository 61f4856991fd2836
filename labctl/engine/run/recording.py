"""What an analysis reads: the run's units, as they arrive."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from labctl.core.events import Prompt
from labctl.core.recorded import RecordedUnit
from labctl.engine.plan.stage import Steps

from .process_pool import ProcessPool

_Job = TypeVar("_Job")
_Outcome = TypeVar("_Outcome")


@dataclass(frozen=True)
class Services:
    """What a run does for its analysis."""

    say: Callable[[str], None]
    check_cancelled: Callable[[], None]
    ask: Callable[[Prompt], str]
    add_stage: Callable[[Steps, bool], "Recording"]
    pool: ProcessPool


class Recording:
    """What `Experiment.analyse` is given. Iterate over it once, for the units as they arrive.

    `len` is the number of units in the plan, or in the stage.

    Examples
    --------
    >>> def analyse(self, recording):
    ...     for unit in recording:
    ...         recording.say(f"Unit {unit.number} peaks at {abs(unit.envelope.values).max()} V.")
    """

    def __init__(self, units: Iterator[RecordedUnit], count: int, services: Services) -> None:
        self._units, self._count, self._services = units, count, services

    def __iter__(self) -> Iterator[RecordedUnit]:
        return self._units

    def __len__(self) -> int:
        return self._count

    def say(self, text: str) -> None:
        """Tell the user what long work is doing. Stop takes effect here too.

        Parameters
        ----------
        text : str
            A line for the log.
        """
        self._services.say(text)

    def check_cancelled(self) -> None:
        """Raise if the run has been stopped. Call this now and then during long work."""
        self._services.check_cancelled()

    def ask(self, text: str, drawing: bool = False) -> str:
        """Ask the operator. The reply is logged, and a replay or a resumed run gets the same.

        Parameters
        ----------
        text : str
            The question.
        drawing : bool
            Offer a drawing pad in the window.

        Returns
        -------
        str
        """
        return self._services.ask(Prompt(text, wants_reply=True, wants_drawing=drawing))

    def stage(self, steps: Steps, last: bool = False) -> "Recording":
        """Play more steps, chosen from what has been recorded. They pass the checks of a plan.

        Parameters
        ----------
        steps : callable
            It returns the steps, and must return the same ones each time.
        last : bool
            No stage follows, so the outputs go off as soon as this one has played.

        Returns
        -------
        Recording
            The units of the stage.
        """
        return self._services.add_stage(steps, last)

    def within(
        self,
        units: Iterator[RecordedUnit],
        count: int,
        add_stage: Callable[[Steps, bool], "Recording"],
    ) -> "Recording":
        """Return a recording for another experiment that runs inside this run."""
        return Recording(units, count, replace(self._services, add_stage=add_stage))

    def map(self, function: Callable[[_Job], _Outcome], jobs: Iterable[_Job]) -> Iterator[_Outcome]:
        """Call a function for each job, on all cores or on the run's Dask cluster.

        Parameters
        ----------
        function : callable
            Each call has one thread.
        jobs : iterable
            The argument of each call.

        Returns
        -------
        iterator
            The outcomes, in the order of the jobs.
        """
        return self._services.pool.map(function, jobs)
