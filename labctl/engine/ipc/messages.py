"""What crosses between the front and the worker, beside events. Only data crosses."""

import pickle
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from labctl.bench import BenchFile, Task
from labctl.bench.instruments.locks import Holder
from labctl.bench.safety.requirements import Requirements
from labctl.core.errors import LabctlError
from labctl.core.events import Status
from labctl.core.recorded import Part, Schema
from labctl.core.steps import Action
from labctl.engine.run.options import RunOptions
from labctl.storage import Header


@dataclass(frozen=True)
class Open:
    """Take the bench. `time_limit` is the silence after which the front counts as hung."""

    file: BenchFile
    holder: Holder
    time_limit: float


@dataclass(frozen=True)
class Resume:
    """Where a run goes on: the rows of each stream to keep, and the next unit, time and sample."""

    path: Path
    rows: dict[str, int]
    unit: int
    time: float
    sample: int
    note: dict[str, Any]


@dataclass(frozen=True)
class Begin:
    """Open the run file and expect a plan. The reply is the file's path."""

    header: Header
    schemas: dict[str, Schema]
    options: RunOptions
    requirements: Requirements
    resume: Resume | None

    @property
    def setup(self) -> str:
        return self.header.setup


@dataclass(frozen=True)
class ManualStep:
    """Take one step outside a run, and keep the conditions. A drive's reply is its unit."""

    setup: str
    task: Task
    requirements: Requirements
    realtime: bool
    made_safe: frozenset[str]
    """The outputs that it brings to their safe values, which must not wait for earlier steps."""


@dataclass(frozen=True)
class ReadChannels:
    """The reply is a ChannelState."""


@dataclass(frozen=True)
class ChannelState:
    """A fresh reading of each channel, and the channels that may still drift from earlier use."""

    readings: dict[str, float]
    drifting: set[str]


@dataclass(frozen=True)
class Feed:
    """The next step of the plan. None ends it."""

    tasks: list[Task] | None


@dataclass(frozen=True)
class BeginStage(Action):
    """The first step of each stage, for the worker to log and to check its instruments against."""

    number: int
    fingerprint: str
    digest: str
    requirements: Requirements


@dataclass(frozen=True)
class AwaitSteady(Action):
    channel: str


class EndStage(Action):
    """The worker answers this step with StageDone."""


@dataclass(frozen=True)
class Pause:
    paused: bool


@dataclass(frozen=True)
class Answer:
    text: str


@dataclass(frozen=True)
class OperatorReply:
    """What the operator told the analysis, for the journal."""

    text: str


@dataclass(frozen=True)
class Stop:
    """Drop the plan that is playing. The outputs then go safe, as at every end."""


@dataclass(frozen=True)
class OutputsOff:
    """Stop, and make everything safe whether or not a plan is playing."""

    setup: str = ""


@dataclass(frozen=True)
class OutputsOn:
    """The set-up whose outputs may be on from here, or None once they have been seen to."""

    setup: str | None
    held: Mapping[str, float] = field(default_factory=dict)
    """The conditions that have been reached outside a run."""


@dataclass(frozen=True)
class ResultsSoFar:
    """The results so far, for the file to keep in case no Finish comes."""

    results: dict[str, Any]
    units: dict[str, str]


@dataclass(frozen=True)
class Finish:
    """Close the run file with these attributes, and the plots as storage encodes them."""

    status: Status
    error: str
    results: dict[str, Any]
    result_units: dict[str, str]
    plots: bytes = b""


@dataclass(frozen=True)
class UnitDone:
    """Every block of this unit has been sent."""

    number: int
    part: Part | None


@dataclass(frozen=True)
class StageDone:
    """Every step that has been sent so far has been carried out."""


@dataclass(frozen=True)
class PlanEnded:
    """The outputs have been made safe. `error` says why the plan did not reach its end."""

    error: LabctlError | None


@dataclass(frozen=True)
class Reply:
    """The worker answers each request with one of these, in the order in which they came."""

    value: object
    error: LabctlError | None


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
