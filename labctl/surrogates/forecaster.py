"""The chosen surrogates together, with the distribution of their errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labctl.core.arrays import Floats, Integers

from .comparison import FOLDS, Score
from .surrogate import Surrogate


def shrunk_correlation(columns: Floats) -> Floats:
    """Each pair is pulled towards none by as much as chance explains, so a tight one stays."""
    centred = np.nan_to_num(columns - np.nanmean(columns, axis=0))
    sizes = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(sizes > 0, sizes, 1)
    off = (1 - np.eye(len(sizes))) * (unit.T @ unit)
    chance = 3 * (1 - off**2) ** 2 / (len(unit) - 1)
    shrunk = np.eye(len(sizes)) + off * (1 - chance / np.maximum(off**2, 1e-12)).clip(0)
    # Pair by pair, that can give a matrix which no data could have.
    strengths, vectors = np.linalg.eigh(shrunk)
    valid = (vectors * strengths.clip(1e-6)) @ vectors.T
    return np.asarray(valid / np.sqrt(np.outer(np.diag(valid), np.diag(valid))))


@dataclass(frozen=True)
class _Response:
    score: Score
    surrogate: Surrogate
    surprises: Floats
    """Each held-out error over its surrogate's spread, or NaN."""

    def size_and_freedom(self) -> tuple[float, int]:
        if self.surrogate.freedom:
            return 1.0, self.surrogate.freedom
        # Held-out errors are not independent, so only half of them are counted.
        known = int(np.isfinite(self.surprises).sum())
        return float(np.sqrt(np.nanmean(self.surprises**2))), max(3, known // 2)


class Forecaster:
    """Errors are Student's t on each surrogate's own scale, and correlated as the held-out ones.

    They hold both what the model does not know and the scatter of the table's responses.
    """

    def __init__(self, responses: Sequence[_Response], folds: Integers) -> None:
        self._responses, self._folds = responses, folds

    @classmethod
    def of(cls, chosen: Sequence[Score], x: Floats, y: Floats, folds: Integers) -> "Forecaster":
        responses = []
        for score, column in zip(chosen, y.T, strict=True):
            z, surprises = score.family.encode(x), np.empty(len(x))
            for fold, surrogate in enumerate(score.by_fold):
                rows = folds == fold
                error = surrogate.warp.forward(column[rows]) - surrogate.latent(z[rows])
                surprises[rows] = error / np.maximum(surrogate.spread(z[rows]), 1e-150)
            responses.append(_Response(score, score.surrogate, surprises))
        return cls(responses, folds)

    def __len__(self) -> int:
        return len(self._responses)

    def predict(self, x: Floats) -> Floats:
        """By row and response."""
        return np.array([r.surrogate.predict(r.score.family.encode(x)) for r in self._responses]).T

    def errors(self, normal: Floats) -> Floats:
        """Turns independent standard normal draws, a column for each response, into errors."""
        from scipy.special import ndtr

        surprises = np.column_stack([response.surprises for response in self._responses])
        return self._quantiles(ndtr(normal @ np.linalg.cholesky(shrunk_correlation(surprises)).T))

    def outcomes(self, x: Floats, errors: Floats) -> Floats:
        """What the rows of `x` would give with these errors. Further axes are broadcast."""
        columns = []
        for n, response in enumerate(self._responses):
            surrogate = response.surrogate
            z = response.score.family.encode(x.reshape(-1, x.shape[-1]))
            centre, spread = (
                f(z).reshape(x.shape[:-1]) for f in (surrogate.latent, surrogate.spread)
            )
            columns.append(surrogate.warp.back(centre + spread * errors[..., n]))
        return np.stack(columns, axis=-1)

    def interval(self, x: Floats) -> tuple[Floats, Floats]:
        """The ends of the 95% interval."""
        ends = self.outcomes(x, self._quantiles(np.array([0.025, 0.975])[:, None, None]))
        return ends.min(axis=0), ends.max(axis=0)

    def without_each_fold(self) -> list["Forecaster"]:
        """For a jackknife."""

        def without(fold: int, response: _Response) -> _Response:
            surprises = np.where(self._folds == fold, np.nan, response.surprises)
            return replace(response, surrogate=response.score.by_fold[fold], surprises=surprises)

        return [
            Forecaster([without(fold, response) for response in self._responses], self._folds)
            for fold in range(FOLDS)
        ]

    def _quantiles(self, chances: Floats) -> Floats:
        from scipy.special import stdtrit

        sizes, freedoms = np.array([each.size_and_freedom() for each in self._responses]).T
        return np.asarray(sizes * stdtrit(freedoms, chances))
