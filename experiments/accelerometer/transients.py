"""Transients from a user's file or a recorded lot, a row for each part."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from labctl import Advanced, Experiment, Hertz, InputError, Run, load
from labctl.bench import AccelerometerSetup
from labctl.core.arrays import Flags, Floats
from labctl.physics import TARGET_UNITS
from labctl.readers import Column, Table, read_table
from labctl.readers.cells import Decimal
from labctl.storage.units import recorded_units

from .part_tables import column_for, identifiers, numbers
from .release import Release
from .saved import Protocol

_FEWEST_SAMPLES = 8


@dataclass(frozen=True)
class Transients:
    values: Floats
    protocol: Protocol
    others: list[Column]
    """Identifiers, positions and labels."""
    clipped: Flags | bool = False
    release: Release | None = None
    notes: list[str] = field(default_factory=list)


class OnTransients(Experiment):
    """What the experiments on a file of transients share."""

    device = "accelerometer"

    rate: Annotated[Hertz | None, Advanced] = Field(None, ge=1e-3, le=1e10)
    """The sample rate of a file that does not state it."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Decimal | None, Advanced] = None
    """For a text in which 1,234 could mean either."""

    def read(
        self,
        path: Path,
        samples: int | None,
        labels: Table | None = None,
        targets: Sequence[str] = (),
    ) -> Transients:
        """`samples`, or else the number of `labels`, tells which way round a bare matrix is."""
        if is_run(path):
            found = _labelled(_recorded(load(path)), labels)
        else:
            table = read_table(path, self.part, self.decimal)
            found = _tabled(path, table, samples, labels, targets)
        stated = found.protocol.rate
        if stated and self.rate and abs(stated / self.rate - 1) > 1e-5:
            raise InputError(fields={"rate": f"the file itself says {stated:g} Hz"})
        return replace(found, protocol=replace(found.protocol, rate=stated or self.rate))


def _tabled(
    path: Path, table: Table, samples: int | None, labels: Table | None, targets: Sequence[str]
) -> Transients:
    named = [] if labels else [column for name in targets if (column := table.find(name))]
    series, others = _split([column for column in table.columns if column not in named])
    if not (samples or labels or others or named):
        labels = _labels_beside(path, table, len(series))
    if samples:
        is_upright = table.rows == samples and len(series) not in (samples, samples + 1)
    else:
        is_upright = labels is not None and table.rows - labels.rows not in (0, 1)
    found = _by_columns(table) if is_upright else _by_rows(series, others + named, samples)
    count, length = found.values.shape
    if length != (samples or max(length, _FEWEST_SAMPLES)) or not count:
        raise InputError(
            f"{path.name} holds {count} by {length} samples, but "
            + (
                f"the extractor was trained for {samples}"
                if samples
                else "training takes 8 or more"
            )
            + " samples in a row for each part"
        )
    return _labelled(replace(found, notes=table.notes), labels)


def _split(columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """The samples are the largest family of headings that differ only in their numbers."""
    families = defaultdict(list)
    for column in columns:
        families[re.sub(r"[-+.,]?\d+(?:e[-+]?\d+)?", "", column.name.lower())].append(column)
    series = max(families.values(), key=len, default=[])
    # Without a header, identifiers are of the family too.
    series = list(dropwhile(lambda column: not column.is_numeric, series))
    chosen = set(series)
    return series, [column for column in columns if column not in chosen]


def _by_rows(series: list[Column], others: list[Column], samples: int | None) -> Transients:
    values = _in_femtofarads(series).T
    if len(values) and _counts_evenly(values[0, 1:]):
        values, others = values[1:], [replace(each, values=each.values[1:]) for each in others]
    is_numbered = len(values) and len(series) != samples and not (values[:, 0] % 1).any()
    if is_numbered and (samples or _counts_evenly(values[:, 0])):
        values, others = values[:, 1:], [*others, Column("part", "", values[:, 0])]
    return Transients(values, Protocol(values.shape[1]), others)


def _by_columns(table: Table) -> Transients:
    parts, rate = list(table.columns), None
    if parts[0].is_numeric and (parts[0].is_counter or _counts_evenly(parts[0].values)):
        clock = parts.pop(0)
        rate = float(1 / np.nanmedian(np.diff(numbers(clock, 0, "s")))) if clock.unit else None
    names = [re.sub(r"^column \d+$", "", column.name) for column in parts]
    others = [Column("part", "", np.array(names))]
    return Transients(_in_femtofarads(parts), Protocol(table.rows, rate), others)


def _labelled(found: Transients, labels: Table | None) -> Transients:
    if labels is None:
        return found
    if labels.rows != len(found.values):
        raise InputError(f"there are {labels.rows} rows of labels for {len(found.values)} parts")
    theirs, ours = (column_for("part", columns) for columns in (labels.columns, found.others))
    order = np.arange(labels.rows)
    if theirs and ours and all(ours.values.astype(bool)):
        rows = {name: row for row, name in enumerate(identifiers([theirs], labels.rows).tolist())}
        names = identifiers([ours], labels.rows).tolist()
        if len(rows) < labels.rows or (set(names) - set(rows)):
            raise InputError(f"the labels' {theirs.name} must name each of the file's parts once")
        order = np.array([rows[name] for name in names])
    return replace(
        found, others=[replace(each, values=each.values[order]) for each in labels.columns]
    )


def _labels_beside(path: Path, table: Table, columns: int) -> Table | None:
    """The vectors that an .npz, MATLAB or HDF5 file keeps beside its matrix."""
    tables = (read_table(path, name) for name in table.parts[:20] if name != table.part)
    return next((each for each in tables if each.rows in (table.rows, columns)), None)


def _in_femtofarads(columns: list[Column]) -> Floats:
    """Values in any other unit than a capacitance stay as they are."""
    rows = [
        numbers(column, 0, "fF" if re.fullmatch(r"[apnµu]?F", column.unit) else None)
        for column in columns
    ]
    return np.array(rows) if rows else np.empty((0, 0))


def _counts_evenly(values: Floats) -> bool:
    """As a heading of sample numbers or times does, which reads as a row."""
    steps = np.diff(values)
    return len(steps) > 0 and bool(steps[0] > 0 and np.allclose(steps, steps[0], 1e-6, 0))


def is_run(path: Path) -> bool:
    with suppress(InputError):
        return bool(load(path))
    return False


def _recorded(run: Run) -> Transients:
    if run.replay_of:
        raise InputError(f"{run.path.name} is a replay. The recording is {run.replay_of}")
    if run.experiment != "accelerometer-test":
        raise InputError(f"{run.path.name} is a run of {run.experiment}, not accelerometer-test")
    release, parts = Release(AccelerometerSetup.parse(run.setup_values)), run.read("parts")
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
    notes = ["The data in this file is simulated."] * run.simulated
    protocol = Protocol.of(release)
    return Transients(np.array(values), protocol, others, np.array(clipped), release, notes)
