"""Measures a bench's errors with its input shorted, and with parts whose values are known."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    Experiment,
    Fraction,
    InputError,
    LabctlError,
    Levels,
    LoadPart,
    Play,
    Plot,
    Points,
    Recording,
    Result,
    Seconds,
    Step,
    Together,
    Volts,
)
from labctl.core.steps import SHORT
from labctl.devices.accelerometer.model import TARGET_UNITS, Tolerances
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.readers import Table, read_table, without_summaries
from labctl.uq.readout_calibration import (
    References,
    ShortedInput,
    calibrate_bench,
    narrow_tolerance,
)

from .release import Release

_SETTLING_SEGMENTS, _SHORTED_SEGMENTS = 30, 250
_USUAL_PARTS, _MOST_PARTS = 10, 50


class ReadoutCalibration(Result):
    """Each error says by how much the bench gives more than its set-up says."""

    gain: Fraction
    gain_error: Fraction
    offset: Volts
    offset_error: Volts
    drive: Fraction
    drive_error: Fraction
    delay: Seconds
    delay_error: Seconds
    noise: Volts
    hum: Volts
    gain_tolerance: Fraction
    offset_tolerance: Volts
    drive_tolerance: Fraction
    delay_tolerance: Seconds
    warnings: list[str]

    z_scores: np.ndarray

    def plots(self) -> Sequence[Plot]:
        numbers = np.arange(len(self.z_scores)) + 1
        points = [
            Points(numbers, column, name)
            for name, column in zip(TARGET_UNITS, self.z_scores.T, strict=True)
            if column.any()
        ]
        return [Plot("Reference minus fit", points, Axis("Part"), Axis("Its standard errors"))]


class CalibrateReadout(Experiment):
    """Measure an accelerometer bench's errors in gain, offset, drive and delay, and its noise.

    The input is shorted first, and then reference parts are tested. Name the run in the set-up,
    as calibration = "run.h5", and the extractors' intervals narrow.
    """

    device = "accelerometer"

    references: Path | None = None
    """A table of the reference parts' known values, in order. Default: the handler's values."""
    parts: int | None = Field(None, ge=1, le=_MOST_PARTS)
    """Reference parts to test. Default: all in the table, or else 10."""
    reference_error: Annotated[Fraction, Advanced] = Field(0.1, ge=1e-3, le=10)
    """A known value's standard error as a share of the lot's spread, without a column NAME_error.
    """
    drift: Annotated[Fraction, Advanced] = Field(0.1, ge=1e-3, le=1)
    """The share of each stated tolerance that stays, for drift after the calibration."""

    def plan(self) -> Iterator[Step]:
        test = self._release.test
        silence = Levels(
            np.zeros((2, 1)), (_SETTLING_SEGMENTS + _SHORTED_SEGMENTS) * test.samples / test.rate
        )
        yield Together(LoadPart(SHORT), Play(silence))
        yield from self._release.steps(self._count)

    def analyse(self, recording: Recording) -> Iterator[Result]:
        setup, release, units = self._release.setup, self._release, iter(recording)
        references = References(release.model, self._table, self.reference_error)
        segments = next(units).signal.values.reshape(-1, release.test.samples).astype(float)
        short, gain = ShortedInput.measure(segments[_SETTLING_SEGMENTS:]), setup.readout_gain
        if not 0.01 < short.noise / setup.readout_noise < 100:
            raise LabctlError(
                f"the shorted input has {short.noise:.2g} V of noise: check the wiring"
            )
        transients, known = [], []
        for unit in units:
            assert unit.part is not None
            if unit.clipped:
                raise LabctlError(f"reference part {unit.number} clipped the input")
            known.append(references.of_part(unit.number, unit.part.identifier, unit.part.reference))
            transients.append(release.transient(unit.signal.values))
        # A simulated bench states no tolerances, and is given those of a real one.
        stated = Tolerances(**{name: bound for name, bound in setup.tolerances if bound > 0})
        model = replace(
            release.model,
            noise=short.noise / gain,
            hum=short.hum / gain,
            errors=tuple(release.known_errors + np.array([0, short.offset / gain, 0, 0])),
            tolerances=tuple(release.in_model_units(stated)),
        )
        measured = {"offset": short.offset_error / gain}
        fit = calibrate_bench(model, np.array(transients), np.array(known), measured)
        found = np.array([fit.errors - release.known_errors, fit.deviations]) * [1, gain, 1, 1]
        fields: dict[str, Any] = {"noise": short.noise, "hum": short.hum}
        warnings = list(references.notes)
        for (name, bound), (error, deviation) in zip(stated, found.T, strict=True):
            error, tolerance, notes = narrow_tolerance(name, error, deviation, bound, self.drift)
            fields |= {name: error, f"{name}_error": deviation, f"{name}_tolerance": tolerance}
            warnings += notes
        yield ReadoutCalibration(**fields, warnings=warnings, z_scores=fit.z_scores)

    @cached_property
    def _table(self) -> Table | None:
        return without_summaries(read_table(self.references)) if self.references else None

    @cached_property
    def _release(self) -> Release:
        return Release(self.setup_as(AccelerometerSetup))

    @property
    def _count(self) -> int:
        listed = self._table.rows if self._table else _MOST_PARTS
        count = self.parts or (listed if self._table else _USUAL_PARTS)
        if count > (most := min(listed, _MOST_PARTS)):
            raise InputError(fields={"parts": f"it can be {most} at most"})
        return count
