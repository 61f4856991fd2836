"""The two networks of a variable selection. One ranks the candidates, and one scores subsets.

The first is the conditional Feature Mask of "Experts in the Loop: Conditional Variable Selection
for Accelerating Post-Silicon Analysis Based on Deep Learning":

    mask = softmax(mean over the batch of W2 tanh(W1 candidates + b1) + b2)
    prediction = head(given, mask * candidates)
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, silu

from labctl.core.arrays import Flags, Floats, Integers
from labctl.surrogates.models import Callbacks
from labctl.surrogates.networks import NetworkBatch, batches, take, tensor, train

from .selection_data import SelectionData

_HEAD, _LEAK, _DROPOUT = (128, 64), 0.02, 0.3
_MASK_WIDTH, _BATCH = 8, 128
# These rates are higher than the paper's, whose scores take thousands of passes to settle.
_HEAD_RATE, _MASK_RATE, _DECAY = 3e-3, 1e-2, 1.0
_BATCHES_FOR_SCORES = 40
_SUBSET_LAYERS, _SUBSET_RATE = (64, 32), 1e-2
# The weight decay is this over the number of rows, as a prior's would be.
_SUBSET_DECAY, _MOST_DECAY = 300.0, 3.0


def mask_scores(
    data: SelectionData, training: Flags, steps: int, rng: np.random.Generator, callbacks: Callbacks
) -> Floats:
    """Train a network on each set of rows, and give its score for each candidate."""
    candidates, given, targets = (
        torch.from_numpy(each.columns) for each in (data.candidates, data.given, data.targets)
    )
    count, width, owners = len(training), candidates.shape[1], data.candidates.owners
    masker = NetworkBatch.untrained(
        count, (width, _MASK_WIDTH, data.candidates.count), [torch.tanh], rng
    )
    # Equal weights make all the candidates start alike.
    masker.layers[1][0].detach().fill_(1)
    # Drawing each step's dropout afresh would take longer than the step.
    kept = tensor(rng.random((64, count, _BATCH, _HEAD[1])) > _DROPOUT) / (1 - _DROPOUT)

    def leaky(x: Tensor) -> Tensor:
        return leaky_relu(x, _LEAK)

    def dropping(x: Tensor) -> Tensor:
        return leaky(x) * kept[rng.integers(len(kept)), :, : x.shape[1]]

    sizes = (given.shape[1] + width, *_HEAD, targets.shape[1])
    head = NetworkBatch.untrained(count, sizes, (leaky, dropping), rng)
    draws = batches(training, _BATCH, rng)

    # The gain keeps the head's first inputs from being tiny. Its weights could absorb this.
    gain = data.candidates.count**0.5

    def mask(x: Tensor) -> Tensor:
        return masker(x).mean(dim=1, keepdim=True).softmax(dim=2)

    def loss() -> Tensor:
        rows = next(draws)
        x = take(candidates, rows)
        predicted = head(torch.cat([take(given, rows), x * (gain * mask(x))[:, :, owners]], dim=2))
        return (predicted - take(targets, rows)).square().mean(dim=1).sum()

    groups = [(head.parameters, _HEAD_RATE), (masker.parameters, _MASK_RATE)]
    deque(train(groups, loss, steps, callbacks, decay=_DECAY), 0)
    rows = torch.cat([next(draws) for _ in range(_BATCHES_FOR_SCORES)], dim=1)
    return mask(candidates[rows])[:, 0].detach().double().numpy()


class SubsetNetworks:
    """In each row, a network sees some candidates and is told which. So it scores any subset."""

    def __init__(
        self,
        data: SelectionData,
        shortlist: Sequence[int],
        training: Flags,
        shown: Flags,
        steps: int,
        rng: np.random.Generator,
        callbacks: Callbacks,
    ) -> None:
        """`shown` has the subsets to train on, by network, subset and place in the shortlist."""
        used = np.isin(data.candidates.owners, shortlist)
        self._places = torch.tensor(
            [shortlist.index(owner) for owner in data.candidates.owners[used]], dtype=torch.long
        )
        self._x = torch.from_numpy(data.candidates.columns.compress(used, axis=1))
        self._given = torch.from_numpy(data.given.columns)
        targets = torch.from_numpy(data.targets.columns)
        count, out = len(training), targets.shape[1]
        width = self._given.shape[1] + self._x.shape[1] + len(shortlist)
        self._deep = NetworkBatch.untrained(count, (width, *_SUBSET_LAYERS, out), (silu, silu), rng)
        self._linear = NetworkBatch.untrained(count, (width, out), (), rng)
        for batch in (self._deep, self._linear):
            batch.layers[-1][0].detach().zero_()
        draws, subsets = batches(training, _BATCH, rng), tensor(shown)

        def loss() -> Tensor:
            rows = next(draws)
            drawn = torch.from_numpy(rng.integers(subsets.shape[1], size=rows.shape[1]))
            predicted = self._predict(rows, subsets.index_select(1, drawn))
            return (predicted - take(targets, rows)).square().mean(dim=1).sum()

        groups = [(self._deep.parameters + self._linear.parameters, _SUBSET_RATE)]
        decay = min(_MOST_DECAY, _SUBSET_DECAY / len(data))
        deque(train(groups, loss, steps, callbacks, decay=decay), 0)

    def predict(self, rows: Integers, shown: Flags) -> Floats:
        """Each network has its own `rows`. `shown` is one subset for all, or one for each."""
        flags = tensor(shown).reshape(-1, 1, shown.shape[-1]).expand(*rows.shape, -1)
        with torch.no_grad():
            return self._predict(torch.from_numpy(rows), flags).numpy()

    def _predict(self, rows: Tensor, shown: Tensor) -> Tensor:
        visible = take(self._x, rows) * shown.index_select(2, self._places)
        x = torch.cat([take(self._given, rows), visible, shown - 1], 2)
        return self._deep(x) + self._linear(x)
