"""CatBoost, over a grid of depths, learning rates, leaf penalties and numbers of trees."""

from itertools import product
from typing import Any

import numpy as np

from labctl.core.arrays import Floats

from .surrogate import Surrogate
from .warps import Scaling, Warp, for_decades

_GRID = list(product((2, 4), (0.1, 0.3), (1, 5)))
_TREES = (30, 100)
SETTINGS = [
    f"depth {depth}, rate {rate}, penalty {penalty}, {trees} trees"
    for (depth, rate, penalty), trees in product(_GRID, _TREES)
]


class _Trees(Surrogate):
    def __init__(
        self, model: Any, trees: int, scaling: Scaling, warp: Warp, level: float, size: float
    ) -> None:
        self._model, self._trees, self._scaling, self.warp = model, trees, scaling, warp
        self._level, self._size = level, size

    def latent(self, x: Floats) -> Floats:
        found = self._model.predict(self._scaling(x), ntree_end=self._trees, thread_count=1)
        return np.asarray(self._level + self._size * found)


class _Constant(Surrogate):
    """CatBoost refuses rows in which nothing varies, and a fold may have no others."""

    def __init__(self, value: float) -> None:
        self._value = value

    def latent(self, x: Floats) -> Floats:
        return np.full(len(x), self._value)


def fit_boosted_trees(x: Floats, y: Floats) -> list[Surrogate]:
    from catboost import CatBoost, Pool

    if not (np.ptp(y) and np.ptp(x, axis=0).any()):
        return [_Constant(float(y.mean()))] * len(SETTINGS)
    # It works in single precision, so all is brought near 1.
    scaling, warp = Scaling.of(x), for_decades(y)
    level, size = float(warp.forward(y).mean()), float(warp.forward(y).std())
    rows = Pool(scaling(x), (warp.forward(y) - level) / size, thread_count=1)
    fixed = {"thread_count": 1, "allow_writing_files": False, "logging_level": "Silent"}
    found: list[Surrogate] = []
    for depth, rate, penalty in _GRID:
        setting = {"depth": depth, "learning_rate": rate, "l2_leaf_reg": penalty}
        model = CatBoost(fixed | setting | {"iterations": max(_TREES), "border_count": 32})
        model.fit(rows)
        found += [_Trees(model, trees, scaling, warp, level, size) for trees in _TREES]
    return found
