"""Fits a sweep in a user's file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl import Advanced, Hertz, InputError, Recording, Row
from labctl.core.arrays import Floats, Integers
from labctl.fitting import SweepFit, clipped_points, fit_sweep
from labctl.readers.measurements import Measurement, as_sweep

from .from_file import FromFile
from .sweep_result import SweepResult, legs

_MOST_POINTS = 2_000_000
_MOST_GROUPS = 200
# Drives closer than this are one drive, read with noise.
_SAME_DRIVE = 0.01


class OneSweep(Row):
    table: ClassVar[str] = "sweeps"
    drive: float
    f0: Hertz
    f0_error: Hertz
    q: float
    q_error: float
    duffing: float
    duffing_error: float


class FileSweep(SweepResult):
    duffing: float = math.nan
    """In hertz for each squared unit of the file's response."""
    duffing_error: float = math.nan
    columns: str = ""
    """As they were used."""


class FitSweep(FromFile):
    """Fit a resonance in a file, with no starting values.

    It takes x and y, amplitude and phase, or amplitude alone; peaks and notches; bent peaks with
    their jumps; and several directions and drives in one file.
    """

    reads_runs_of = ("sweep",)
    tables = (OneSweep,)

    start: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The lowest frequency to fit, as for one mode among several."""
    stop: Hertz | None = Field(None, ge=1e-6, le=1e16)
    """The highest."""
    centre: Annotated[Hertz | None, Advanced] = Field(None, ge=0, le=1e16)
    """Added to the file's frequencies, where they are a detuning."""

    def analyse(self, recording: Recording) -> Iterator[SweepResult | OneSweep]:
        data = self._usable(as_sweep(self.read(), self.columns, self.centre))
        fit = fit_sweep(data.axis, data.values, data.drive)
        rows = []
        for group in self._groups(data, fit):
            recording.check_cancelled()
            own = fit_sweep(data.axis[group], data.values[group])
            drive = math.nan if data.drive is None else data.drive[group].mean()
            rows.append(own)
            yield OneSweep(
                drive=drive,
                **{name: getattr(own, name) for name in list(OneSweep.model_fields)[1:]},
            )
        result = FileSweep.of(fit, data.axis, data.values, data.drive)
        warnings = result.warnings + data.notes
        if result.warnings and data.doubt:
            warnings.append(data.doubt)
        update: dict[str, object] = {
            "columns": data.columns,
            "response_unit": (data.unit,),
            "warnings": warnings,
        }
        if len(good := [own for own in rows if not own.problem]) > 1:
            update |= _across(result, good, warnings, data.drive is not None)
        yield result.model_copy(update=update)

    def _usable(self, data: Measurement) -> Measurement:
        if len(data.axis) > _MOST_POINTS:
            raise InputError(f"{self.file}: a sweep may have at most {_MOST_POINTS:,} points")
        keep = (data.axis >= (self.start or -math.inf)) & (data.axis <= (self.stop or math.inf))
        if data.drive is not None and not (driven := data.drive != 0).all():
            data.notes.append(f"{(~driven).sum()} rows without a drive were left out.")
            keep &= driven
        if keep.sum() < 2:
            raise InputError(f"{self.file} has fewer than two points between start and stop")
        if (clipped := clipped_points(data.values) & keep).any():
            data.notes.insert(
                0,
                f"The signal is clipped at {clipped.sum()} points: the instrument was "
                "overloaded. They were left out, but an overload can bend the others too, "
                "so measure again.",
            )
            keep &= ~clipped
        drive = None if data.drive is None else _levels(np.abs(data.drive[keep]))
        return replace(data, axis=data.axis[keep], values=data.values[keep], drive=drive)

    def _groups(self, data: Measurement, together: SweepFit) -> list[Integers]:
        """By drive. Where the file gives none and the sweeps disagree, by sweep."""
        rows = np.arange(len(data.axis))
        if data.drive is not None and len(levels := np.unique(data.drive)) > 1:
            groups = [rows[data.drive == level] for level in levels[: _MOST_GROUPS + 1]]
        else:
            groups = (
                [rows[leg] for leg in legs(data.axis)]
                if together.problem or together.remarks
                else []
            )
        return groups if 1 < len(groups) <= _MOST_GROUPS else []


def _levels(drive: Floats) -> Floats:
    order = np.sort(drive)
    edges = order[1:][np.diff(order) > _SAME_DRIVE * order[1:]]
    level = np.searchsorted(edges, drive, side="right")
    means = np.bincount(level, drive) / np.bincount(level)
    return np.asarray(
        np.where(np.abs(drive / means[level] - 1) < 3 * _SAME_DRIVE, means[level], drive)
    )


def _across(
    together: SweepResult, fits: list[SweepFit], warnings: list[str], by_drive: bool
) -> dict[str, object]:
    """Where the sweeps disagree, the errors are their spread.

    Without a joint fit, so is the value.
    """
    update: dict[str, object] = {}
    for name in ("f0", "q", "duffing"):
        values, errors = (
            np.array([getattr(fit, name + end) for fit in fits]) for end in ("", "_error")
        )
        excess = math.sqrt(max(0, values.var(ddof=1) - np.mean(errors**2)))
        if by_drive and not together.fit.problem:
            update[f"{name}_error"] = math.hypot(getattr(together, f"{name}_error"), excess)
        else:
            update[name] = float(np.median(values))
            update[f"{name}_error"] = math.hypot(excess, np.median(errors) / math.sqrt(len(fits)))
    q = [fit.q for fit in fits]
    said = list(warnings)
    if not by_drive or together.fit.problem:
        said = [text for text in said if text not in (together.fit.problem, *together.fit.remarks)]
        said.append(
            f"No one curve fits all {len(fits)} sweeps, so each was fitted alone, and these "
            "are the medians."
            + (" If they differ in drive, name its column in --columns." * (not by_drive))
        )
    if np.ptp(q) > max(0.05 * min(q), 6 * float(np.median([fit.q_error for fit in fits]))):
        said.append(
            f"Q runs from {min(q):.4g} to {max(q):.4g} over the "
            f"{'drives' if by_drive else 'sweeps'}. The table `sweeps` has each."
        )
    return update | {"warnings": said}
