"""What crosses between the front and the worker, beside events. Only data crosses."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from labctl.bench.demands import Demands
from labctl.core.errors import LabctlError
from labctl.core.events import Status
from labctl.core.recorded import Part, Schema
from labctl.storage import Header

from .tasks import Task


@dataclass(frozen=True)
class Begin:
    """Open the run file and expect a plan."""

    path: Path
    header: Header
    tables: dict[str, Schema]
    realtime: bool
    raw: bool
    demands: Demands


@dataclass(frozen=True)
class Feed:
    """The next step of the plan. None ends it."""

    tasks: list[Task] | None


@dataclass(frozen=True)
class Pause:
    paused: bool


@dataclass(frozen=True)
class Answer:
    text: str


@dataclass(frozen=True)
class Stop:
    """Drop the plan that is playing. The outputs then go safe, as at every end."""


@dataclass(frozen=True)
class OutputsOff:
    """Stop, and make everything safe whether or not a plan is playing."""


@dataclass(frozen=True)
class Interim:
    """The results so far, for the file to keep in case no Finish comes."""

    results: dict[str, Any]
    units: dict[str, str]


@dataclass(frozen=True)
class Finish:
    """Close the run file with these attributes."""

    status: Status
    error: str
    results: dict[str, Any]
    result_units: dict[str, str]


@dataclass(frozen=True)
class UnitDone:
    """Every block of this unit has been sent."""

    number: int
    part: Part | None


@dataclass(frozen=True)
class PlanEnded:
    """The outputs have been made safe. `error` says why the plan did not reach its end."""

    error: LabctlError | None


@dataclass(frozen=True)
class Reply:
    """Ends the opening of the bench, a Begin, a Finish or an OutputsOff, in the order asked."""

    error: LabctlError | None = None


class Pipe:
    """Messages over a pair of anonymous pipes, which no other process can reach."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        """A dead peer is noticed by whoever is receiving, so it is no error here."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._sending, suppress(OSError, ValueError):
            self._outgoing.write(data)
            self._outgoing.flush()

    def __iter__(self) -> Iterator[Any]:
        """Messages until the peer hangs up or dies."""
        with self._incoming, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._incoming)

    def hang_up(self) -> None:
        with self._sending, suppress(OSError):
            self._outgoing.close()
