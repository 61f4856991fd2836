"""Shapley values: each input's share of a prediction's difference from the mean prediction."""

from collections.abc import Callable
from math import comb

import numpy as np

from labctl.core.arrays import Flags, Floats

EXACT_UP_TO = 10
_ORDERS = 24
_BLOCK_ROWS = 20_000


def shapley_values(
    predict: Callable[[Floats], Floats], x: Floats, background: Floats, rng: np.random.Generator
) -> Floats:
    """By row, input and response. An absent input takes each of its values in `background`.

    With many inputs, random orders and their reverses stand in for all the coalitions.
    """
    count = x.shape[1]
    coalitions, weights = _all_coalitions(count) if count <= EXACT_UP_TO else _sampled(count, rng)
    worth = []
    for some in np.array_split(coalitions, _blocks(coalitions, len(x) * len(background))):
        mixed = np.where(some[:, None, None], x[:, None], background)
        found = predict(mixed.reshape(-1, count))
        worth.append(found.reshape(*mixed.shape[:3], -1).mean(axis=2))
    return np.asarray(np.einsum("ci,crk->rik", weights, np.concatenate(worth)))


def _blocks(coalitions: Flags, rows: int) -> int:
    return min(len(coalitions), 1 + len(coalitions) * rows // _BLOCK_ROWS)


def _all_coalitions(count: int) -> tuple[Flags, Floats]:
    members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    joining = np.array([1 / (count * comb(count - 1, others)) for others in range(count)] + [0])
    size = members.sum(axis=1, keepdims=True)
    return members, np.where(members, joining[size - 1], -joining[size])


def _sampled(count: int, rng: np.random.Generator) -> tuple[Flags, Floats]:
    turns = np.argsort(rng.random((_ORDERS // 2, 1, count)))
    turns, sizes = np.vstack([turns, count - 1 - turns]), np.arange(count + 1)[:, None]
    weights = ((turns == sizes - 1).astype(float) - (turns == sizes)) / _ORDERS
    return (turns < sizes).reshape(-1, count), weights.reshape(-1, count)
