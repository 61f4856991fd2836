"""Checks a whole stage against the limits without playing it, and sums up what it will do."""

import hashlib
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from labctl.bench import Setup, Task
from labctl.bench.safety.limits import StepChecker
from labctl.bench.safety.requirements import Requirements
from labctl.core.errors import InputError
from labctl.core.steps import Action, Excitation, Read
from labctl.storage.atomic_files import DEFAULT_FOLDER
from labctl.storage.background_writer import RESERVE

from .stage import Stage

MOST_STEPS = 1_000_000
# A unit is analysed in one piece, so it must fit in memory.
LONGEST_UNIT = 600.0
MOST_UNIT_ROWS = 20_000_000
_BYTES_PER_ROW = 22
# These are mostly its commands in the journal.
_BYTES_PER_UNIT = 2000


@dataclass
class PlanSummary:
    """What a stage will do. Times are in seconds."""

    number: int = 0
    units: int = 0
    bench_time: float = 0.0
    """The time for which drives play."""
    waiting_time: float = 0.0
    """The time in waits and ramps."""
    bytes: float = 0.0
    """The most that it adds to its file, without the raw samples."""
    raw_bytes: float = 0.0
    requirements: Requirements = field(default_factory=Requirements)
    conditions: dict[str, float] = field(default_factory=dict)
    """The value at which it leaves each channel that has been set."""
    peaks: dict[str, float] = field(default_factory=dict)
    """The largest size of the drive, and of each channel that it sets."""
    left_alone: frozenset[str] = frozenset()
    """The channels that have not been set by the time of its first drive."""
    demodulators: set[str] = field(default_factory=set)
    reads_channels: bool = False
    fingerprint: str = ""
    """A digest of the values that it sets on the way, which runs of 0.1.0 have."""
    digest: str = ""
    """A digest of all its steps."""

    def size(self, raw: bool) -> float:
        return self.bytes + raw * self.raw_bytes


def validate(
    stage: Stage, setup: Setup, roles: Collection[str], check_cancelled: Callable[[], None]
) -> PlanSummary:
    validator = _Validator(stage, setup, roles)
    for number, tasks in enumerate(stage.tasks()):
        if number >= MOST_STEPS:
            raise InputError(f"a plan may have at most {MOST_STEPS:,} steps")
        validator.add_step(tasks)
        check_cancelled()
    return validator.finish()


def check_disk(out: Path | None, needed: float) -> None:
    out = (out or DEFAULT_FOLDER).absolute()
    folder = next((each for each in (out, *out.parents) if each.is_dir()), None)
    if folder is None:
        raise InputError(fields={"out": f"there is no drive {out.anchor}"})
    if (free := shutil.disk_usage(folder).free) < needed + 2 * RESERVE:
        raise InputError(
            f"this run needs {(needed + 2 * RESERVE) / 1e6:,.0f} MB, and the disk of "
            f"{folder} has {free / 1e6:,.0f} MB free"
        )


class _Validator:
    def __init__(self, stage: Stage, setup: Setup, roles: Collection[str]) -> None:
        self._stage, self._setup, self._checker = stage, setup, StepChecker(setup, roles)
        self._checker.values |= stage.conditions
        self._summary, self._fingerprint = PlanSummary(stage.number), hashlib.sha256()
        self._previous: Action | None = None
        self._rows = 0.0

    def add_step(self, tasks: list[Task]) -> None:
        rows = [self._add_action(task.action) for task in tasks]
        if sum(rows) > MOST_UNIT_ROWS:
            raise InputError(f"a unit may record at most {MOST_UNIT_ROWS:,} rows")
        played = sum(task.action.drive_time for task, n in zip(tasks, rows, strict=True) if n)
        if played > LONGEST_UNIT:
            raise InputError(f"a unit may play for at most {LONGEST_UNIT:g} s, not {played:g} s")
        self._rows += sum(rows)
        self._summary.units += tasks[-1].closes

    def finish(self) -> PlanSummary:
        summary, inputs = self._summary, 1 + len(self._setup.extra_inputs)
        summary.bytes = inputs * self._rows * _BYTES_PER_ROW + summary.units * _BYTES_PER_UNIT
        summary.raw_bytes = 2 * inputs * summary.bench_time * self._setup.sample_rate
        summary.conditions = self._checker.values
        summary.fingerprint, summary.digest = (
            self._fingerprint.hexdigest(),
            self._stage.steps.digest,
        )
        for name, value in summary.conditions.items():
            summary.waiting_time += self._checker.channels[name].ramp_time(value, None)
        return summary

    def _add_action(self, action: Action) -> float:
        """Return how many rows it records."""
        summary, checker, targets = self._summary, self._checker, action.targets
        ramps = [
            checker.channels[k].ramp_time(checker.values.get(k), v) for k, v in targets.items()
        ]
        summary.requirements.add(checker.check(action))
        if action.continues and type(action) is not type(self._previous):
            raise InputError("a step that `continues` must directly follow one of its kind")
        self._previous = action
        if action.drive_time and not summary.bench_time:
            summary.left_alone = frozenset(checker.channels.keys() - checker.values.keys())
        summary.bench_time += action.drive_time
        summary.waiting_time += action.waiting_time + sum(ramps)
        summary.reads_channels |= isinstance(action, Read)
        for name, value in {"drive": action.peak, **targets}.items():
            summary.peaks[name] = max(summary.peaks.get(name, 0.0), abs(value))
        told = (f"{summary.units} {name} {value:.6g}" for name, value in targets.items())
        self._fingerprint.update(" ".join(told).encode())
        if not isinstance(action, Excitation):
            return 0
        summary.requirements.acquirers.add((acquirer := checker.acquirer_for(action)).name)
        summary.demodulators.update(each.name for each in action.demodulators)
        return acquirer.rows(action)
