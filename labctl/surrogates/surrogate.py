"""The public Surrogate, which fits, chooses, uses and stores the models of a table's responses."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.core.parameters import HasParameters
from labctl.core.paths import user_path
from labctl.core.threads import one_thread
from labctl.storage import Run
from labctl.storage.named_arrays import write_npz

from . import models, saved
from .cross_validation import Comparison, compare, fit_warnings, mean_absolute_error
from .models import NO_CALLBACKS, Callbacks, Family, Linear, one_by_one
from .predictive_distribution import PredictiveDistribution
from .python_tables import as_table, inputs_and_responses, is_named, values_of_inputs
from .training_data import TrainingData
from .variables import VariableTable, counted, listed

BASELINE = "power-law"
FAMILIES = (BASELINE, "linear", "gaussian-process", "network", "mlp", "catboost")
NETWORK_STEPS = 600


@dataclass(frozen=True, eq=False, repr=False)
class SurrogatePrediction:
    """What `Surrogate.predict` returns.

    The arrays have a row for each row of inputs, and a column for each response. They have only
    one dimension if the response was given with only one.

    Attributes
    ----------
    estimate
        The median of what a test would read.
    low, high
        The ends of the interval, which include the model's error and the table's scatter.
    extrapolated
        Whether each row lies outside the table. The interval of such a row may be too narrow.
    responses
        The names of the responses.
    level
        The chance that the interval holds what a test would read.

    Examples
    --------
    >>> found = labctl.Surrogate("linear").fit(range(10), range(0, 30, 3)).predict([4.5, 20])
    >>> found.estimate.round(1), found.extrapolated
    (array([13.5, 60. ]), array([False,  True]))
    """

    estimate: Floats
    low: Floats
    high: Floats
    extrapolated: Flags
    responses: Sequence[str]
    level: float

    def to_pandas(self) -> Any:
        """Give a DataFrame with `NAME`, `NAME_low` and `NAME_high` for each response."""
        import pandas as pd

        arrays = {"": self.estimate, "_low": self.low, "_high": self.high}
        columns = {
            name + suffix: array.reshape(len(array), -1)[:, n]
            for n, name in enumerate(self.responses)
            for suffix, array in arrays.items()
        }
        return pd.DataFrame(columns).assign(extrapolated=self.extrapolated)

    def __repr__(self) -> str:
        rows, outside = counted(len(self.estimate), "row"), self.extrapolated.sum()
        table = self.to_pandas().to_string(max_rows=6, max_cols=7, float_format="{:.5g}".format)
        return f"{rows} with {100 * self.level:g}% intervals, {outside:,} extrapolated\n{table}"


@dataclass(eq=False)
class Surrogate(HasParameters):
    """A model that predicts the responses of a design or a part, with intervals.

    It compares families of models by five-fold cross-validation, and chooses one for each
    response. `optimize-design`, `process-window` and `qualify` use this class.

    Parameters
    ----------
    model
        "best" chooses among the `candidates`. The name of a family uses only that family:
        "power-law", "linear", "gaussian-process", "network", "mlp" or "catboost".
    candidates
        The families that "best" compares, with the simplest first.
    margin
        The first candidate within this many standard errors of the lowest error is chosen.
    features
        Formulas such as "l/s". Each family is also tried on them, in place of the numeric inputs.
    categories
        Inputs whose numbers are only labels. A column of text is always a category.
    steps
        The number of training steps of the "network" family.
    seed
        The seed of the folds and of the networks.

    Attributes
    ----------
    inputs_, responses_
        The names of the columns, in the order that arrays have.
    model_
        The family that was chosen for each response.
    cv_mae_
        Each response's mean absolute error, on rows that neither the fit nor the choice has seen.
    warnings_
        What was left out of the table, or looks wrong in it.

    Examples
    --------
    >>> import labctl, numpy as np
    >>> length = np.linspace(100, 200, 20)
    >>> surrogate = labctl.Surrogate().fit({"length": length}, {"f0": 4e7 / length**2})
    >>> surrogate.model_
    {'f0': 'power-law'}
    >>> surrogate.predict({"length": [125]}).estimate.round()
    array([[2560.]])
    """

    model: str = "best"
    _: KW_ONLY
    candidates: Sequence[str] = FAMILIES[:3]
    margin: float = 1.0
    features: Sequence[str] = ()
    categories: Sequence[str] = ()
    steps: int = NETWORK_STEPS
    seed: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the candidates, and choose one for each response.

        Parameters
        ----------
        X
            The inputs, as a DataFrame, a dict of columns or an array, with at least 10 rows.
            Every column is an input, and none may have an empty cell.
        y
            The responses, in the same forms, or the names of their columns in `X`. A row in which
            one response is NaN still serves the others.

        Returns
        -------
        Surrogate
            The same object, now fitted. Each of its `warnings_` is also issued as a warning.

        Examples
        --------
        >>> import labctl
        >>> table = {"gap": range(1, 13), "metal": ["Au", "Al"] * 6, "cost": range(2, 26, 2)}
        >>> labctl.Surrogate("linear").fit(table, "cost").inputs_
        ['gap', 'metal']
        """
        self._check_parameters()
        table, inputs, responses, is_flat = inputs_and_responses(X, y, self.categories)
        data = TrainingData.from_columns(inputs, responses, self._rng(1), table.notes)
        self.compare_and_fit(data, table)
        self._state: saved.FittedState = replace(self.state, by_name=is_named(X), is_flat=is_flat)
        for text in self.warnings_:
            warnings.warn(text, stacklevel=2)
        return self

    def compare_and_fit(
        self, data: TrainingData, table: VariableTable, callbacks: Callbacks = NO_CALLBACKS
    ) -> Comparison:
        """Fit to the variables that a study has chosen, and give every candidate's score."""
        eligible, encodings = self._eligible(table.notes), [data.encoding(table, ())]
        if self.features:
            encodings.append(data.encoding(table, self.features))
        families = [
            replace(make_family(name, self._rng(2), self.steps), encode=encoding)
            for name in [BASELINE] * (BASELINE not in eligible) + eligible
            for encoding in encodings
        ]
        with one_thread(with_torch=self.trains_networks()):
            found = compare(
                families, eligible, data.x, data.y, self.margin, self._rng(3), callbacks
            )
        table.notes += fit_warnings(data.responses, found.held_out)
        self._state = saved.FittedState(
            self.get_params(),
            data,
            found.distribution,
            [score.family.label for score in found.chosen],
            list(map(mean_absolute_error, found.held_out, data.y.T)),
            list(dict.fromkeys(table.notes)),
        )
        return found

    def predict(self, X: Any, level: float = 0.95) -> SurrogatePrediction:
        """Predict the responses of new rows, with intervals.

        Parameters
        ----------
        X
            A DataFrame or a dict is matched by its headings, and a unit in a heading is converted.
            Other columns are ignored. An array must have the columns of `inputs_`, in that order.
        level
            The chance that the interval holds what a test would read.

        Returns
        -------
        SurrogatePrediction
            It has `estimate`, `low`, `high` and `extrapolated`, and the method `to_pandas`.

        Examples
        --------
        >>> import labctl
        >>> surrogate = labctl.Surrogate("linear").fit(range(10), range(0, 30, 3))
        >>> surrogate.predict([4.5, 20]).extrapolated
        array([False,  True])
        """
        state, data = self.state, self.state.data
        if not 0 < level < 1:
            raise InputError(fields={"level": f"it must lie between 0 and 1, not at {level}"})
        by_name = state.by_name and is_named(X)
        x, differs = values_of_inputs(as_table(X, "X"), data.columns, by_name)
        arrays = [state.distribution.median(x), *state.distribution.interval(x, level)]
        if (undefined := np.isnan(arrays).any(axis=(0, 2))).any():
            raise InputError(fields={"X": f"a feature has no value at index {undefined.argmax()}"})
        estimate, low, high = (each[:, 0] if state.is_flat else each for each in arrays)
        outside = data.region.is_outside(x) | differs
        return SurrogatePrediction(estimate, low, high, outside, self.responses_, level)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the fitted models and their training rows to a new file, which holds only data.

        Parameters
        ----------
        path
            The name of the file. It appears only when it is whole, and overwrites nothing.

        Returns
        -------
        Path
            The file's path.

        Examples
        --------
        >>> import labctl, pathlib, tempfile
        >>> surrogate = labctl.Surrogate("linear").fit(range(10), range(0, 30, 3))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     surrogate.save(pathlib.Path(folder, "spring.npz")).name
        'spring.npz'
        """
        write_npz(path := user_path(path), saved.to_arrays(self.state))
        return path

    @classmethod
    def load(cls, source: str | PathLike[str] | Run) -> Self:
        """Read a saved surrogate, or the one that a study has trained.

        Parameters
        ----------
        source
            A file from `save`, or a run of `optimize-design`, `process-window` or `qualify`. A run
            of labctl 0.1.0 holds no model, so its model is fitted again from the table it names.

        Returns
        -------
        Surrogate
            It predicts what the original did.

        Examples
        --------
        >>> import labctl, pathlib, tempfile
        >>> surrogate = labctl.Surrogate("linear").fit(range(10), range(0, 30, 3))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     labctl.Surrogate.load(surrogate.save(pathlib.Path(folder, "spring.npz"))).model_
        {'y': 'linear'}
        """
        state = saved.read(source)
        surrogate = cls().set_params(**state.parameters)
        surrogate._state = state
        return surrogate

    @property
    def state(self) -> saved.FittedState:
        if not hasattr(self, "_state"):
            raise InputError("this Surrogate is not fitted yet: call fit or load first")
        return self._state

    @property
    def distribution(self) -> PredictiveDistribution:
        return self.state.distribution

    @property
    def data(self) -> TrainingData:
        return self.state.data

    @property
    def inputs_(self) -> list[str]:
        return [each.name for each in self.data.columns]

    @property
    def responses_(self) -> list[str]:
        return [each.name for each in self.data.responses]

    @property
    def model_(self) -> Mapping[str, str]:
        return dict(zip(self.responses_, self.state.families, strict=True))

    @property
    def cv_mae_(self) -> Mapping[str, float]:
        return dict(zip(self.responses_, self.state.cv_mae, strict=True))

    @property
    def warnings_(self) -> list[str]:
        return list(self.state.warnings)

    def trains_networks(self) -> bool:
        names = self.candidates if self.model == "best" else [self.model]
        return not {"network", "mlp"}.isdisjoint(names)

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    def _eligible(self, notes: list[str]) -> list[str]:
        names = list(self.candidates) if self.model == "best" else [self.model]
        if "catboost" in names and not find_spec("catboost"):
            how = "install labctl with its extra, [catboost]"
            if not (names := [name for name in names if name != "catboost"]):
                raise InputError(fields={"model": f"CatBoost is missing: {how}"})
            notes.append(f"CatBoost was not among the models. For that, {how}.")
        return names

    def _check_parameters(self) -> None:
        for name in ("candidates", "features", "categories"):
            texts = getattr(self, name)
            if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
                raise InputError(fields={name: f"give a list of texts, not {texts!r:.40}"})
        if self.model not in ("best", *FAMILIES):
            raise InputError(fields={"model": f"it must be best or one of {listed(FAMILIES)}"})
        if not self.candidates or {*self.candidates} - {*FAMILIES}:
            raise InputError(fields={"candidates": f"they must be some of {listed(FAMILIES)}"})
        for name, least, most in (("margin", 0, 100), ("steps", 10, 100_000), ("seed", 0, 2**64)):
            kind = np.number | int | float if name == "margin" else np.integer | int
            if not isinstance(value := getattr(self, name), kind) or not least <= value <= most:
                what = "a number" if name == "margin" else "a whole number"
                raise InputError(fields={name: f"it must be {what} from {least} to {most:,}"})


def make_family(name: str, rng: np.random.Generator, steps: int = NETWORK_STEPS) -> Family:
    """The library that a family needs is loaded on first use."""
    if name in ("power-law", "linear"):
        return Family(name, one_by_one(lambda x, y: [Linear.fit(x, y, name == "power-law")]))
    if name == "gaussian-process":
        from .gaussian_process import GaussianProcess

        return Family(name, one_by_one(lambda x, y: [GaussianProcess.fit(x, y)]))
    if name == "catboost":
        return Family(name, one_by_one(models.fit_boosted_trees), models.BOOSTING_SETTINGS)
    from . import networks

    if name == "network":
        return Family(name, partial(networks.fit_deep_networks, steps, rng))
    return Family(name, partial(networks.fit_perceptrons, rng), networks.MLP_SETTINGS)
