"""The chosen model of each response, with the joint distribution of their errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats

from .models import Model
from .transforms import Encoding


def shrunk_correlation(columns: Floats) -> Floats:
    """Each correlation is pulled towards 0 by as much as chance explains, so a tight one stays."""
    centred = np.nan_to_num(columns - np.nanmean(columns, axis=0))
    norms = np.linalg.norm(centred, axis=0)
    unit, identity = centred / np.where(norms > 0, norms, 1), np.eye(len(norms))
    off_diagonal = (1 - identity) * (unit.T @ unit)
    chance = 3 * (1 - off_diagonal**2) ** 2 / (len(unit) - 1)
    shrunk = identity + off_diagonal * (1 - chance / np.maximum(off_diagonal**2, 1e-12)).clip(0)
    # Shrinking each pair by itself can give a matrix that is not positive definite.
    eigenvalues, vectors = np.linalg.eigh(shrunk)
    valid = (vectors * eigenvalues.clip(1e-6)) @ vectors.T
    return np.asarray(valid / np.sqrt(np.outer(np.diag(valid), np.diag(valid))))


@dataclass(frozen=True)
class ResponseModel:
    model: Model
    encode: Encoding
    residuals: Floats
    """Each row's held-out error is divided by its `error_scale`. An empty response gives NaN."""

    def t_scale_and_freedom(self) -> tuple[float, int]:
        if freedom := self.model.degrees_of_freedom():
            return 1.0, freedom
        # Held-out errors are not independent, so only half of them are counted.
        known = int(np.isfinite(self.residuals).sum())
        return float(np.sqrt(np.nanmean(self.residuals**2))), max(3, known // 2)


@dataclass(frozen=True)
class PredictiveDistribution:
    """Errors are Student's t on each transformed scale, and correlated like the held-out errors.

    They include both what the model does not know and the scatter of the table's responses.
    Arrays have a row for each design or part, and a column for each input or response.
    """

    responses: Sequence[ResponseModel]

    def median(self, x: Floats) -> Floats:
        return np.array([each.model.predict(each.encode(x)) for each in self.responses]).T

    def errors(self, normal: Floats) -> Floats:
        """Turn independent standard normal draws into errors for `outcomes`."""
        from scipy.special import ndtr

        correlation = shrunk_correlation(np.column_stack([r.residuals for r in self.responses]))
        return self._quantiles(ndtr(normal @ np.linalg.cholesky(correlation).T))

    def outcomes(self, x: Floats, errors: Floats) -> Floats:
        """Give the responses that `x` would have with these errors. Further axes are broadcast."""
        columns = []
        for n, each in enumerate(self.responses):
            model, z = each.model, each.encode(x.reshape(-1, x.shape[-1]))
            mean, scale = (f(z).reshape(x.shape[:-1]) for f in (model.mean, model.error_scale))
            columns.append(model.transform.inverse(mean + scale * errors[..., n]))
        return np.stack(columns, axis=-1)

    def interval(self, x: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
        chances = np.array([1 - level, 1 + level]) / 2
        ends = self.outcomes(x, self._quantiles(chances[:, None, None]))
        return ends.min(axis=0), ends.max(axis=0)

    def _quantiles(self, chances: Floats) -> Floats:
        from scipy.special import stdtrit

        scales, freedoms = np.array([each.t_scale_and_freedom() for each in self.responses]).T
        return np.asarray(scales * stdtrit(freedoms, chances))
