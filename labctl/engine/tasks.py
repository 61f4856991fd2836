"""Numbers the units of a plan, and checks all of it before anything plays."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from labctl.bench.demands import Demands
from labctl.bench.limits import StepChecker
from labctl.bench.roles import Role
from labctl.core.drives import Carrier
from labctl.core.errors import InputError
from labctl.core.recorded import DECIMATION
from labctl.core.steps import Action, Measure, Play, Together

from .experiment import Experiment

MOST_STEPS = 1_000_000
# A unit is analysed in one piece, so it must fit in memory.
LONGEST_UNIT = 600.0
MOST_UNIT_ROWS = 20_000_000
_BYTES_PER_ROW = 22
# Mostly its commands in the journal.
_BYTES_PER_UNIT = 2000


@dataclass(frozen=True)
class Task:
    """An action with its place in the plan. `unit` is None for one that records nothing."""

    action: Action
    unit: int | None = None
    opens: bool = True
    closes: bool = False

    @property
    def drive_time(self) -> float:
        if isinstance(self.action, Play):
            return self.action.drive.duration
        return self.action.dwell if isinstance(self.action, Measure) else 0.0

    def joins(self, other: "Task") -> bool:
        """Whether the two can play without a break between them."""
        if isinstance(self.action, Play) and isinstance(other.action, Play):
            return self.action.loopback == other.action.loopback
        return isinstance(self.action, Measure) and isinstance(other.action, Measure)

    def rows(self, rate: float) -> float:
        """At most how many rows it records."""
        if not isinstance(self.action, Play):
            return 0
        drive = self.action.drive
        samples = drive.duration * rate
        return samples / DECIMATION + len(drive.ends) if isinstance(drive, Carrier) else samples


@dataclass(frozen=True)
class Preview:
    """What a plan will do."""

    units: int = 0
    bench_time: float = 0.0
    demands: Demands = field(default_factory=Demands)
    bytes: float = 0.0
    """At most how much it adds to its file, without the raw samples."""
    raw_bytes: float = 0.0


def walk(experiment: Experiment) -> Iterator[list[Task]]:
    """The tasks of each step in turn."""
    unit = 0
    for step in experiment.plan():
        if not isinstance(step, Together | Play | Measure):
            yield [Task(step)]
            continue
        actions = step.actions if isinstance(step, Together) else (step,)
        if not actions:
            raise InputError("a Together needs at least one action")
        last = len(actions) - 1
        yield [Task(action, unit, n == 0, n == last) for n, action in enumerate(actions)]
        unit += 1


def check_plan(
    experiment: Experiment, roles: Collection[Role], on_step: Callable[[], None] = lambda: None
) -> Preview:
    """Walk the whole plan without playing it."""
    setup = experiment.setup
    units, bench_time, demands, rows = 0, 0.0, Demands(), 0.0
    checker = StepChecker(setup, roles)
    previous: Action | None = None
    for number, tasks in enumerate(walk(experiment)):
        if number >= MOST_STEPS:
            raise InputError(f"a plan may have at most {MOST_STEPS:,} steps")
        for task in tasks:
            checker.check(action := task.action)
            if getattr(action, "continues", False) and type(action) is not type(previous):
                raise InputError("a step that `continues` must directly follow one of its kind")
            previous = action
            demands.add(action, setup)
        on_step()
        rows += (unit_rows := sum(task.rows(setup.sample_rate) for task in tasks))
        if unit_rows > MOST_UNIT_ROWS:
            raise InputError(f"a unit may record at most {MOST_UNIT_ROWS:,} rows")
        played = sum(task.drive_time for task in tasks if isinstance(task.action, Play))
        if played > LONGEST_UNIT:
            raise InputError(f"a unit may play for at most {LONGEST_UNIT:g} s, not {played:g} s")
        units += tasks[-1].closes
        bench_time += sum(task.drive_time for task in tasks)
    size = rows * _BYTES_PER_ROW + units * _BYTES_PER_UNIT
    return Preview(units, bench_time, demands, size, 2 * bench_time * setup.sample_rate)
