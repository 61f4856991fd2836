"""Numbers the units of a plan, and checks all of it before anything plays."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from labctl.bench import Setup
from labctl.bench.safety.requirements import Demands
from labctl.bench.safety.limits import StepChecker
from labctl.bench.instruments.roles import Role
from labctl.core.drives import Carrier
from labctl.core.errors import InputError
from labctl.core.recorded import DECIMATION
from labctl.core.steps import Action, Measure, Play, Set, Step, Together, Wait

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
    starts: "Tally | None" = None
    """The stage that begins with it, for the worker to check and to log."""
    ends_stage: bool = False
    """Whether the worker reports that it has come this far."""
    awaits_steady_chamber: bool = False
    in_full: bool = False
    """Whether every sample of a carrier's response is kept, as `signal`."""

    @property
    def peak(self) -> float:
        action = self.action
        return action.drive.peak if isinstance(action, Play) else getattr(action, "amplitude", 0.0)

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
class Tally:
    """What a plan will do."""

    units: int = 0
    bench_time: float = 0.0
    demands: Demands = field(default_factory=Demands)
    bytes: float = 0.0
    """At most how much it adds to its file, without the raw samples."""
    raw_bytes: float = 0.0
    conditions: Set = field(default_factory=Set)
    """As it leaves them."""
    number: int = 0
    fingerprint: str = ""
    """Of the conditions that it sets on the way, which the streams do not record."""
    digest: str = ""
    """Of all its steps. Runs of 0.1.0 have only the fingerprint."""
    left_alone: frozenset[str] = frozenset()
    """The conditions that it has not set by the time of its first drive."""
    waiting_time: float = 0.0
    """In waits and the bias's ramps."""
    peak_drive: float = 0.0
    peak_bias: float = 0.0

    def size(self, raw: bool) -> float:
        return self.bytes + raw * self.raw_bytes


@dataclass(frozen=True)
class Stage:
    """A plan, or steps that an analysis adds to it. `conditions` are those that it starts from."""

    steps: Callable[[], Iterable[Step]]
    is_last: bool = True
    number: int = 0
    first_unit: int = 0
    conditions: Set = field(default_factory=Set)

    def tasks(self) -> Iterator[list[Task]]:
        return walk(self.steps(), self.first_unit)


def walk(steps: Iterable[Step], unit: int = 0) -> Iterator[list[Task]]:
    """The tasks of each step in turn."""
    for step in steps:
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
    stage: Stage, setup: Setup, roles: Collection[Role], on_step: Callable[[], None]
) -> Tally:
    """Walk the whole stage without playing it."""
    units, bench_time, demands, rows = 0, 0.0, Demands(), 0.0
    checker, conditions = StepChecker(setup, roles), stage.conditions.targets()
    checker.check(stage.conditions)
    waiting = peak_drive = peak_bias = 0.0
    digest = hashlib.sha256()
    previous: Action | None = None
    left_alone: set[str] | None = None
    for number, tasks in enumerate(stage.tasks()):
        if number >= MOST_STEPS:
            raise InputError(f"a plan may have at most {MOST_STEPS:,} steps")
        for task in tasks:
            bias_before = checker.bias
            checker.check(action := task.action)
            waiting += abs(checker.bias - bias_before) / setup.limits.bias_slew
            waiting += action.seconds if isinstance(action, Wait) else 0
            peak_drive, peak_bias = max(peak_drive, task.peak), max(peak_bias, abs(checker.bias))
            if getattr(action, "continues", False) and type(action) is not type(previous):
                raise InputError("a step that `continues` must directly follow one of its kind")
            previous = action
            demands.add(action, setup)
            if left_alone is None and task.drive_time:
                left_alone = vars(stage.conditions).keys() - conditions.keys()
            if isinstance(action, Set):
                conditions |= action.targets()
                digest.update(
                    " ".join(f"{units} {k} {v:.6g}" for k, v in action.targets().items()).encode()
                )
        on_step()
        rows += (unit_rows := sum(task.rows(setup.sample_rate) for task in tasks))
        if unit_rows > MOST_UNIT_ROWS:
            raise InputError(f"a unit may record at most {MOST_UNIT_ROWS:,} rows")
        played = sum(task.drive_time for task in tasks if isinstance(task.action, Play))
        if played > LONGEST_UNIT:
            raise InputError(f"a unit may play for at most {LONGEST_UNIT:g} s, not {played:g} s")
        units += tasks[-1].closes
        bench_time += sum(task.drive_time for task in tasks)
    inputs = 1 + len(setup.extra_inputs)
    return Tally(
        units=units,
        bench_time=bench_time,
        demands=demands,
        bytes=inputs * rows * _BYTES_PER_ROW + units * _BYTES_PER_UNIT,
        raw_bytes=2 * inputs * bench_time * setup.sample_rate,
        conditions=Set(**conditions),
        number=stage.number,
        fingerprint=digest.hexdigest(),
        left_alone=frozenset(left_alone or ()),
        waiting_time=waiting + abs(checker.bias) / setup.limits.bias_slew,
        peak_drive=peak_drive,
        peak_bias=peak_bias,
    )
