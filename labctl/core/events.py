"""The one stream of events that every view listens to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .arrays import Columns
from .results import Result

Status = Literal["running", "finished", "aborted", "failed", "interrupted"]


@dataclass(frozen=True)
class Connected:
    """The bench is open. Maps each role to its instrument's identity, or to why it is missing."""

    identities: dict[str, str]
    missing: dict[str, str]


@dataclass(frozen=True)
class Readings:
    """New values of some channels, in SI units. `drive` is the peak voltage that is playing."""

    values: dict[str, float]


@dataclass(frozen=True)
class Notice:
    """A line for the log. A warning also goes into the run's results."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Prompt:
    """The run waits for the operator: for a confirmation, or for a typed reply."""

    text: str
    wants_reply: bool = False
    wants_drawing: bool = False
    """The window then offers a pad, and replies with DRAWING and a PNG in base 64."""


DRAWING = "data:image/png;base64,"


@dataclass(frozen=True)
class Instruction:
    """An output is still on, and only the operator can switch it off. Nothing waits for that."""

    text: str


@dataclass(frozen=True)
class Started:
    """The plan passed its check and the run file exists."""

    path: Path


@dataclass(frozen=True)
class Block:
    """New rows of a stream, exactly as they are logged."""

    stream: str
    columns: Columns


@dataclass(frozen=True)
class Progress:
    """How many units are analysed, and an estimate of the wall-clock time left."""

    done: int
    total: int
    seconds_left: float | None


@dataclass(frozen=True)
class Paused:
    """The run has come to rest with the drive at zero, or has left that rest."""

    paused: bool


@dataclass(frozen=True)
class Live:
    """The result so far."""

    result: Result


@dataclass(frozen=True)
class Ended:
    """The run is over and its file is closed. `path` is None if it never started."""

    status: Status
    path: Path | None
    error: BaseException | None = None
    results: dict[str, object] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ScopeFrame:
    """The newest look at the input. Its plots are the scope and the spectrum."""

    result: Result


@dataclass(frozen=True)
class ScopeEnded:
    """The scope has stopped. `error` says why, if it was not stopped on purpose."""

    error: BaseException | None = None


Event = (
    Connected
    | Readings
    | Notice
    | Prompt
    | Instruction
    | Started
    | Block
    | Progress
    | Paused
    | Live
    | Ended
    | ScopeFrame
    | ScopeEnded
)
