"""Many small dense networks of one shape, trained side by side as one batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.optim.adamw import adamw

from labctl.core.arrays import Flags, Floats

from .surrogate import Say

_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}
Activation = Callable[[Tensor], Tensor]


def tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, several times faster."""
    return table.index_select(0, rows.reshape(-1)).view(*rows.shape, table.shape[1])


class Stack:
    """Takes and gives (network, row, column). Each hidden layer has its activation."""

    def __init__(self, layers: list[tuple[Tensor, Tensor]], activations: Sequence[Activation]):
        self.layers, self._activations = layers, activations

    @classmethod
    def fresh(
        cls,
        count: int,
        sizes: Sequence[int],
        activations: Sequence[Activation],
        rng: np.random.Generator,
    ) -> "Stack":
        """With Glorot's uniform weights."""
        layers = []
        for into, out in pairwise(sizes):
            weights = tensor(rng.uniform(-1, 1, (count, into, out)) * math.sqrt(6 / (into + out)))
            layers.append((weights.requires_grad_(), torch.zeros(count, 1, out).requires_grad_()))
        return cls(layers, activations)

    @property
    def parameters(self) -> list[Tensor]:
        return [each for layer in self.layers for each in layer]

    def __call__(self, x: Tensor) -> Tensor:
        for n, (weights, biases) in enumerate(self.layers):
            x = torch.baddbmm(biases, x, weights)
            if n < len(self._activations):
                x = self._activations[n](x)
        return x

    def one(self, index: int) -> "Stack":
        """A copy of one network as it stands, which further training leaves alone."""
        own = slice(index, index + 1)
        layers = [(w[own].detach().clone(), b[own].detach().clone()) for w, b in self.layers]
        return Stack(layers, self._activations)

    def answer(self, x: ArrayLike) -> Floats:
        """Of a stack of one, for any number of rows."""
        return (
            torch.cat([self(rows[None])[0] for rows in torch.split(tensor(x), 2048)])
            .double()
            .numpy()
        )


def batches(training: Flags, size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """For ever, row numbers for each network from its own rows. A small set is taken whole."""
    own = [np.flatnonzero(rows) for rows in training]
    if (most := max(map(len, own))) <= size:
        whole = torch.from_numpy(np.array([np.resize(rows, most) for rows in own]))
        while True:
            yield whole
    while True:
        yield from torch.from_numpy(np.stack([rng.choice(rows, (50, size)) for rows in own], 1))


def train(
    groups: Sequence[tuple[list[Tensor], float]],
    loss: Callable[[], Tensor],
    steps: int,
    say: Say,
    anneal: bool = True,
    decay: float = 0.0,
) -> Iterator[int]:
    """Adam, with a learning rate for each group. Yields the count of steps after each."""
    # The optimiser's class takes a second to import, and a fifth of each step of a small network.
    moments = [[[torch.zeros_like(each) for each in own] for _ in range(2)] for own, _ in groups]
    counts = [[torch.zeros(()) for _ in own] for own, _ in groups]
    parameters = [each for own, _ in groups for each in own]
    for step in range(steps):
        if step % 50 == 0:
            say("")
        gradients = iter(torch.autograd.grad(loss(), parameters))
        share = min(1, 2 * (1 - step / steps)) if anneal else 1
        with torch.no_grad():
            for (own, rate), (first, second), count in zip(groups, moments, counts, strict=True):
                slopes = [next(gradients).contiguous() for _ in own]
                settings: dict[str, Any] = _ADAM | {"lr": rate * share, "weight_decay": decay}
                adamw(own, slopes, first, second, [], count, **settings)
        yield step + 1
