"""The extractor, which turns each part's transient into estimates with intervals and a verdict."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.parameters import HasParameters
from labctl.core.paths import user_path
from labctl.readers.simulated_mark import SIMULATED_NOTE
from labctl.storage import Run
from labctl.storage.named_arrays import write_npz

from .device_model import DeviceModel
from .estimators import (
    DEFAULT_METHOD,
    CheckCancelled,
    Labelled,
    Options,
    blocks,
    find_estimator,
    never_cancelled,
)
from .extractor_file import StoredExtractor
from .metrics import Z95
from .part_tables import choose_targets, identifiers
from .training import Map, Trainer
from .transient_tables import Sampling, Transients, from_python, labelled_from_python
from .verdicts import REASONS, VERDICTS

if TYPE_CHECKING:
    import pandas as pd

_VERDICTS, _REASONS = np.array(VERDICTS), np.array(REASONS)


@dataclass(frozen=True, eq=False)
class Extraction:
    """What `Extractor.predict` returns, with a row for each part and a column for each target.

    Attributes
    ----------
    estimate, low, high : ndarray
        The estimates and the ends of their 95% intervals. They are NaN for a rejected part.
    verdict, reason : ndarray of str
        Whether each part is "trusted", "refitted" or "rejected", and why it is not trusted.
    targets : dict
        The name and the unit of each target.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> size = rng.uniform(1, 2, 200)
    >>> transients = np.outer(size, np.arange(12) ** 2) + rng.normal(0, 0.01, (200, 12))
    >>> found = labctl.Extractor().fit(transients, {"size": size}).predict(transients[:3])
    >>> list(found.to_pandas())
    ['size', 'size_low', 'size_high', 'verdict', 'reason']
    """

    estimate: Floats
    low: Floats
    high: Floats
    verdict: NDArray[np.str_]
    reason: NDArray[np.str_]
    targets: dict[str, str]

    def to_pandas(self) -> "pd.DataFrame":
        """Return `NAME`, `NAME_low` and `NAME_high` for each target, `verdict` and `reason`."""
        import pandas as pd

        arrays = {"": self.estimate, "_low": self.low, "_high": self.high}
        columns = {
            name + suffix: array.reshape(len(array), -1)[:, n]
            for n, name in enumerate(self.targets)
            for suffix, array in arrays.items()
        }
        return pd.DataFrame(columns).assign(verdict=self.verdict, reason=self.reason)

    def __repr__(self) -> str:
        counts = ", ".join(f"{n:,} {name}" for name, n in Counter(self.verdict.tolist()).items())
        table = self.to_pandas().to_string(max_rows=6, max_cols=7, float_format="{:.5g}".format)
        return f"Parts with 95% intervals: {counts}\n{table}"


@dataclass(eq=False)
class Extractor(HasParameters):
    """Learns to estimate a part's parameters from its transient, with calibrated intervals.

    `train-extractor`, `extract` and `accelerometer-test` use this class.

    Parameters
    ----------
    method : str
        "polynomial", "resnet", "bnn", "mdn", "pbnn", "bayesflow", or an installed estimator.
    model : labctl.uq.DeviceModel, optional
        A model to learn from, in place of labelled parts. It also refits unusual parts.
    parts : int, optional
        How many parts to draw from the model (20,000), or to take from the labelled ones (all).
    segments : int, optional
        The number of equal stretches of which a labelled transient is made. The default is 1.
    search, steps, width, learning_rate, dropout, kl_weight, passes
        The settings of the networks, as for `train-extractor`.
    seed : int
        The seed of all random numbers in training.

    Attributes
    ----------
    targets_ : dict
        The name and the unit of each target, in the order of the results' columns.
    held_out_ : object
        After `fit`, it has `nrmse`, `coverage` and `scores` for parts that were not learned from.
    warnings_ : list of str
        After `fit`, it says what was left out, and which targets cannot be determined.

    Examples
    --------
    >>> import labctl, numpy as np
    >>> rng, time = np.random.default_rng(0), np.arange(50)
    >>> tau = rng.normal(10, 1, 100)
    >>> decays = np.exp(-time / tau[:, None]) + rng.normal(0, 0.002, (100, 50))
    >>> extractor = labctl.Extractor().fit(decays, {"tau": tau})
    >>> extractor.predict(np.exp(-time / 11)).estimate.round(1)
    array([[11.]])
    """

    method: str = DEFAULT_METHOD
    _: KW_ONLY
    model: DeviceModel | None = None
    parts: int | None = None
    segments: int | None = None
    search: int | None = None
    steps: int = 2000
    width: int = 32
    learning_rate: float = 3e-3
    dropout: float = 0.0
    kl_weight: float = 0.1
    passes: int = 100
    seed: int = 0

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Learn from labelled transients, or without arguments from the `model`.

        Parameters
        ----------
        X : array or DataFrame
            A row of samples for each part. In a DataFrame, the samples are the columns whose
            headings differ only in their numbers.
        y : array, Series, DataFrame, dict or names
            The true values of the targets, or the names of their columns in `X`. Where a heading
            has a unit, as in "tau (ms)", the target is converted to SI.

        Returns
        -------
        Extractor
            The same object, now fitted. Each of its `warnings_` is also issued as a warning.

        Examples
        --------
        >>> import labctl, numpy as np
        >>> time, tau = np.arange(32), np.linspace(5, 9, 40)
        >>> X = np.random.default_rng(0).normal(np.exp(-time / tau[:, None]), 0.001)
        >>> labctl.Extractor().fit(X, {"tau (ms)": tau}).targets_
        {'tau': 's'}
        """
        data, names, is_flat = None, list[str](), False
        if X is not None or y is not None:
            data, names, is_flat = labelled_from_python(X, y)
        self._stored = self.train(data, names).stored._replace(is_flat=is_flat)
        for text in self.warnings_:
            warnings.warn(text, stacklevel=2)
        return self

    def predict(self, X: Any) -> Extraction:
        """Estimate the targets of new parts.

        Parameters
        ----------
        X : array or DataFrame
            Transients as for `fit`, or a single one. A part with NaN in it is rejected.

        Returns
        -------
        Extraction
            It has `estimate`, `low`, `high`, `verdict`, `reason` and the method `to_pandas`.
            The arrays have only one dimension if `y` had only one.

        Examples
        --------
        >>> import labctl, numpy as np
        >>> time, tau = np.arange(32), np.linspace(5, 9, 40)
        >>> X = np.random.default_rng(0).normal(np.exp(-time / tau[:, None]), 0.001)
        >>> labctl.Extractor().fit(X, tau).predict([np.exp(-time / 7), np.zeros(32)]).verdict
        array(['trusted', 'rejected'], dtype='<U8')
        """
        data = from_python(X)
        for text in self.stored.check(data.sampling):
            warnings.warn(text, stacklevel=2)
        found = self.extract(data)
        if self.stored.is_flat:
            estimate, low, high = (each[:, 0] for each in (found.estimate, found.low, found.high))
            return replace(found, estimate=estimate, low=low, high=high)
        return found

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the extractor to a new file in NumPy's .npz format, which holds only numbers.

        Parameters
        ----------
        path : str or Path
            The name of the file. It appears only when it is whole, and overwrites nothing.

        Returns
        -------
        Path
            The file's path, which also serves as the `extractor` of an experiment.

        Examples
        --------
        >>> import labctl, numpy as np, tempfile
        >>> time, tau = np.arange(32), np.linspace(5, 9, 40)
        >>> X = np.random.default_rng(0).normal(np.exp(-time / tau[:, None]), 0.001)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     labctl.Extractor().fit(X, tau).save(f"{folder}/decays.npz").name
        'decays.npz'
        """
        write_npz(path := user_path(Path(path)), self.stored.arrays())
        return path

    @classmethod
    def load(cls, source: str | PathLike[str] | Run, model: DeviceModel | None = None) -> Self:
        """Read a saved extractor, or a run of `train-extractor`.

        Parameters
        ----------
        source : str, Path or Run
            A file from `save`, or the run.
        model : labctl.uq.DeviceModel, optional
            The model of training, if it is your own. A file holds no code, so without this model
            the extractor rejects the parts that it would have refitted.

        Returns
        -------
        Extractor
            A fitted extractor, which predicts what the original did.

        Examples
        --------
        >>> import labctl
        >>> extractor = labctl.Extractor.load("extractor.h5")  # doctest: +SKIP
        """
        path = source.path if isinstance(source, Run) else user_path(Path(source))
        stored = StoredExtractor.read(path, model)
        extractor = cls(**stored.calibrated.options.model_dump(), model=stored.calibrated.model)
        extractor._stored = stored
        return extractor

    def __repr__(self) -> str:
        defaults = Extractor().get_params() | {"model": self.model}
        shown = [f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k]]
        shown += [f"model=<{self.model.name}>"] if self.model else []
        return f"Extractor({', '.join(shown)})"

    @property
    def stored(self) -> StoredExtractor:
        if not hasattr(self, "_stored"):
            raise InputError("this Extractor is not fitted yet: call fit or load first")
        return self._stored

    @property
    def targets_(self) -> dict[str, str]:
        return dict(self.stored.target_units)

    def train(
        self,
        data: Transients | None = None,
        targets: Sequence[str] = (),
        check_cancelled: CheckCancelled = never_cancelled,
        map_trials: Map = map,
    ) -> Self:
        """Do the work of `fit` on transients that have already been read. Experiments call this."""
        trainer, model = Trainer(self._options(), check_cancelled, map_trials), self.model
        if data and not model:
            (sampling := data.sampling).check_for_training(trainer.options.segments)
            units, labels, notes = choose_targets(data.others, targets)
            names = identifiers(data.others, len(labels)).tolist()
            parts, left_out = trainer.without_bad_parts(
                Labelled(data.values, labels), names, data.clipped
            )
            trained, notes = trainer.on_labelled(parts), data.notes + notes + left_out
        elif model and not data:
            (sampling := Sampling.of(model)).check_for_training(trainer.options.segments)
            trained, units, notes = trainer.on_model(model), model.target_units, []
        else:
            raise InputError("give either X and y to fit, or a model to the Extractor")
        self._stored = StoredExtractor(trained.calibrated, units, sampling, SIMULATED_NOTE in notes)
        self.held_out_, self.trials_ = trained.held_out, trained.trials
        self.warnings_ = notes + trained.held_out.warnings(self.method, list(units))
        return self

    def extract(
        self, data: Transients, check_cancelled: CheckCancelled = never_cancelled
    ) -> Extraction:
        """Do the work of `predict` on transients that `stored.check` has accepted."""
        stored, clipped, found = self.stored, np.broadcast_to(data.clipped, len(data.values)), []
        for rows in blocks(len(data.values)):
            check_cancelled()
            block = np.ascontiguousarray(data.values[rows])
            with np.errstate(all="ignore"):
                found.append(stored.calibrated.judge(block, clipped[rows]))
        joined = map(np.concatenate, zip(*found, strict=True)) if found[1:] else found[0]
        estimate, deviation, verdict, reason = joined
        low, high = estimate - Z95 * deviation, estimate + Z95 * deviation
        return Extraction(estimate, low, high, _VERDICTS[verdict], _REASONS[reason], self.targets_)

    def _options(self) -> Options:
        settings = self.get_params()
        model = settings.pop("model")
        if self.segments is None:
            settings["segments"] = model.shape[0] if model else 1
        options = Options.parse(settings)
        find_estimator(options.method)
        options.check_method()
        if model and not all(spread > 0 for _, spread in model.part_variables.values()):
            raise InputError(fields={"model": "each part variable needs a spread above zero"})
        return options
