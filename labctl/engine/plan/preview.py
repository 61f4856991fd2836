"""What a run would take and do, found without an instrument or a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from labctl.bench import BenchFile
from labctl.core.units import format_duration, format_quantity
from labctl.storage.naming import refuse_if_taken

from .stage import FixedPlan
from labctl.engine.run.request import Request
from .pull_in_check import RunGuard
from .validation import check_plan

import shutil
from collections.abc import Callable, Iterable
from itertools import chain

from labctl.core.errors import InputError
from labctl.core.steps import Step
from labctl.storage.naming import DEFAULT_FOLDER
from labctl.storage.run_log import RESERVE

from labctl.engine.experiment import Experiment
from labctl.engine.run.request import Request
from .validation import Stage

# Its attributes, its plots, and the first chunk of each column.
_EMPTY_FILE = 400_000


@dataclass(frozen=True)
class Preview:
    """In SI units. All zero for a study."""

    bench_time: float = 0.0
    """For which drives play."""
    waiting_time: float = 0.0
    """In stated waits and the bias's ramps. The chamber's own settling comes on top."""
    disk_bytes: float = 0.0
    peak_drive: float = 0.0
    peak_bias: float = 0.0
    """Of either sign."""
    units: int = 0
    guard: str = ""
    """What the pull-in guard found."""
    adaptive: bool = False
    """The run chooses drives as it goes, so time and space are estimates, and peaks are bounds."""

    @property
    def peak_voltage(self) -> float:
        return self.peak_drive + self.peak_bias

    def readable(self) -> dict[str, str]:
        about, up_to = ("about ", "up to ") if self.adaptive else ("", "")
        total, drive, bias = (
            format_quantity(volts, "V", 4)
            for volts in (self.peak_voltage, self.peak_drive, self.peak_bias)
        )
        return {
            "bench time": f"{about}{_time(self.bench_time + self.waiting_time)} "
            f"({_time(self.bench_time)} of drive)",
            "disk space": f"{about}{format_quantity(self.disk_bytes, 'B', 2)}",
            "peak voltage": f"{up_to}{total} ({bias} of bias, {drive} of drive)",
        }


def preview(
    request: Request,
    file: BenchFile,
    poll: Callable[[], None] = lambda: None,
    readings: Mapping[str, float] = {},
) -> Preview:
    """Raises what starting would, short of asking the instruments. `poll` may raise, to cancel."""
    refuse_if_taken(request.options.out)
    if not request.plays:
        return Preview()
    experiment = request.experiment
    stage = with_outlook(FixedPlan(experiment.plan), experiment)
    tally = check_plan(stage, experiment.setup, file.instruments, poll)
    check_disk(request, size := tally.size(request.options.raw))
    return Preview(
        bench_time=tally.bench_time,
        waiting_time=tally.waiting_time,
        disk_bytes=size + _EMPTY_FILE,
        peak_drive=max(tally.peak_drive, experiment.largest_staged_drive()),
        peak_bias=tally.peak_bias,
        units=tally.units,
        guard=RunGuard(request, file, poll).check(stage, readings),
        adaptive=experiment.is_adaptive(),
    )


def _time(seconds: float) -> str:
    return format_quantity(seconds, "s", 3) if seconds < 60 else format_duration(seconds)



def with_outlook(plan: Callable[[], Iterable[Step]], experiment: Experiment) -> Stage:
    return Stage(lambda: chain(plan(), experiment.outlook()))


def check_disk(request: Request, needed: float) -> None:
    out = (request.options.out or DEFAULT_FOLDER).absolute()
    folder = next((each for each in (out, *out.parents) if each.is_dir()), None)
    if folder is None:
        raise InputError(fields={"out": f"there is no drive {out.anchor}"})
    if (free := shutil.disk_usage(folder).free) < needed + 2 * RESERVE:
        raise InputError(
            f"this run needs {(needed + 2 * RESERVE) / 1e6:,.0f} MB, and the disk of "
            f"{folder} has {free / 1e6:,.0f} MB free"
        )
