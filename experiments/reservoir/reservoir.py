"""Learns a benchmark or a user's own data through the beam."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, Experiment, Fraction, InputError
from labctl.core.arrays import Flags, Floats
from labctl.readers import read_table
from labctl.reservoir import task as tasks
from labctl.reservoir.datasets import Data, is_media, media_data, table_data
from labctl.reservoir.saved_readout import READOUT_TABLES, tuned_on

from .learning import Learning
from .results import Estimate, Prediction, ScoredResult

_MOST_CLASSES = 500


class TaskParameters(Experiment):
    """The parameters that choose a task, for `reservoir` and `tune-reservoir`."""

    task: (
        Literal["digits", "narma10", "parity", "memory", "table", "series", "sequences"] | None
    ) = None
    """A benchmark, or how to take the rows of a table. Images and sounds need none."""
    file: Path | None = None
    """A table, an IDX file, or a folder or zip of images or WAV files."""
    target: str = ""
    """The column to learn."""
    targets_are: Annotated[Literal["classes", "numbers"] | None, Advanced] = None
    """Default: text, or up to 20 whole numbers, are classes."""
    inputs: str = ""
    """Columns, with commas between. Default: all other numbers, but for times and counts."""
    group: Annotated[str, Advanced] = ""
    """For sequences: the column that says which rows belong together."""
    horizon: Annotated[int, Advanced] = Field(0, ge=0, le=100_000)
    """For a series: predict the target so many rows ahead."""
    washout: Annotated[int, Advanced] = Field(tasks.WASHOUT, ge=0, le=2000)
    """For a series: the steps that lead in, and are neither learned nor scored."""
    labels: Annotated[Path | None, Advanced] = None
    """For IDX images. Default: the file beside them whose name has `labels` for `images`."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Literal["point", "comma"] | None, Advanced] = None
    """For a text in which 1,234 could mean either."""
    count: int | None = Field(None, ge=20, le=2_000_000)
    """Steps of a benchmark, or the most samples to take. Default: 4,000 steps, or all."""
    order: Annotated[int, Advanced] = Field(3, ge=1, le=20)
    """Of parity."""

    nodes: Annotated[int | None, Advanced] = Field(None, ge=1, le=2000)
    """Virtual nodes for each step."""
    window: Annotated[int | None, Advanced] = Field(None, ge=1, le=1000)
    """How many recent steps a node may draw its inputs from."""
    segments: Annotated[int | None, Advanced] = Field(None, ge=1, le=100)
    """A sequence's nodes are averaged over so many equal parts."""

    def data(self, rng: np.random.Generator) -> Data:
        if self.file is None:
            return self._benchmark(self.task or "narma10", rng)
        if self.task not in (None, "table", "series", "sequences"):
            raise InputError(fields={"file": f"{self.task} brings its own data"})
        data = media_data(self.file, self.labels) if is_media(self.file) else self._table(self.file)
        task = data.task
        if task.classes and not 2 <= len(task.classes) <= min(_MOST_CLASSES, len(task.targets) / 2):
            raise InputError(
                f"{self.file} has {len(task.classes)} classes in {len(task.targets)} samples. It "
                f"takes 2 to {_MOST_CLASSES}, with two samples each or more. A file's class is its "
                "folder, or the start of its name."
            )
        return replace(data, task=task.shuffled()).first(self.count or len(task.targets))

    def _table(self, file: Path) -> Data:
        table = read_table(file, self.part, self.decimal)
        name = self.task or ("sequences" if self.group else "series" if self.horizon else None)
        if name is None:
            reason = (
                "say series if the rows follow each other in time, or table if each stands alone"
            )
            raise InputError(fields={"task": reason})
        if self.horizon and name != "series":
            raise InputError(fields={"horizon": "only a series has one"})
        if not self.target:
            raise InputError(fields={"target": "is required: name the column to learn"})
        wanted = [each.strip() for each in self.inputs.split(",") if each.strip()]
        return table_data(
            table,
            name,
            self.target,
            wanted,
            self.group,
            self.horizon,
            self.washout,
            self.targets_are,
        )

    def _benchmark(self, name: str, rng: np.random.Generator) -> Data:
        steps = self.count or 4000
        match name:
            case "narma10":
                return Data(tasks.narma10(steps, rng, self.washout), name)
            case "parity":
                return Data(tasks.parity(steps, rng, self.order, self.washout), name)
            case "memory":
                return Data(tasks.memory(steps, rng, self.washout), name)
            case "digits":
                raise InputError(fields={"task": "for that, run the experiment `digits`"})
        raise InputError(fields={"file": f"is required for a {name}"})


class ReservoirResult(ScoredResult):
    nmse: float = math.nan
    """The mean squared error over the target's variance."""
    nmse_error: float = math.nan
    nmse_without_cubic: float = math.nan
    nmse_without_cubic_error: float = math.nan
    nmse_without_device: float = math.nan
    nmse_without_device_error: float = math.nan
    capacity: float = math.nan
    """How many earlier inputs are recalled."""
    capacity_error: float = math.nan
    capacity_without_cubic: float = math.nan
    capacity_without_cubic_error: float = math.nan
    capacity_without_device: float = math.nan
    capacity_without_device_error: float = math.nan


class Reservoir(Learning[ReservoirResult], TaskParameters):
    """Learn a benchmark, or your own series, table, images or sounds, through the beam.

    The score comes from held-out data, beside its controls. The run file is the trained readout.
    """

    tables = (Prediction, Estimate, *READOUT_TABLES)

    mask: Annotated[Literal["binary", "uniform"] | None, Advanced] = None
    """The random weights with which a node mixes its inputs."""
    taps: Annotated[int | None, Advanced] = Field(None, ge=1, le=10_000)
    """Inputs for each node."""
    floor: Annotated[Fraction | None, Advanced] = Field(None, ge=0, lt=1)
    """The lowest amplitude, as a share of vac."""
    deskew: Annotated[bool, Advanced] = False
    """Shear each image upright."""

    def load_data(self) -> Data:
        return self.data(self.rng())

    @cached_property
    def tuning_rows(self) -> Flags | bool:
        if not (self.settings and self.file):
            return False
        return np.isin(self.data_set.digests(), tuned_on(self.settings))

    def live(self, number: int, features: Floats, **shown: Any) -> Iterator[ReservoirResult]:
        yield ReservoirResult(**shown)
