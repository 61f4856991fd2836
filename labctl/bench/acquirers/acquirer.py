"""The extension point for a signal path."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from labctl.bench.instruments.roles import PROTOCOLS
from labctl.bench.safety.response_trip import ResponseTrip
from labctl.core.errors import InputError
from labctl.core.events import Block, Readings
from labctl.core.plugins import load_plugin, plugins, working_plugins
from labctl.core.recorded import STREAMS
from labctl.core.steps import Action, Excitation, Measure
from labctl.devices.setup import Setup

UNRECORDED = -1
"""The unit of rows that are only watched, as when drives are repeated after a pause."""

if TYPE_CHECKING:
    Route = str
else:
    Route = Literal[tuple(plugins("acquirers"))]
    """The type of a parameter that chooses among the installed acquirers."""

Instruments = Mapping[str, Any]
"""The connected instruments, by role."""
Need = tuple[str, str, float]
"""A role, a quantity of its `reach`, and the value that it must reach at its own terminals."""


@dataclass(frozen=True)
class Task:
    """An action with its place in the plan. `unit` is None for one that records nothing."""

    action: Action
    unit: int | None = None
    opens: bool = True
    """Whether a pause may come before it."""
    closes: bool = False
    """Whether it is the last action of its unit."""

    def block(self, stream: str, **columns: ArrayLike) -> Block:
        """Return rows of one of the standard streams, such as `envelope`, for this task's unit."""
        given = {"unit": UNRECORDED if self.unit is None else self.unit, **columns}
        rows, schema = max(map(np.size, given.values())), STREAMS[stream]
        return Block(
            stream, {name: np.full(rows, v, schema[name].dtype) for name, v in given.items()}
        )


@dataclass(frozen=True)
class Played:
    """An acquirer yields this when it has yielded all the blocks of a task."""

    task: Task
    start: float
    """The run's time at which the drive began."""
    first_sample: int = -1
    clipped: Mapping[str, int] = field(default_factory=dict)
    """The number of clipped samples of each input that has any."""


@dataclass(frozen=True)
class Playback:
    """What an acquirer is given of the run while it plays."""

    instruments: Instruments
    now: Callable[[], float]
    """Returns the run's time."""
    wait: Callable[[float], None]
    """Lets time pass on the bench's clock, and raises if the run is stopped."""
    trip: ResponseTrip
    """The engine shows it every `envelope` and `signal`. An acquirer may show it more."""
    first_sample: int = 0
    """The number of the run's next sample, which is not 0 in a resumed run."""


class Acquirer:
    """A signal path, registered under its name in the entry-point group `labctl.acquirers`.

    It says which steps it can play, plays them, and yields blocks of rows with their times. The
    engine has checked each step against the limits and the guard. It logs the blocks, trips on
    them, and makes the instruments safe. By default an acquirer takes `Measure` steps.

    Parameters
    ----------
    name : str
        The name by which a step's `route` chooses it.
    setup : Setup
        The set-up that is wired.

    Examples
    --------
    >>> class Analyser(labctl.Acquirer):
    ...     instruments = ("analyser",)
    ...
    ...     def play(self, tasks, playback):
    ...         analyser = playback.instruments["analyser"]
    ...         for task in tasks:
    ...             step, start = task.action, playback.now()
    ...             analyser.set_sine(step.frequency, step.amplitude)
    ...             playback.wait(step.dwell)
    ...             z = analyser.response()
    ...             yield task.block("envelope", time=playback.now(), x=z.real, y=z.imag)
    ...             yield Played(task, start)
    """

    instruments: ClassVar[tuple[str, ...]] = ()
    """The roles that it uses. They are the first to be made safe."""
    records_transients: ClassVar[bool] = False
    """Whether it records the envelope all through a drive, which searches and decays need."""

    def __init__(self, name: str, setup: Setup) -> None:
        self.name, self.setup = name, setup

    @property
    def drives(self) -> tuple[str, ...]:
        """The roles that the engine makes safe when `play` has ended."""
        return self.instruments

    @property
    def time_limit(self) -> float | None:
        """The seconds for which it can wait for the next step with its drive on."""
        return 2.0

    def required_keys(self, role: str) -> tuple[str, ...]:
        """Return the keys that a set-up must state if a real bench has this role of the acquirer.

        With `readout_gain` among them, the set-up must also state the level at which a run trips.
        """
        return () if role in PROTOCOLS else ("generator_gain", "readout_gain")

    def can_play(self, step: Excitation) -> bool:
        return isinstance(step, Measure)

    def tone(
        self, frequency: float, amplitude: float, duration: float, continues: bool
    ) -> Excitation:
        """Return the step with which it measures the response to a steady sine."""
        return Measure(frequency, amplitude, duration, continues, route=self.name)

    def check(self, step: Any) -> None:
        """Raise InputError if it cannot play this step on this set-up."""

    def needs(self, step: Any) -> Iterable[Need]:
        """Return what the step asks of the instruments, for a check against their `reach`."""
        return ()

    def rows(self, step: Any) -> float:
        """Return at most how many rows the step records, if that is more than a few."""
        return 0

    def prepare(self, instruments: Instruments, needed: Collection[str]) -> None:
        """Set the instruments up for the quantities in `needed`, without moving an output."""

    def play(
        self, tasks: Iterator[Task], playback: Playback
    ) -> Iterator[Block | Played | Readings]:
        """Play tasks that follow each other without a break. The engine then ends the drive."""
        raise NotImplementedError


def acquirers_of(setup: Setup) -> dict[str, Acquirer]:
    return {name: kind(name, setup) for name, kind in working_plugins("acquirers").items()}


def find_acquirer(name: str, setup: Setup) -> Acquirer:
    acquirer: Acquirer = load_plugin("acquirers", name)(name, setup)
    return acquirer


def drive_roles() -> list[str]:
    """Return the roles of all instruments that can drive the device."""
    kinds = working_plugins("acquirers").values()
    return list(dict.fromkeys(role for kind in kinds for role in kind.instruments))


class Routing:
    """Finds the acquirer for each step. Of several, it is the one whose instrument comes first."""

    def __init__(self, setup: Setup, roles: Collection[str]) -> None:
        places = {role: place for place, role in enumerate(roles)}

        def rank(acquirer: Acquirer) -> tuple[int, int]:
            found = [places[role] for role in acquirer.instruments if role in places]
            return len(acquirer.instruments) - len(found) if found else 99, min(found, default=0)

        self._acquirers = sorted(acquirers_of(setup).values(), key=rank)

    def __call__(self, step: Excitation) -> Acquirer:
        for acquirer in self._acquirers:
            if step.route in (None, acquirer.name) and acquirer.can_play(step):
                return acquirer
        if step.route in plugins("acquirers"):
            # This raises if the acquirer is installed but broken.
            load_plugin("acquirers", step.route)
        which = "no signal path" if step.route is None else f"no signal path {step.route!r:.60}"
        raise InputError(f"there is {which} that can play a {type(step).__name__}")
