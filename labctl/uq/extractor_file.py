"""Stores an extractor as named arrays of numbers: in an .npz file, or in a run's tables."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Self

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.devices.accelerometer.release_test import ReleaseModel
from labctl.storage import load, named_arrays
from labctl.storage.named_arrays import json_as_array, json_from_array

from .device_model import DeviceModel, check_covers
from .estimators import Options, find_estimator
from .transient_tables import Sampling
from .verdicts import CalibratedEstimator, OutlierDetector

# A file can name only these models, so that opening it never runs code of its choice.
_BUILT_IN_MODELS = {ReleaseModel.name: ReleaseModel.from_description}
# Runs of labctl 0.1.0 state neither their version nor their device.
_VERSION, _FIRST_DEVICE = 1, "accelerometer"
_ARRAY_KEYS = {"calibration": "widening", "widest": "widest", "linear_weights": "linear"}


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
            "description": json_as_array(description),
            **{f"predictor.{name}": each for name, each in own.estimator.arrays().items()},
            **{f"screen.{name}": each for name, each in vars(own.detector).items()},
            "purpose": json_as_array(purpose | {"simulated": self.simulated, "flat": self.is_flat}),
        }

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

        description, purpose = (
            json_from_array(arrays["description"]),
            json_from_array(arrays["purpose"]),
        )
        if description.get("version", 1) > _VERSION:
            raise InputError("it was written by a newer labctl: upgrade to read it")
        device, stored = description.get("device", _FIRST_DEVICE), description["model"]
        if model and (model.name, json_from_array(json_as_array(model.description()))) != (
            device,
            stored,
        ):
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
    if named_arrays.is_npz(path):
        return named_arrays.read_npz(path)
    run = load(path)
    if run.status != "finished" or named_arrays.ArrayRow.table not in run.tables:
        raise InputError(f"{path} is not a finished run of train-extractor")
    return named_arrays.read_from_run(run)
