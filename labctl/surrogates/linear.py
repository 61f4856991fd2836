"""The baselines: a plane, and a power law, which is a plane through the logarithms."""

import numpy as np

from labctl.core.arrays import Floats

from .surrogate import Surrogate
from .warps import PLAIN, Scaling, compressing, has_one_sign


class Linear(Surrogate):
    """Least squares. With `logs`, whatever is of one sign enters as its logarithm."""

    def __init__(self, x: Floats, y: Floats, logs: bool = False) -> None:
        self.warp = compressing(y) if logs and has_one_sign(y) else PLAIN
        self._scaling = Scaling.of(x, logs)
        z, wanted = self._scaling(x), self.warp.forward(y)
        self._centre, self._level, self._rows = z.mean(axis=0), wanted.mean(), len(y)
        left, sizes, right = np.linalg.svd(z - self._centre, full_matrices=False)
        kept = sizes > 1e-9 * sizes[0]
        self._whitening = right[kept].T / sizes[kept]
        self._slopes = self._whitening @ (left[:, kept].T @ (wanted - self._level))
        freedom = len(y) - int(kept.sum()) - 1
        # With hardly more rows than slopes, the residuals say nothing about the error.
        self.freedom = freedom if freedom > 2 else None
        residuals = wanted - self.latent(x)
        self._noise = np.sqrt(residuals @ residuals / freedom) if self.freedom else 1.0

    def latent(self, x: Floats) -> Floats:
        return np.asarray(self._level + (self._scaling(x) - self._centre) @ self._slopes)

    def spread(self, x: Floats) -> Floats:
        whitened = (self._scaling(x) - self._centre) @ self._whitening
        leverage = 1 / self._rows + np.einsum("ij,ij->i", whitened, whitened)
        return np.asarray(self._noise * np.sqrt(1 + leverage))
