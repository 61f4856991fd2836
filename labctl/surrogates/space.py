"""The designs that may be chosen, and those that a table covers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Flags, Floats

# A design counts as covered this far beyond the table: in ranges, and in distances from its centre.
_MARGIN, _FURTHEST = 0.05, 1.5


@dataclass(frozen=True)
class Space:
    """A box. An input is fixed where its ends meet, and categories are `whole` numbers."""

    low: Floats
    high: Floats
    whole: Flags

    @property
    def free(self) -> Flags:
        return self.high > self.low

    def at(self, unit: Floats) -> Floats:
        """From 0 to 1 for each free input. Each whole number gets an equal share of that."""
        shares = np.zeros((len(unit), len(self.low)))
        shares[:, self.free] = unit
        x = self.low + shares * (self.high - self.low + self.whole)
        return np.asarray(np.clip(np.where(self.whole, np.floor(x), x), self.low, self.high))

    def unit(self, x: Floats) -> Floats:
        width = (self.high - self.low + self.whole)[self.free]
        return np.asarray((x - self.low + self.whole / 2)[:, self.free] / width)

    def latin_hypercube(self, count: int, rng: np.random.Generator) -> Floats:
        """One design in each of `count` slices of each input, swapped about to fill the box."""
        from scipy.stats import qmc

        even = count * self.free.sum() <= 5000 and count > 2 and self.free.sum() > 1
        engine = qmc.LatinHypercube(
            int(self.free.sum()), optimization="random-cd" if even else None, seed=rng
        )
        return self.at(engine.random(count))


class Coverage:
    """Flags rows beyond an input's range, or in a combination far from all of the table's."""

    def __init__(self, x: Floats, levels: Sequence[int]) -> None:
        self._numeric = np.array(levels) == 0
        x = x[:, self._numeric]
        self._centre, self._range = (x.max(axis=0) + x.min(axis=0)) / 2, np.ptp(x, axis=0)
        z = (x - self._centre) / self._range
        self._mean, ridge = z.mean(axis=0), 1e-4 * np.eye(x.shape[1])
        self._precision = np.linalg.inv((z - self._mean).T @ (z - self._mean) / len(z) + ridge)
        # Were the inputs unrelated, a corner would be this far. Only a hole is further.
        corner = float((0.25 / (z.var(axis=0) + 1e-4)).sum())
        self._limit = _FURTHEST**2 * max(corner, self._squares(z).max())

    def is_outside(self, x: Floats) -> Flags:
        z = (x[..., self._numeric] - self._centre) / self._range
        beyond = (np.abs(z) > 0.5 + _MARGIN).any(axis=-1)
        return np.asarray(beyond | (self._squares(z) > self._limit))

    def _squares(self, z: Floats) -> Floats:
        return np.asarray((((z - self._mean) @ self._precision) * (z - self._mean)).sum(axis=-1))
