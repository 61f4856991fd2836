"""Trains many small dense networks of one shape side by side, as one batch in torch.

A nested grid search needs hundreds of networks. scikit-learn's MLPRegressor trains one at a time,
which benchmarks/yields.py shows to be many times slower.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import elu, relu
from torch.optim.adamw import adamw

from labctl.core.arrays import Flags, Floats

from .models import Callbacks, Fits, Model, Network, ScaledModel
from .transforms import IDENTITY, Scaling, log_if_wide

_BATCH = 64
_MLP_GRID, _MLP_STEPS = list(product((1, 2), (8, 32), (0.003, 0.02))), (30, 100, 300)
MLP_SETTINGS = [
    f"{layers} x {width} neurons, rate {rate}, {steps} steps"
    for (layers, width, rate), steps in product(_MLP_GRID, _MLP_STEPS)
]
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "fused": True}
_ADAM |= {"amsgrad": False, "maximize": False}
Activation = Callable[[Tensor], Tensor]


def tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def take(table: Tensor, rows: Tensor) -> Tensor:
    """This is several times faster than `table[rows]`."""
    return table.index_select(0, rows.reshape(-1)).view(*rows.shape, table.shape[1])


class NetworkBatch:
    """Its inputs and outputs are indexed by network, row and column."""

    def __init__(self, layers: list[tuple[Tensor, Tensor]], activations: Sequence[Activation]):
        self.layers, self._activations = layers, activations

    @classmethod
    def untrained(
        cls,
        count: int,
        sizes: Sequence[int],
        activations: Sequence[Activation],
        rng: np.random.Generator,
    ) -> "NetworkBatch":
        """The weights start from Glorot's uniform distribution."""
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

    def snapshot(self, index: int) -> Network:
        """Copy one network as it stands, so that further training leaves it alone."""
        arrays = [each[index].detach().numpy().copy() for each in self.parameters]
        return Network(arrays[::2], arrays[1::2], [each.__name__ for each in self._activations])


def batches(training: Flags, size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Draw each network's rows from its own training set. A small set is taken whole."""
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
    callbacks: Callbacks,
    anneal: bool = True,
    decay: float = 0.0,
) -> Iterator[int]:
    """Run Adam with a learning rate for each group, and yield the number of each step."""
    # torch.optim.AdamW would add a second of imports, and a fifth to each step of a small network.
    moments = [[[torch.zeros_like(each) for each in own] for _ in range(2)] for own, _ in groups]
    counts = [[torch.zeros(()) for _ in own] for own, _ in groups]
    parameters = [each for own, _ in groups for each in own]
    for step in range(steps):
        if step % 50 == 0:
            callbacks.check_cancelled()
        gradients = iter(torch.autograd.grad(loss(), parameters))
        share = min(1, 2 * (1 - step / steps)) if anneal else 1
        with torch.no_grad():
            for (own, rate), (first, second), count in zip(groups, moments, counts, strict=True):
                own_gradients = [next(gradients).contiguous() for _ in own]
                settings: dict[str, Any] = _ADAM | {"lr": rate * share, "weight_decay": decay}
                adamw(own, own_gradients, first, second, [], count, **settings)
        yield step + 1


def fit_deep_network(
    x: Floats, y: Floats, steps: int, rng: np.random.Generator, callbacks: Callbacks
) -> list[Model]:
    """Train one network for all the responses, with every value scaled from 0 to 1.

    This is the Y and the D network of "Deep Learning Based Multiresponse Optimization Methodology
    for Dual-Axis MEMS Accelerometer".
    """
    scaling, low = Scaling.fit(x), np.nanmin(y, axis=0)
    scaling = replace(scaling, centre=scaling.centre - scaling.width, width=2 * scaling.width)
    span = np.nanmax(y, axis=0) - low
    span[span == 0] = 1
    inputs, known = tensor(scaling(x)), tensor(np.isfinite(y))
    targets, sizes = tensor(np.nan_to_num((y - low) / span)), (x.shape[1], 128, 256, 256, 256)
    batch = NetworkBatch.untrained(1, (*sizes, y.shape[1]), (elu, relu, relu, relu), rng)
    draws = batches(np.ones((1, len(x)), bool), _BATCH, rng)

    def loss() -> Tensor:
        rows = next(draws)
        return ((batch(inputs[rows]) - targets[rows]).square() * known[rows]).mean()

    deque(train([(batch.parameters, 1e-3)], loss, steps, callbacks), 0)
    network = batch.snapshot(0)
    return [ScaledModel(IDENTITY, scaling, low[n], span[n], network, n) for n in range(len(low))]


def fit_deep_networks(
    steps: int, rng: np.random.Generator, x: Floats, y: Floats, sets: Flags, callbacks: Callbacks
) -> Fits:
    fits = (fit_deep_network(x[rows], y[rows], steps, rng, callbacks) for rows in sets)
    return [[[model] for model in models] for models in fits]


def fit_perceptrons(
    rng: np.random.Generator, x: Floats, y: Floats, training: Flags, callbacks: Callbacks
) -> Fits:
    """For each of MLP_SETTINGS, one batch holds a network for each training set and response."""
    jobs = [(rows & np.isfinite(values), values) for rows in training for values in y.T]
    untrained, scaled_targets = [], []
    for rows, values in jobs:
        transform = log_if_wide(values[rows])
        z = transform.forward(values)
        # Small targets keep tanh nearly straight, until the data asks for more.
        offset, scale = float(z[rows].mean()), 3 * float(z[rows].std()) or 1.0
        untrained.append(ScaledModel(transform, Scaling.fit(x[rows]), offset, scale, None))
        scaled_targets.append((z - offset) / scale)
    inputs, targets = tensor([each.scaling(x) for each in untrained]), tensor(scaled_targets)
    draws = batches(np.array([rows for rows, _ in jobs]), _BATCH, rng)
    job = torch.arange(len(jobs))[:, None]

    def checkpoints(layers: int, width: int, rate: float) -> Iterator[NetworkBatch]:
        sizes = (x.shape[1], *[width] * layers, 1)
        batch = NetworkBatch.untrained(len(jobs), sizes, [torch.tanh] * layers, rng)

        def loss() -> Tensor:
            rows = next(draws)
            return (batch(inputs[job, rows])[..., 0] - targets[job, rows]).square().sum()

        steps = train([(batch.parameters, rate)], loss, max(_MLP_STEPS), callbacks, anneal=False)
        return (batch for step in steps if step in _MLP_STEPS)

    found: list[list[Model]] = [[] for _ in jobs]
    for setting in _MLP_GRID:
        for batch in checkpoints(*setting):
            for n, models in enumerate(found):
                models.append(replace(untrained[n], regressor=batch.snapshot(n)))
    return [found[start : start + y.shape[1]] for start in range(0, len(jobs), y.shape[1])]
