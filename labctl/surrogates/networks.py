"""Many small dense networks of one shape, trained side by side as one batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from labctl.core.arrays import Flags, Floats

from .surrogate import Say

Activation = Callable[[Tensor], Tensor]


def tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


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
    adam = torch.optim.AdamW(
        [{"params": own, "lr": rate} for own, rate in groups], weight_decay=decay, fused=True
    )
    for step in range(steps):
        if step % 50 == 0:
            say("")
        for group, (_, rate) in zip(adam.param_groups, groups, strict=True):
            group["lr"] = rate * (min(1, 2 * (1 - step / steps)) if anneal else 1)
        adam.zero_grad()
        torch.autograd.backward(loss())
        adam.step()
        yield step + 1
