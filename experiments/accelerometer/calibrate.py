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
from labctl.core.arrays import Floats
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import SHORT
from labctl.devices.accelerometer.model import TARGET_UNITS, Tolerances
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.readers import Table, naming_column, read_table, without_summaries
from labctl.readers.headings import plain
from labctl.uq.bench_fit import REACH, fit_bench
from labctl.uq.extractor import WORST_MISFIT

from .part_tables import identifiers, known_values
from .release import Release

_NAMES = tuple(Tolerances.model_fields)
# In segments.
_SETTLING, _SHORTED = 30, 250
_USUAL_PARTS, _MOST_PARTS = 10, 50
# In stated tolerances, so that a bench outside them is still measured as it is.
_PRIOR = 4.0
_WORST_SURPRISE = 4.5


class ReadoutCalibration(Result):
    """Each error is by how much the bench gives more than its set-up says."""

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

    surprises: np.ndarray

    def plots(self) -> Sequence[Plot]:
        numbers = np.arange(len(self.surprises)) + 1
        points = [
            Points(numbers, column, name)
            for name, column in zip(TARGET_UNITS, self.surprises.T, strict=True)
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
        silence = Levels(np.zeros((2, 1)), (_SETTLING + _SHORTED) * test.samples / test.rate)
        yield Together(LoadPart(SHORT), Play(silence))
        yield from self._release.steps(self._count)

    def analyse(self, recording: Recording) -> Iterator[Result]:
        setup, release = self.setup_as(AccelerometerSetup), self._release
        listed = self._listed()
        units = iter(recording)
        short = (
            next(units).signal.values.reshape(-1, release.test.samples)[_SETTLING:].astype(float)
        )
        offset, noise = short.mean(), np.sqrt(short.var(axis=1, ddof=1).mean())
        hum = np.sqrt(max(0, short.mean(axis=1).var(ddof=1) - noise**2 / release.test.samples))
        if not 0.01 < noise / setup.readout_noise < 100:
            raise LabctlError(f"the shorted input has {noise:.2g} V of noise: check the wiring")
        tested = [self._reference(unit, listed) for unit in units]
        transients, known, errors = map(np.array, zip(*tested, strict=True))
        # A simulated bench states none, and is given those of a real one.
        stated = release.in_model_units(setup.tolerances)
        stated = np.where(stated > 0, stated, release.in_model_units(Tolerances()))
        spreads = _PRIOR * stated
        # The means of stretches, since hum and drift do not average away as white noise does.
        spreads[1] = short.reshape(10, -1).mean(axis=1).std(ddof=1) / 3 / setup.readout_gain
        centre = release.known_errors + np.array([0, offset / setup.readout_gain, 0, 0])
        model = replace(
            release.model(),
            noise=noise / setup.readout_gain,
            hum=hum / setup.readout_gain,
            errors=tuple(centre),
        )
        fit = fit_bench(model, spreads, transients, known, errors)
        if (far := np.abs(fit.errors - centre) > 0.8 * REACH * spreads).any():
            name = _NAMES[far.argmax()]
            raise LabctlError(f"the {name} is too far off to calibrate: correct it in the set-up")
        if fit.misfits[worst := fit.misfits.argmax()] > WORST_MISFIT:
            raise LabctlError(f"the set-up's model does not explain reference part {worst + 1}")
        if np.abs(fit.surprises).max() > _WORST_SURPRISE:
            part, target = divmod(int(np.abs(fit.surprises).argmax()), len(TARGET_UNITS))
            raise LabctlError(
                f"the {list(TARGET_UNITS)[target]} of reference part {part + 1} disagrees with its "
                "transient and the other parts. Check its value, unit, error and place in the table"
            )
        to_volts = np.array([1, setup.readout_gain, 1, 1])
        found, deviations = (
            (fit.errors - release.known_errors) * to_volts,
            fit.deviations * to_volts,
        )
        stated, told = stated * to_volts, self._table_notes()
        fields: dict[str, Any] = {}
        for name, value, deviation, bound in zip(_NAMES, found, deviations, stated, strict=True):
            tolerance = np.hypot(2 * deviation, self.drift * bound)
            if tolerance > bound and abs(value) < bound + 2 * deviation:
                told.append(f"These references do not narrow the {name}, so it stays as stated.")
                value, tolerance = 0, bound
            elif abs(value) > bound + 2 * deviation:
                told.append(
                    f"The {name} is off by more than its stated tolerance. Earlier lots may "
                    "be wrong."
                )
            fields |= {name: value, f"{name}_error": deviation, f"{name}_tolerance": tolerance}
        yield ReadoutCalibration(
            **fields, noise=noise, hum=hum, warnings=told, surprises=fit.surprises
        )

    def _reference(
        self, unit: RecordedUnit, listed: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Its transient, its known values and their errors."""
        assert unit.part is not None
        if unit.clipped:
            raise LabctlError(f"reference part {unit.number} clipped the input")
        known = np.array([unit.part.reference.get(name, np.nan) for name in TARGET_UNITS])
        errors = self._usual_errors
        if listed is not None and self._table:
            names = identifiers(self._table.columns, len(listed)).tolist()
            given = unit.part.identifier
            if given and naming_column(self._table.columns) and given not in names:
                raise LabctlError(f"the table of references has no part {given}")
            known, errors = listed[names.index(given) if given in names else unit.number - 1]
        if np.isnan(known).all():
            raise LabctlError(
                f"no value of part {unit.number} is known: give a table as references"
            )
        return self._release.transients(unit.signal.values)[0], known, errors

    def _listed(self) -> Floats | None:
        """For each row of the table, its values and their standard errors."""
        if (table := self._table) is None:
            return None
        # An error without a unit is in that of its value.
        units = {f"{plain(each.name)}_error": each.unit for each in table.columns}
        columns = [replace(c, unit=c.unit or units.get(plain(c.name), "")) for c in table.columns]
        values, own = (
            known_values(columns, {n + end: u for n, u in TARGET_UNITS.items()}, table.rows)
            for end in ("", "_error")
        )
        if np.isnan(values).all(axis=1).any():
            reason = f"each row needs a value for one or more of {', '.join(TARGET_UNITS)}"
            raise InputError(fields={"references": reason})
        away = np.abs(values - self._lot.mean(axis=0)) / self._lot.std(axis=0)
        if (odd := np.flatnonzero((away > 10).any(axis=0))).size:
            name, unit = list(TARGET_UNITS.items())[odd[0]]
            reason = (
                f"{name} is far from the model's. Without a unit in its heading it is in "
                f"{unit or 'ratios'}"
            )
            raise InputError(fields={"references": reason})
        return np.stack([values, np.where(own > 0, own, self._usual_errors)], axis=1)

    def _table_notes(self) -> list[str]:
        if (table := self._table) is None:
            return []
        named = naming_column(table.columns)
        unused = [
            each.name
            for each in table.columns
            if each is not named and plain(each.name).removesuffix("_error") not in TARGET_UNITS
        ]
        note = f"Not used: {', '.join(unused)}. The targets are {', '.join(TARGET_UNITS)}."
        return table.notes + [note] * bool(unused)

    @cached_property
    def _lot(self) -> Floats:
        """The targets of parts as the model makes them."""
        return (
            self.setup_as(AccelerometerSetup).model.draw(2000, np.random.default_rng(0)).targets()
        )

    @property
    def _usual_errors(self) -> Floats:
        return np.asarray(self.reference_error * self._lot.std(axis=0))

    @cached_property
    def _table(self) -> Table | None:
        return without_summaries(read_table(self.references)) if self.references else None

    @cached_property
    def _release(self) -> Release:
        return Release(self.setup_as(AccelerometerSetup))

    @property
    def _count(self) -> int:
        listed = self._table.rows if self._table else _MOST_PARTS
        if (count := self.parts or (listed if self._table else _USUAL_PARTS)) > min(
            listed, _MOST_PARTS
        ):
            raise InputError(fields={"parts": f"it can be {min(listed, _MOST_PARTS)} at most"})
        return count
