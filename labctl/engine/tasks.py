"""Numbers the units of a plan, and checks all of it before anything plays."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from labctl.bench.demands import Demands
from labctl.bench.limits import check_action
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


def check_plan(experiment: Experiment, roles: Collection[Role]) -> Preview:
    """Walk the whole plan without playing it."""
    setup = experiment.setup
    units, bench_time, demands = 0, 0.0, Demands()
    previous: Action | None = None
    for number, tasks in enumerate(walk(experiment)):
        if number >= MOST_STEPS:
            raise InputError(f"a plan may have at most {MOST_STEPS:,} steps")
        for task in tasks:
            check_action(action := task.action, setup, roles)
            if getattr(action, "continues", False) and type(action) is not type(previous):
                raise InputError("a step that `continues` must directly follow one of its kind")
            previous = action
            demands.add(action, setup)
        if sum(task.rows(setup.sample_rate) for task in tasks) > MOST_UNIT_ROWS:
            raise InputError(f"a unit may record at most {MOST_UNIT_ROWS:,} rows")
        played = sum(task.drive_time for task in tasks if isinstance(task.action, Play))
        if played > LONGEST_UNIT:
            raise InputError(f"a unit may play for at most {LONGEST_UNIT:g} s, not {played:g} s")
        units += tasks[-1].closes
        bench_time += sum(task.drive_time for task in tasks)
    return Preview(units, bench_time, demands)
