"""An extractor with what it was trained for, as tables of a run."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from labctl import InputError, Row, Rows, load
from labctl.core.units import format_quantity
from labctl.devices.accelerometer.model import TARGET_UNITS, Tolerances
from labctl.uq import Extractor, Options, train_on_model
from labctl.uq.extractor import as_array, from_array

from .release import Release

MODEL_PARTS = 20_000


class Array(Row):
    """Its values lie end to end in the table `values`."""

    table: ClassVar[str] = "arrays"
    name: str
    shape: str


class Value(Row):
    table: ClassVar[str] = "values"
    value: float


@dataclass(frozen=True)
class Protocol:
    """How transients were taken. None is unknown."""

    samples: int
    rate: float | None = None
    volts: float | None = None

    @classmethod
    def of(cls, release: Release) -> Self:
        test = release.test
        return cls(len(test.segments) * test.samples, test.rate, test.volts)


@dataclass(frozen=True)
class Saved:
    extractor: Extractor
    targets: dict[str, str]
    """With their units."""
    protocol: Protocol
    simulated: bool = False
    """Whether its labelled parts came from a simulated bench."""

    @classmethod
    def for_setup(cls, release: Release, poll: Callable[[], None]) -> Self:
        """The default, which is quicker to train than to look for."""

        options = Options(segments=len(release.test.segments))
        extractor = train_on_model(release.model(), MODEL_PARTS, options, poll).extractor
        return cls(extractor, TARGET_UNITS, Protocol.of(release))

    @classmethod
    def read(cls, path: Path) -> Self:

        try:
            run = load(path)
            if run.status != "finished" or Array.table not in run.tables:
                raise InputError(f"{path} is not a finished run of train-extractor")
        except InputError as error:
            raise InputError(fields={"extractor": str(error)}) from None
        index, values, arrays = run.read(Array.table), run.read(Value.table)["value"], {}
        for name, text in zip(index["name"].tolist(), index["shape"], strict=True):
            shape = tuple(map(int, text.split()))
            own, values = np.split(values, [np.prod(shape, dtype=int)])
            arrays[name] = own.reshape(shape)
        purpose = from_array(arrays["purpose"])
        protocol = Protocol(**purpose["protocol"])
        return cls(
            Extractor.from_arrays(arrays), purpose["targets"], protocol, purpose["simulated"]
        )

    def rows(self) -> Iterator[Rows]:

        purpose = {"targets": self.targets, "protocol": asdict(self.protocol)}
        arrays = self.extractor.to_arrays()
        arrays["purpose"] = as_array(purpose | {"simulated": self.simulated})
        shapes = [" ".join(map(str, array.shape)) for array in arrays.values()]
        yield Array.many(name=list(arrays), shape=shapes)
        yield Value.many(value=np.concatenate([array.ravel() for array in arrays.values()]))

    def check(self, protocol: Protocol, release: Release | None) -> list[str]:
        """Refuses data that it was not trained for. Returns warnings."""
        for name, unit in {"samples": "samples", "rate": "Hz", "volts": "V"}.items():
            own, theirs = getattr(self.protocol, name), getattr(protocol, name)
            if own and theirs and abs(own / theirs - 1) > 1e-5:
                own, theirs = format_quantity(own, unit), format_quantity(theirs, unit)
                what = "a release from " if name == "volts" else ""
                reason = f"it was trained for {what}{own}, but the data has {theirs}"
                raise InputError(fields={"extractor": reason})
        if (model := self.extractor.model) is None:
            told = ["The extractor learned from simulated parts."] * self.simulated
            if release and release.setup.readout.tolerances != _EXACT:
                told.append(
                    "The extractor learned from labelled parts, so its intervals hold only on the "
                    "bench that measured those, and leave out any drift since."
                )
            return told
        if release:
            bench = release.model()
            own, theirs = (each.design.constants() for each in (model, bench))
            if other := [name for name in own if own[name] != theirs[name]]:
                reason = f"it was trained for a device with another {', '.join(other)}"
                raise InputError(fields={"extractor": reason})
            beyond = np.abs(np.subtract(bench.errors, model.errors)) + bench.tolerances
            outside = np.flatnonzero(beyond > 1.001 * np.array(model.tolerances) + 1e-12)
            lacking = [*np.array(list(Tolerances.model_fields))[outside]]
            if names := ", ".join(lacking + ["hum"] * (bench.hum > 1.001 * model.hum)):
                reason = (
                    f"it does not cover this set-up's errors in {names}: train one on this bench"
                )
                raise InputError(fields={"extractor": reason})
        elif not any(model.tolerances):
            return [
                "The intervals are for an exactly calibrated readout. For measured parts, train "
                "the extractor with the bench file of your own set-up."
            ]
        return []


_EXACT = Tolerances(gain=0, offset=0, drive=0, delay=0)
