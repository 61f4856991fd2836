"""Trains an extractor on the device model or on labelled transients. Its run is the extractor."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from labctl import Advanced, InputError, Recording, Result, Row, Rows, Run
from labctl.core import entries
from labctl.core.arrays import Flags
from labctl.devices.accelerometer.model import TARGET_UNITS, ReleaseTest
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.readers import read_table, without_summaries
from labctl.uq import NETWORKS, Labelled, Options, Trained, method_names, train, train_on_model
from labctl.uq.suspects import still_parts, wild_parts
from labctl.uq.training import Tune
from labctl.uq.tuning import search

from .held_out import HeldOutReport, Score
from .labels import choose_labels
from .part_tables import identifiers
from .release import Release
from .saved import MODEL_PARTS, Array, Protocol, Saved, Value
from .transients import OnTransients

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[tuple(method_names())]

_FEWEST_PARTS, _FEWEST_FOR_NETWORK = 30, 80
_OF_A_NETWORK = {"search", "steps", "width", "learning_rate", "dropout", "kl_weight", "passes"}


class Attempt(Row):
    table: ClassVar[str] = "search"
    width: int
    learning_rate: float
    dropout: float
    kl_weight: float
    loss: float


class TrainExtractor(OnTransients):
    """Train an extractor on the set-up's model, or on your own labelled transients.

    The run file is the extractor, for `accelerometer-test` and `extract`. Its results are from
    parts that it did not learn from.
    """

    tables = (Score, Attempt, Array, Value)

    method: Method = "polynomial"
    """The default measures best. labctl's others are networks."""
    parts: int | None = Field(None, ge=_FEWEST_PARTS, le=500_000)
    """Parts to draw from the model: 20,000 by default. With a file, take only its first so many."""
    file: Path | None = None
    """In place of the model: a row of samples for each part, or a run of accelerometer-test."""
    labels: Path | None = None
    """A table with a row of known values for each part, where the file has none."""
    targets: entries.Listed = ""
    """The columns to learn. Default: all numbers but the samples, identifiers and positions."""
    segments: Annotated[int | None, Advanced] = Field(None, ge=1, le=64)
    """The equal stretches of which a transient is made. Default: 4 for 384 samples, else 1."""
    search: Annotated[int | None, Advanced] = Field(None, ge=1, le=1000)
    """Trials in which to search a network's width, learning rate, dropout and KL weight."""
    steps: Annotated[int, Advanced] = Field(2000, ge=10, le=1_000_000)
    """Of a network's training, with 64 parts each."""
    width: Annotated[int, Advanced] = Field(32, ge=4, le=512)
    """A network's channels."""
    learning_rate: Annotated[float, Advanced] = Field(3e-3, ge=1e-6, le=1)
    """At its peak."""
    dropout: Annotated[float, Advanced] = Field(0, ge=0, le=0.9)
    """The share of a network's features that each step leaves out."""
    kl_weight: Annotated[float, Advanced] = Field(0.1, ge=1e-9, le=100)
    """Of the prior on the weights of bnn and pbnn."""
    passes: Annotated[int, Advanced] = Field(100, ge=2, le=10_000)
    """For each prediction of bnn, pbnn and bayesflow."""

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        of_a_file = ("labels", "targets", "segments", "rate", "part", "decimal")
        if not self.file and (given := [name for name in of_a_file if getattr(self, name)]):
            raise ValueError(f"{given[0]} goes with a file")
        changed = self.model_dump(include=_OF_A_NETWORK, exclude_defaults=True)
        if self.method not in NETWORKS and changed:
            raise ValueError(f"{next(iter(changed))} is for the networks: choose one as method")
        if (self.parts or MODEL_PARTS) < self._fewest:
            raise ValueError(f"{self.method} takes {_FEWEST_FOR_NETWORK} parts or more")
        return self

    @classmethod
    def hands_on(cls, run: Run) -> dict[str, Any]:
        return {"extractor": str(run.path)}

    def needs_setup(self) -> bool:
        return self.file is None

    def analyse(self, recording: Recording) -> Iterator[Result | Row | Rows]:

        attempts: list[Attempt] = []

        def tuned(data: Labelled, given: Options) -> Options:
            tried = list(search(data, given, self.search or 0, recording.map))
            for options, loss in tried:
                known = {
                    key: vars(options)[key] for key in vars(options).keys() & Attempt.model_fields
                }
                attempts.append(Attempt(**known, loss=loss))
            return min(tried, key=lambda attempt: attempt.loss).options

        given = self.model_dump(include={*vars(Options())} - {"segments"})
        options = Options(**given, seed=int(self.rng().integers(2**31)))
        tune = tuned if self.search else None
        if self.file:
            saved, trained, told = self._on_file(self.file, options, recording, tune)
        else:
            saved, trained, told = self._on_model(options, recording, tune)
        report = HeldOutReport.of(saved, trained, told)
        yield report.rows()
        yield from attempts
        yield from saved.rows()
        yield report

    def _on_model(
        self, options: Options, recording: Recording, tune: Tune | None
    ) -> tuple[Saved, Trained, list[str]]:

        release = Release(self.setup_as(AccelerometerSetup))
        options = replace(options, segments=len(release.test.segments))
        trained = train_on_model(
            release.model(), self.parts or MODEL_PARTS, options, recording.check_cancelled, tune
        )
        return Saved(trained.extractor, TARGET_UNITS, Protocol.of(release)), trained, []

    def _on_file(
        self, path: Path, options: Options, recording: Recording, tune: Tune | None
    ) -> tuple[Saved, Trained, list[str]]:

        wanted = entries.names(self.targets)
        table = (
            without_summaries(read_table(self.labels, None, self.decimal)) if self.labels else None
        )
        data = self.read(path, None, table, wanted)
        targets, labels, told = choose_labels(data.others, wanted)
        samples, test = data.protocol.samples, ReleaseTest()
        usual = len(test.segments) if samples == len(test.segments) * test.samples else 1
        if samples % (segments := self.segments or usual) or samples < 4 * segments:
            raise InputError(fields={"segments": f"{samples} samples do not split into {segments}"})
        parts, names = Labelled(data.values, labels), identifiers(data.others, len(labels))
        is_whole = np.isfinite(data.values).all(axis=1) & np.isfinite(labels).all(axis=1)
        flaws: dict[str, Callable[[], Flags]] = {
            "with empty cells, or clipped": lambda: np.asarray(~is_whole | data.clipped),
            "that do not move": lambda: still_parts(parts, segments),
            "whose labels are far from what their transients say": lambda: wild_parts(
                parts, segments, recording.check_cancelled
            ),
        }
        for flaw, find in flaws.items():
            if (flawed := find()).any():
                told.append(
                    f"Left out {flawed.sum()} parts {flaw}: {', '.join(names[flawed][:8])}."
                )
                parts, names = parts.rows(~flawed), names[~flawed]
            if len(names) < (fewest := self.parts or self._fewest):
                raise InputError(
                    f"{path.name} has {len(names)} whole parts, and this takes {fewest} or more"
                )
        trained = train(
            parts.rows(slice(self.parts)),
            replace(options, segments=segments),
            recording.check_cancelled,
            tune,
        )
        return (
            Saved(trained.extractor, targets, data.protocol, self.studies_simulated_data()),
            trained,
            data.notes + told,
        )

    @property
    def _fewest(self) -> int:
        return _FEWEST_PARTS if self.method == "polynomial" else _FEWEST_FOR_NETWORK
