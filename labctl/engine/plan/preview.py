"""What a run would take and do, found without an instrument or a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from labctl.bench import BenchFile
from labctl.core.units import format_duration, format_quantity
from labctl.engine.run.request import Request
from labctl.engine.scan.experiment import own_class
from labctl.storage.atomic_files import refuse_if_taken

from .pull_in_check import PullInCheck
from .validation import check_disk, validate

# This covers its attributes, its plots, and the first chunk of each column.
_EMPTY_FILE = 400_000


@dataclass(frozen=True)
class Preview:
    """What `Bench.preview` has found. Values are in SI units, and a study has only zeros.

    Attributes
    ----------
    bench_time : float
        The time for which drives play.
    waiting_time : float
        The time in stated waits and in ramps. The settling of the chamber comes on top.
    disk_bytes : float
        The size of the run file.
    peak_drive, peak_bias : float
        The largest voltages at the device, of either sign.
    units : int
        The number of points, images or parts.
    guard : str
        What the pull-in guard has found, in words.
    adaptive : bool
        The run chooses drives as it goes, so time and space are estimates, and peaks are bounds.

    Examples
    --------
    >>> labctl.Preview(peak_drive=0.5, peak_bias=30).peak_voltage
    30.5
    """

    bench_time: float = 0.0
    waiting_time: float = 0.0
    disk_bytes: float = 0.0
    peak_drive: float = 0.0
    peak_bias: float = 0.0
    units: int = 0
    guard: str = ""
    adaptive: bool = False

    @property
    def peak_voltage(self) -> float:
        """The sum of the largest drive and the largest bias."""
        return self.peak_drive + self.peak_bias

    def readable(self) -> dict[str, str]:
        """Return three lines of text by name: the bench time, the disk space and the voltage."""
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
    check_cancelled: Callable[[], None] = lambda: None,
    readings: Mapping[str, float] = {},
) -> Preview:
    """Raise what starting the run would raise, short of asking the instruments."""
    refuse_if_taken(request.options.out)
    if not request.plays:
        return Preview()
    experiment = request.experiment
    stage = request.with_outlook(experiment.plan)
    summary = validate(stage, experiment.setup, file.instruments, check_cancelled)
    check_disk(request.options.out, size := summary.size(request.options.raw))
    return Preview(
        bench_time=summary.bench_time,
        waiting_time=summary.waiting_time,
        disk_bytes=size + _EMPTY_FILE,
        peak_drive=max(summary.peaks.get("drive", 0.0), experiment.largest_staged_drive()),
        peak_bias=summary.peaks.get("bias", 0.0),
        units=summary.units,
        guard=PullInCheck(request, file, check_cancelled).check(stage, summary, readings),
        adaptive=own_class(type(experiment)).has_stages,
    )


def _time(seconds: float) -> str:
    return format_quantity(seconds, "s", 3) if seconds < 60 else format_duration(seconds)
