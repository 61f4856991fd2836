"""Trains an extractor on the device model or on labelled transients. Its run is the extractor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from labctl import (
    Advanced,
    Axis,
    Experiment,
    Fraction,
    Hertz,
    InputError,
    Line,
    Plot,
    Points,
    Recording,
    Result,
    Row,
    Rows,
    Run,
)
from labctl.core import entries
from labctl.devices.accelerometer.model import TARGET_UNITS, ReleaseTest
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.readers import Table, read_table, without_summaries
from labctl.readers.number_parsing import Decimal
from labctl.storage import load_if_run
from labctl.storage.named_arrays import ArrayRow, ValueRow, as_rows
from labctl.uq import Extractor, method_names
from labctl.uq.estimators import TrainingSettings
from labctl.uq.metrics import Z95
from labctl.uq.part_tables import with_si_unit
from labctl.uq.transient_tables import Sampling, Transients, from_file

from .release import Release

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[tuple(method_names())]

_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_MOST_POINTS, _MOST_PLOTS = 300, 6


class Score(Row):
    """`mae` and `maxae` are in the target's unit."""

    table: ClassVar[str] = "scores"
    target: str
    nrmse: float
    r2: float
    mae: float
    maxae: float
    cicp: Fraction
    nmciw: float
    nll: float


class SearchTrial(Row):
    table: ClassVar[str] = "search"
    width: int
    learning_rate: float
    dropout: float
    kl_weight: float
    loss: float


class HeldOutReport(Result):
    method: str
    held_out: int
    nrmse: float
    nrmse_linear: float
    """The error of the baseline, which is a linear fit to the principal components."""
    coverage: Fraction
    target_nrmse: dict[str, float]
    undetermined: list[str]
    """The targets of whose variance it explains less than half."""
    warnings: list[str]

    extractor: Any

    def plots(self) -> Sequence[Plot]:
        found, curves, plots = self.extractor.held_out_, [Line([0, 1], [0, 1], guide=True)], []
        truth, errors = found.truth[:_MOST_POINTS], (found.estimate - found.truth)[:_MOST_POINTS]
        covered, half_widths = found.coverage_curve(_LEVELS), Z95 * np.median(found.deviation, 0)
        for n, (name, unit) in enumerate(list(self.extractor.targets_.items())[:_MOST_PLOTS]):
            curves.append(Line(_LEVELS, covered[n], name))
            ends = [truth[:, n].min(), truth[:, n].max()]
            bounds = [Line(ends, [sign * half_widths[n]] * 2, guide=True) for sign in (-1, 1)]
            series: list[Points | Line] = [Points(truth[:, n], errors[:, n]), *bounds]
            plots.append(
                Plot(f"{name}: held-out errors", series, Axis("True", unit), Axis("", unit))
            )
        stated, seen = Axis("Stated", "fraction"), Axis("Measured", "fraction")
        return [Plot("Coverage", curves, stated, seen), *plots]


class OnTransients(Experiment):
    """The parameters that the experiments on a file of transients share."""

    device = "accelerometer"
    reads_runs_of = ("accelerometer-test",)

    file: Path | None = None
    rate: Annotated[Hertz | None, Advanced] = Field(None, ge=1e-3, le=1e10)
    """The sample rate of a file that does not state it."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Decimal | None, Advanced] = None
    """The decimal mark, for a text in which 1,234 could be read in two ways."""

    @cached_property
    def recorded(self) -> Run | None:
        """Return the file as a run, if it is one."""
        return load_if_run(self.file) if self.file else None

    def read(
        self,
        path: Path,
        expected: Sampling | None,
        labels: Table | None = None,
        targets: Sequence[str] = (),
    ) -> Transients:
        if run := self.recorded:
            found = Release.of_run(run).recorded_transients(run)
            found = found.labelled(labels) if labels else found
        else:
            found = from_file(path, self.part, self.decimal, expected, labels, targets)
        stated = found.sampling.rate
        if stated and self.rate and abs(stated / self.rate - 1) > 1e-5:
            raise InputError(fields={"rate": f"the file itself says {stated:g} Hz"})
        return replace(found, sampling=replace(found.sampling, rate=stated or self.rate))


class TrainExtractor(TrainingSettings, OnTransients):
    """Train an extractor on the set-up's model, or on your own labelled transients.

    The run file is the extractor, for `accelerometer-test` and `extract`. Its results are from
    parts that it did not learn from.
    """

    tables = (Score, SearchTrial, ArrayRow, ValueRow)

    method: Method = "polynomial"
    """The default is the most accurate. The other built-in methods are networks."""
    file: Path | None = None
    """In place of the model: a row of samples for each part, or a run of accelerometer-test."""
    labels: Path | None = None
    """A table with a row of known values for each part, where the file has none."""
    targets: entries.Listed = ""
    """The columns to learn. Default: all numbers but the samples, identifiers and positions."""

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        of_a_file = ("labels", "targets", "segments", "rate", "part", "decimal")
        if not self.file and (given := [name for name in of_a_file if getattr(self, name)]):
            raise ValueError(f"{given[0]} goes with a file")
        self.check_method()
        return self

    @classmethod
    def hands_on(cls, run: Run) -> dict[str, Any]:
        return {"extractor": str(run.path)}

    def needs_setup(self) -> bool:
        return self.file is None

    def analyse(self, recording: Recording) -> Iterator[Result | Row | Rows]:
        settings = self.model_dump(include=set(TrainingSettings.model_fields))
        extractor = Extractor(**settings, seed=int(self.rng().integers(2**31)))
        data, wanted, segments = None, entries.names(self.targets), len(ReleaseTest.segments)
        if self.file:
            labels = read_table(self.labels, None, self.decimal) if self.labels else None
            data = self.read(self.file, None, labels and without_summaries(labels), wanted)
            data = replace(data, others=[with_si_unit(each, TARGET_UNITS) for each in data.others])
            if data.sampling.samples == segments * ReleaseTest.samples:
                extractor.segments = self.segments or segments
        else:
            extractor.model = Release(self.setup_as(AccelerometerSetup)).model
        found = extractor.train(data, wanted, recording.check_cancelled, recording.map).held_out_
        yield Score.many(target=(names := list(extractor.targets_)), **found.scores)
        for options, loss in extractor.trials_:
            yield SearchTrial(**options.model_dump(include={*SearchTrial.model_fields}), loss=loss)
        yield from as_rows(extractor.stored.arrays())
        yield HeldOutReport(
            method=self.method,
            held_out=len(found.truth),
            nrmse=found.nrmse,
            nrmse_linear=found.nrmse_linear,
            coverage=found.coverage,
            target_nrmse=dict(zip(names, found.scores["nrmse"], strict=True)),
            undetermined=found.undetermined(names),
            warnings=extractor.warnings_,
            extractor=extractor,
        )
