"""Stores an extractor as named arrays of numbers: in an .npz file, or in a run's tables."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.results import Row, Rows
from labctl.physics.accelerometer_release import ReleaseModel
from labctl.readers.files import is_hdf5
from labctl.readers.lab_formats import check_unpacked_size
from labctl.storage import load

from .device_model import DeviceModel, check_covers
from .estimators import Options, find_estimator
from .transient_tables import Sampling
from .verdicts import CalibratedEstimator, OutlierDetector

# A file can name only these models, so that opening it never runs code of its choice.
_BUILT_IN_MODELS = {ReleaseModel.name: ReleaseModel.from_description}
# Runs of labctl 0.1.0 state neither their version nor their device.
_VERSION, _FIRST_DEVICE = 1, "accelerometer"
_ARRAY_KEYS = {"calibration": "widening", "widest": "widest", "linear_weights": "linear"}


class ArrayRow(Row):
    """The values of all arrays lie end to end in the table `values`."""

    table: ClassVar[str] = "arrays"
    name: str
    shape: str


class ValueRow(Row):
    table: ClassVar[str] = "values"
    value: float


class StoredExtractor(NamedTuple):
    """A calibrated estimator, with what it was trained for."""

    calibrated: CalibratedEstimator
    target_units: dict[str, str]
    sampling: Sampling
    simulated: bool = False
    """Whether its labelled parts came from a simulated bench."""
    is_flat: bool = False
    """Whether its one target was given as an array with one dimension."""

    def check(self, sampling: Sampling, bench: DeviceModel | None = None) -> list[str]:
        """Refuse data or a bench that it was not trained for, and return any warnings."""
        self.sampling.check_same(sampling)
        if (model := self.calibrated.model) is None:
            warnings = ["The extractor learned from simulated parts."] * self.simulated
            if bench and any(tolerance for _, tolerance in bench.bench_errors.values()):
                warnings.append(
                    "The extractor learned from labelled parts, so its intervals hold only on the "
                    "bench that measured those, and leave out any drift since."
                )
            return warnings
        if bench:
            check_covers(model, bench)
        elif not any(tolerance for _, tolerance in model.bench_errors.values()):
            return [
                "The intervals are for an exactly calibrated readout. For measured parts, train "
                "the extractor with the bench file of your own set-up."
            ]
        return []

    def arrays(self) -> dict[str, Floats]:
        own, model = self.calibrated, self.calibrated.model
        description = {"version": _VERSION, "options": own.options.model_dump()}
        description |= {"device": model and model.name, "model": model and model.description()}
        purpose = {"targets": self.target_units, "protocol": asdict(self.sampling)}
        return {
            **{key: getattr(own, name) for name, key in _ARRAY_KEYS.items()},
            "description": _encoded(description),
            **{f"predictor.{name}": each for name, each in own.estimator.arrays().items()},
            **{f"screen.{name}": each for name, each in vars(own.detector).items()},
            "purpose": _encoded(purpose | {"simulated": self.simulated, "flat": self.is_flat}),
        }

    def rows(self) -> Iterator[Rows]:
        arrays = self.arrays()
        shapes = [" ".join(map(str, array.shape)) for array in arrays.values()]
        yield ArrayRow.many(name=list(arrays), shape=shapes)
        yield ValueRow.many(value=np.concatenate([array.ravel() for array in arrays.values()]))

    @classmethod
    def read(cls, path: Path, model: DeviceModel | None) -> Self:
        try:
            return cls._from_arrays(_read_arrays(path), model)
        except InputError as error:
            reason = str(error)
        # NumPy, zipfile, torch and a lab's own estimator each have errors of their own.
        except Exception as error:
            reason = f"{path} is not an extractor, or is damaged: {error!r:.200}"
        raise InputError(fields={"extractor": reason})

    @classmethod
    def _from_arrays(cls, arrays: Mapping[str, Floats], model: DeviceModel | None) -> Self:
        def under(prefix: str) -> dict[str, Floats]:
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        description, purpose = _decoded(arrays["description"]), _decoded(arrays["purpose"])
        if description.get("version", 1) > _VERSION:
            raise InputError("it was written by a newer labctl: upgrade to read it")
        device, stored = description.get("device", _FIRST_DEVICE), description["model"]
        if model and (model.name, _decoded(_encoded(model.description()))) != (device, stored):
            raise InputError("it was not trained on this model")
        if stored is not None and device in _BUILT_IN_MODELS:
            model = model or _BUILT_IN_MODELS[device](stored)
        options = Options.parse(description["options"])
        calibrated = CalibratedEstimator(
            options,
            find_estimator(options.method).restore(under("predictor."), options),
            OutlierDetector(**under("screen.")),
            **{name: arrays[key] for name, key in _ARRAY_KEYS.items()},
            model=model,
        )
        sampling, is_flat = Sampling(**purpose["protocol"]), purpose.get("flat", False)
        return cls(calibrated, purpose["targets"], sampling, purpose["simulated"], is_flat)


def _read_arrays(path: Path) -> dict[str, Floats]:
    # zipfile looks only at the end of a file, where a run may hold any bytes.
    if path.is_file() and not is_hdf5(path) and zipfile.is_zipfile(path):
        check_unpacked_size(path)
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    run = load(path)
    if run.status != "finished" or ArrayRow.table not in run.tables:
        raise InputError(f"{path} is not a finished run of train-extractor")
    index, values, arrays = run.read(ArrayRow.table), run.read(ValueRow.table)["value"], {}
    for name, text in zip(index["name"].tolist(), index["shape"], strict=True):
        shape = tuple(map(int, text.split()))
        own, values = np.split(values, [np.prod(shape, dtype=int)])
        arrays[name] = own.reshape(shape)
    return arrays


def _encoded(description: Mapping[str, Any]) -> Floats:
    return np.frombuffer(json.dumps(description).encode(), np.uint8).astype(float)


def _decoded(array: Floats) -> Any:
    return json.loads(array.astype(np.uint8).tobytes())
