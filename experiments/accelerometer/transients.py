"""Transients from a user's file or a recorded lot, a row for each part."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from labctl import Advanced, Experiment, Hertz, InputError, Run, load
from labctl.devices.accelerometer.model import TARGET_UNITS
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.readers import Column, Table, read_table, without_summaries
from labctl.readers.cells import Decimal
from labctl.readers.files import is_hdf5
from labctl.readers.marks import SIMULATED_NOTE
from labctl.storage.units import recorded_units

from .layouts import Transients, in_table, split
from .release import Release
from .saved import Protocol


class OnTransients(Experiment):
    """What the experiments on a file of transients share."""

    device = "accelerometer"
    reads_runs_of = ("accelerometer-test",)

    file: Path | None = None
    rate: Annotated[Hertz | None, Advanced] = Field(None, ge=1e-3, le=1e10)
    """The sample rate of a file that does not state it."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Decimal | None, Advanced] = None
    """For a text in which 1,234 could mean either."""

    @cached_property
    def recorded(self) -> Run | None:
        """The file, if it is a run."""
        with suppress(InputError, OSError):
            return (
                load(self.file)
                if self.file and self.file.is_file() and is_hdf5(self.file)
                else None
            )
        return None

    def read(
        self,
        path: Path,
        expected: Protocol | None,
        labels: Table | None = None,
        targets: Sequence[str] = (),
    ) -> Transients:
        """For extraction with an `expected` protocol, and otherwise for training."""
        if self.recorded:
            found = _recorded(self.recorded)
        else:
            table = without_summaries(read_table(path, self.part, self.decimal))
            if not (expected or labels or split(table, targets)[1]):
                labels = _labels_beside(path, table)
            found = in_table(
                table, expected, labels.rows if labels else None, () if labels else targets
            )
        found = found.labelled(labels) if labels else found
        stated = found.protocol.rate
        if stated and self.rate and abs(stated / self.rate - 1) > 1e-5:
            raise InputError(fields={"rate": f"the file itself says {stated:g} Hz"})
        return replace(found, protocol=replace(found.protocol, rate=stated or self.rate))


def _labels_beside(path: Path, table: Table) -> Table | None:
    """The vectors that an .npz, MATLAB or HDF5 file keeps beside its matrix."""
    tables = (read_table(path, name) for name in table.parts[:20] if name != table.part)
    return next((each for each in tables if each.rows in (table.rows, len(table.columns))), None)


def recorded_release(run: Run) -> Release:
    if run.replay_of:
        raise InputError(f"{run.path.name} is a replay. The recording is {run.replay_of}")
    if run.experiment != "accelerometer-test":
        raise InputError(f"{run.path.name} is a run of {run.experiment}, not accelerometer-test")
    return Release(AccelerometerSetup.parse(run.setup_values))


def _recorded(run: Run) -> Transients:
    release, parts = recorded_release(run), run.read("parts")
    if not (count := len(parts["part"])):
        raise InputError(f"{run.path.name} holds no part")
    values, clipped = [], []
    for unit in islice(recorded_units(run), count):
        values.append(release.transients(unit.signal.values)[0])
        clipped.append(unit.clipped)
    others = [Column(name, "", parts[name]) for name in ("part", "x", "y")]
    references = {name: parts.get(f"{name}_reference") for name in TARGET_UNITS}
    others += [
        Column(name, TARGET_UNITS[name], known)
        for name, known in references.items()
        if known is not None and np.isfinite(known).any()
    ]
    notes = [SIMULATED_NOTE] * run.simulated
    protocol = Protocol.of(release)
    return Transients(np.array(values), protocol, others, np.array(clipped), release, notes)
