"""The conditional Feature Mask network of "Experts in the Loop: Conditional Variable Selection
for Accelerating Post-Silicon Analysis Based on Deep Learning".

    mask = softmax(mean over the batch of W2 tanh(W1 candidates + b1) + b2)
    prediction = head(given, mask * candidates)
"""

from collections import deque

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from labctl.core.arrays import Flags, Floats

from .networks import Stack, batches, take, tensor, train
from .problem import Problem
from .surrogate import Say

_HEAD, _LEAK, _DROPOUT = (128, 64), 0.02, 0.3
_MASK_WIDTH, _BATCH = 8, 128
# Faster than the paper's, whose scores take some thousands of passes to settle.
_HEAD_RATE, _MASK_RATE, _DECAY = 3e-3, 1e-2, 1.0
_BATCHES_FOR_SCORES = 40


def mask_scores(
    problem: Problem, training: Flags, steps: int, rng: np.random.Generator, say: Say
) -> Floats:
    """A network for each set of training rows, and from each a score for each candidate."""
    candidates, given, targets = (
        torch.from_numpy(each.columns)
        for each in (problem.candidates, problem.given, problem.targets)
    )
    count, width, owners = len(training), candidates.shape[1], problem.candidates.owners
    masker = Stack.fresh(count, (width, _MASK_WIDTH, problem.candidates.count), [torch.tanh], rng)
    # Equal weights, so that all candidates start alike.
    masker.layers[1][0].detach().fill_(1)
    # Drawing each step's dropout afresh would take longer than the step.
    kept = tensor(rng.random((64, count, _BATCH, _HEAD[1])) > _DROPOUT) / (1 - _DROPOUT)

    def leaky(x: Tensor) -> Tensor:
        return leaky_relu(x, _LEAK)

    def dropping(x: Tensor) -> Tensor:
        return leaky(x) * kept[rng.integers(len(kept)), :, : x.shape[1]]

    sizes = (given.shape[1] + width, *_HEAD, targets.shape[1])
    head = Stack.fresh(count, sizes, (leaky, dropping), rng)
    draws = batches(training, _BATCH, rng)

    # So that the head's first inputs are not tiny. Its weights could absorb this.
    gain = problem.candidates.count**0.5

    def mask(x: Tensor) -> Tensor:
        return masker(x).mean(dim=1, keepdim=True).softmax(dim=2)

    def loss() -> Tensor:
        rows = next(draws)
        x = take(candidates, rows)
        predicted = head(torch.cat([take(given, rows), x * (gain * mask(x))[:, :, owners]], dim=2))
        return (predicted - take(targets, rows)).square().mean(dim=1).sum()

    groups = [(head.parameters, _HEAD_RATE), (masker.parameters, _MASK_RATE)]
    deque(train(groups, loss, steps, say, decay=_DECAY), 0)
    rows = torch.cat([next(draws) for _ in range(_BATCHES_FOR_SCORES)], dim=1)
    return mask(candidates[rows])[:, 0].detach().double().numpy()
