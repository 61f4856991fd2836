"""Networks that predict from any subset of the candidates, so that one training scores them all.

In each row a network is shown some of the candidates, and told which.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from labctl.core.arrays import Flags, Floats, Integers

from .networks import Stack, batches, take, tensor, train
from .problem import Problem
from .surrogate import Say

_HIDDEN, _BATCH, _RATE = (64, 32), 128, 1e-2
# Weight decay is this over the number of rows, as a prior would be.
_DECAY, _MOST_DECAY = 300.0, 3.0


class SubsetNetworks:
    def __init__(
        self,
        problem: Problem,
        shortlist: Sequence[int],
        training: Flags,
        shown: Flags,
        steps: int,
        rng: np.random.Generator,
        say: Say,
    ) -> None:
        """`shown` has the subsets to train on, by network, subset and place in the shortlist."""
        used = np.isin(problem.candidates.owners, shortlist)
        self._places = torch.tensor(
            [shortlist.index(owner) for owner in problem.candidates.owners[used]], dtype=torch.long
        )
        self._x = torch.from_numpy(problem.candidates.columns.compress(used, axis=1))
        self._given = torch.from_numpy(problem.given.columns)
        targets = torch.from_numpy(problem.targets.columns)
        count, out = len(training), targets.shape[1]
        width = self._given.shape[1] + self._x.shape[1] + len(shortlist)
        self._deep = Stack.fresh(count, (width, *_HIDDEN, out), (silu, silu), rng)
        self._straight = Stack.fresh(count, (width, out), (), rng)
        for stack in (self._deep, self._straight):
            stack.layers[-1][0].detach().zero_()
        draws, subsets = batches(training, _BATCH, rng), tensor(shown)

        def loss() -> Tensor:
            rows = next(draws)
            drawn = torch.from_numpy(rng.integers(subsets.shape[1], size=rows.shape[1]))
            predicted = self._predict(rows, subsets.index_select(1, drawn))
            return (predicted - take(targets, rows)).square().mean(dim=1).sum()

        groups = [(self._deep.parameters + self._straight.parameters, _RATE)]
        deque(train(groups, loss, steps, say, decay=min(_MOST_DECAY, _DECAY / len(problem))), 0)

    def predict(self, rows: Integers, shown: Flags) -> Floats:
        """Each network has its own `rows`. `shown` is one subset for all, or one for each."""
        flags = tensor(shown).reshape(-1, 1, shown.shape[-1]).expand(*rows.shape, -1)
        with torch.no_grad():
            return self._predict(torch.from_numpy(rows), flags).numpy()

    def _predict(self, rows: Tensor, shown: Tensor) -> Tensor:
        x = torch.cat(
            [
                take(self._given, rows),
                take(self._x, rows) * shown.index_select(2, self._places),
                shown - 1,
            ],
            2,
        )
        return self._deep(x) + self._straight(x)
