"""Settings and trained readouts, as tables of a run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from labctl.core.arrays import Integers
from labctl.core.errors import InputError
from labctl.core.results import Row, Rows
from labctl.core.units import Hertz, Radians, Volts
from labctl.storage import Run, load
from labctl.storage.layout import SCAN

from .ridge import Ridge
from .settings import Settings
from .task import Layout

_Kind = TypeVar("_Kind", bound=Row)


class Device(Row):
    """The device as a chirp before the samples found it. Without a resonance, f0 is NaN."""

    table: ClassVar[str] = "device"
    f0: Hertz = math.nan
    f0_error: Hertz = math.nan
    q: float = math.nan
    q_error: float = math.nan
    gain: float = math.nan
    gain_phase: Radians = math.nan
    feedthrough: float = 0.0
    feedthrough_phase: Radians = 0.0
    noise: Volts = math.nan


class Source(Row):
    """What kind of data the settings or the readout are for."""

    table: ClassVar[str] = "source"
    task: str
    kind: str
    rows: int
    columns: int
    washout: int
    target: str = ""
    group: str = ""
    horizon: int = 0

    @property
    def layout(self) -> Layout:
        kind: Any = self.kind
        return Layout(kind, (self.rows, self.columns), self.washout)


class Input(Row):
    """A column of the user's, and the values that play as 0 and 1."""

    table: ClassVar[str] = "inputs"
    name: str
    low: float
    high: float


class Output(Row):
    table: ClassVar[str] = "outputs"
    name: str
    intercept: float
    sharpness: float
    """The probability of a class is the softmax of the outputs times this."""


class Weight(Row):
    table: ClassVar[str] = "weights"
    feature: int
    output: int
    weight: float


class TunedOn(Row):
    table: ClassVar[str] = "tuned_on"
    digest: int


READOUT_TABLES = (Settings, Source, Device, Input, Output, Weight)


@dataclass(frozen=True)
class Readout:
    settings: Settings
    source: Source
    device: Device
    inputs: Sequence[Input]
    names: Sequence[str]
    ridge: Ridge
    sharpness: float

    def rows(self) -> Iterator[Row | Rows]:
        yield from (self.settings, self.source, self.device, *self.inputs)
        yield Output.many(name=self.names, intercept=self.ridge.intercept, sharpness=self.sharpness)
        feature, output = np.indices(self.ridge.weights.shape)
        yield Weight.many(feature=feature, output=output, weight=self.ridge.weights)


def has_readout(run: Run) -> bool:
    return Weight.table in run.tables and SCAN not in run.tables


def read_readout(path: Path) -> tuple[Readout, Run]:
    run = _finished(path, "readout", Weight, "`digits` or `reservoir`")
    outputs = run.read(Output.table)
    weights = run.read(Weight.table)["weight"].reshape(-1, len(outputs["name"]))
    (settings,), (source,), (device,) = _rows(run, Settings), _rows(run, Source), _rows(run, Device)
    ridge, names = Ridge(weights, outputs["intercept"], math.nan), outputs["name"].tolist()
    sharpness = float(outputs["sharpness"][0])
    return Readout(settings, source, device, _rows(run, Input), names, ridge, sharpness), run


def read_settings(path: Path, layout: Layout) -> Settings:
    run = _finished(path, "settings", Settings, "`tune-reservoir`")
    (settings,), (source,) = _rows(run, Settings), _rows(run, Source)
    if source.kind != layout.kind or (settings.crop and source.layout.shape != layout.shape):
        raise InputError(fields={"settings": f"they are for another kind of data: {source.task}"})
    return settings


def tuned_on(path: Path) -> Integers:
    run = load(path)
    return run.read(TunedOn.table)["digest"] if TunedOn.table in run.tables else np.empty(0, int)


def _finished(path: Path, field: str, kind: type[Row], maker: str) -> Run:
    try:
        run = load(path)
    except InputError as error:
        raise InputError(fields={field: str(error)}) from None
    if run.status != "finished" or kind.table not in run.tables or SCAN in run.tables:
        raise InputError(fields={field: f"{path} is not a finished run of {maker}"})
    return run


def _rows(run: Run, kind: type[_Kind]) -> list[_Kind]:
    columns = {name: values.tolist() for name, values in run.read(kind.table).items()}
    lines = zip(*columns.values(), strict=True)
    return [kind.parse(dict(zip(columns, line, strict=True))) for line in lines]
