"""The Y and D networks of "Deep Learning Based Multiresponse Optimization Methodology for
Dual-Axis MEMS Accelerometer": 128 ELU, three layers of 256 ReLU, and all values from 0 to 1.
"""

from collections import deque

import numpy as np
import torch
from torch.nn.functional import elu, relu

from labctl.core.arrays import Flags, Floats

from .networks import Stack, batches, tensor, train
from .surrogate import Fits, Say, Surrogate
from .warps import Scaling

_HIDDEN = (128, 256, 256, 256)
_BATCH, _RATE = 64, 1e-3


class DeepNetwork:
    """One network for all the responses."""

    def __init__(self, x: Floats, y: Floats, steps: int, rng: np.random.Generator, say: Say):
        self._scaling, self._low = Scaling.of(x), np.nanmin(y, axis=0)
        span = np.nanmax(y, axis=0) - self._low
        self._span = np.where(span > 0, span, 1)
        inputs, known = tensor(self._inputs(x)), tensor(np.isfinite(y))
        wanted = tensor(np.nan_to_num((y - self._low) / self._span))
        stack = Stack.fresh(1, (x.shape[1], *_HIDDEN, y.shape[1]), (elu, relu, relu, relu), rng)
        draws = batches(np.ones((1, len(x)), bool), _BATCH, rng)

        def loss() -> torch.Tensor:
            rows = next(draws)
            return ((stack(inputs[rows]) - wanted[rows]).square() * known[rows]).mean()

        deque(train([(stack.parameters, _RATE)], loss, steps, say), 0)
        self._stack = stack.one(0)
        self._last = x[:0], y[:0]

    def predict(self, x: Floats) -> Floats:
        """Each response asks in turn for the same rows, so the last answer is kept."""
        if not np.array_equal(x, self._last[0]):
            self._last = x.copy(), self._low + self._span * self._stack.answer(self._inputs(x))
        return self._last[1]

    def _inputs(self, x: Floats) -> Floats:
        return (self._scaling(x) + 1) / 2


class _Output(Surrogate):
    def __init__(self, network: DeepNetwork, index: int) -> None:
        self._network, self._index = network, index

    def latent(self, x: Floats) -> Floats:
        return self._network.predict(x)[:, self._index]


def fit_deep_networks(
    steps: int, rng: np.random.Generator, x: Floats, y: Floats, training: Flags, say: Say
) -> Fits:
    networks = [DeepNetwork(x[rows], y[rows], steps, rng, say) for rows in training]
    return [[[_Output(network, n)] for n in range(y.shape[1])] for network in networks]
