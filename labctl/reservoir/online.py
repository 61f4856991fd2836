"""Ridge regression that learns one sample at a time, by recursive least squares."""

import numpy as np
from scipy.linalg.blas import dsymv, dsyr

from labctl.core.arrays import Floats

# A constant feature this large is all but free of the penalty, as an intercept should be.
_INTERCEPT = 1e3


class OnlineRidge:
    """After each sample it equals ridge regression on all so far, at a cost that never grows."""

    def __init__(self, features: int, targets: int, penalty: float) -> None:
        # Transposed into the column order in which BLAS can update it in place.
        self._inverse = np.diag(np.full(features + 1, 1 / penalty)).T
        self._weights = np.zeros((features + 1, targets))
        self._constant = _INTERCEPT * np.sqrt(penalty)

    def scores(self, features: Floats) -> Floats:
        return np.append(features, self._constant) @ self._weights

    def learn(self, features: Floats, target: Floats) -> None:
        x = np.append(features, self._constant)
        direction = dsymv(1.0, self._inverse, x)
        step = 1 / (1 + float(x @ direction))
        self._weights += np.outer(step * direction, target - x @ self._weights)
        self._inverse = dsyr(-step, direction, a=self._inverse, overwrite_a=True)
