"""Turns a fitted Surrogate into named arrays, and reads it from a file or from a study's run.

The array `surrogate` holds JSON that describes each object by its class and its fields, and names
the other arrays. So those class and field names are part of the file format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from os import PathLike
from typing import Any

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.paths import user_path
from labctl.core.plugins import plugins
from labctl.storage import Run, load, named_arrays
from labctl.storage.layout import SCAN_PREFIX

from .models import BoostedTrees, Linear, Network, ScaledModel
from .predictive_distribution import PredictiveDistribution, ResponseModel
from .training_data import TrainingData
from .transforms import Encoding, Scaling, Transform
from .variables import Variable

_VERSION = 1
_STUDIES = ("optimize-design", "process-window", "qualify")


@dataclass(frozen=True)
class FittedState:
    """This is all that a fitted Surrogate needs to predict."""

    parameters: dict[str, Any]
    data: TrainingData
    distribution: PredictiveDistribution
    families: Sequence[str]
    cv_mae: Sequence[float]
    warnings: Sequence[str]
    by_name: bool = True
    """This is false if the inputs had no headings."""
    is_flat: bool = False
    """This is true if the one response was given with one dimension."""


def stored_classes() -> dict[str, type]:
    """A file can name only these classes, so that opening it never runs code of its choice."""
    from .gaussian_process import GaussianProcess, Kernel

    models = (Linear, GaussianProcess, Kernel, ScaledModel, Network, Encoding, Scaling, Transform)
    others = (FittedState, TrainingData, Variable, PredictiveDistribution, ResponseModel)
    return {each.__name__: each for each in (*models, *others)}


def to_arrays(state: FittedState) -> dict[str, Floats]:
    # The responses of one network share its arrays, which are therefore stored once.
    arrays: dict[int, tuple[str, Floats]] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"array": arrays.setdefault(id(value), (f"array_{len(arrays)}", value))[0]}
        if isinstance(value, BoostedTrees):
            return {"catboost": value.to_json(), "count": value.count}
        if is_dataclass(value):
            described = {each.name: describe(getattr(value, each.name)) for each in fields(value)}
            return {"class": type(value).__name__, "fields": described}
        if isinstance(value, dict):
            return {"fields": {name: describe(each) for name, each in value.items()}}
        if isinstance(value, list | tuple):
            return list(map(describe, value))
        return value.item() if isinstance(value, np.generic) else value

    description = named_arrays.json_as_array({"version": _VERSION, "state": describe(state)})
    return {"surrogate": description} | dict(arrays.values())


def read(source: str | PathLike[str] | Run) -> FittedState:
    path = source.path if isinstance(source, Run) else user_path(source)
    try:
        if named_arrays.is_npz(path):
            return _from_arrays(named_arrays.read_npz(path))
        run = load(path)
        if run.experiment in [SCAN_PREFIX + name for name in _STUDIES]:
            raise InputError(f"{path} has a surrogate for each point of its scan: run one alone")
        if run.experiment not in _STUDIES or run.parameters.get("hypercube"):
            raise InputError(f"{path} has no surrogate: this run of {run.experiment} trains none")
        if run.status != "finished":
            raise InputError(f"{path} has no surrogate: the run is {run.status}")
        if named_arrays.ArrayRow.table in run.tables:
            return _from_arrays(named_arrays.read_from_run(run))
    except InputError:
        raise
    # NumPy, zipfile and CatBoost each have errors of their own.
    except Exception as error:
        missing = isinstance(error, ImportError) and error.name
        why = f"needs {missing}" if missing else f"is no surrogate, or is damaged: {error!r:.200}"
        raise InputError(f"{path} {why}") from None
    # Only the study knows how its parameters choose the rows, the columns and the models.
    state: FittedState = plugins("experiments")[run.experiment].load().fit_again(run).state
    return state


def _from_arrays(arrays: Mapping[str, Floats]) -> FittedState:
    description, classes = named_arrays.json_from_array(arrays["surrogate"]), stored_classes()
    if description["version"] > _VERSION:
        raise InputError("this surrogate was written by a newer labctl: upgrade to read it")

    def build(value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(map(build, value)) if isinstance(value, list) else value
        if "array" in value:
            return arrays[value["array"]]
        if "catboost" in value:
            return BoostedTrees.from_json(value["catboost"], value["count"])
        built = {name: build(each) for name, each in value["fields"].items()}
        return classes[value["class"]](**built) if "class" in value else built

    state: FittedState = build(description["state"])
    # Arrays that do not fit together must fail here, and not at the first prediction.
    low, _ = state.distribution.interval(state.data.x[:1])
    if not np.isfinite(low).all() or low.size != len(state.data.responses):
        raise ValueError("it cannot predict its own first row")
    return state
