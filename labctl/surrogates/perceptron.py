"""Small multilayer perceptrons, over a grid of depths, widths, learning rates and stops."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch

from labctl.core.arrays import Flags, Floats

from .networks import Stack, batches, tensor, train
from .surrogate import Fits, Say, Surrogate
from .warps import Scaling, Warp, for_decades

_GRID = list(product((1, 2), (8, 32), (0.003, 0.02)))
_STOPS = (30, 100, 300)
_BATCH = 64
SETTINGS = [
    f"{layers} x {width} neurons, rate {rate}, {stop} steps"
    for (layers, width, rate), stop in product(_GRID, _STOPS)
]


class _Perceptron(Surrogate):
    def __init__(self, stack: Stack, scaling: Scaling, warp: Warp, level: float, size: float):
        self._stack, self._scaling, self.warp = stack, scaling, warp
        self._level, self._size = level, size

    def latent(self, x: Floats) -> Floats:
        return self._level + self._size * self._stack.answer(self._scaling(x))[:, 0]


def fit_perceptrons(
    rng: np.random.Generator, x: Floats, y: Floats, training: Flags, say: Say
) -> Fits:
    """A network for each set of rows and each response, all of them in one stack."""
    jobs = [(rows & np.isfinite(column), column) for rows in training for column in y.T]
    scalings = [Scaling.of(x[rows]) for rows, _ in jobs]
    scales = []
    for rows, column in jobs:
        warp = for_decades(column[rows])
        warped = warp.forward(column[rows])
        # Small targets keep tanh nearly straight, until the data asks for more.
        scales.append((warp, float(warped.mean()), 3 * float(warped.std()) or 1.0))
    inputs = tensor([scaling(x) for scaling in scalings])
    wanted = tensor(
        [
            (warp.forward(column) - level) / size
            for (_, column), (warp, level, size) in zip(jobs, scales, strict=True)
        ]
    )
    draws = batches(np.array([rows for rows, _ in jobs]), _BATCH, rng)
    own = torch.arange(len(jobs))[:, None]

    def stops(layers: int, width: int, rate: float) -> Iterator[Stack]:
        sizes = (x.shape[1], *[width] * layers, 1)
        stack = Stack.fresh(len(jobs), sizes, [torch.tanh] * layers, rng)

        def loss() -> torch.Tensor:
            rows = next(draws)
            return (stack(inputs[own, rows])[..., 0] - wanted[own, rows]).square().sum()

        steps = train([(stack.parameters, rate)], loss, max(_STOPS), say, anneal=False)
        return (stack for step in steps if step in _STOPS)

    found: list[list[Surrogate]] = [[] for _ in jobs]
    for setting in _GRID:
        for stack in stops(*setting):
            for n, fits in enumerate(found):
                fits.append(_Perceptron(stack.one(n), scalings[n], *scales[n]))
    return [found[start : start + y.shape[1]] for start in range(0, len(jobs), y.shape[1])]
