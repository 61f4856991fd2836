"""Variables of mixed types, as columns of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats, Integers

# Beyond this many standard deviations, a value would drown the others.
_FAR = 6.0


def one_hot(x: Floats, levels: Sequence[int]) -> Floats:
    """A column with `levels` holds the numbers of categories, and becomes one for each."""
    if not any(levels):
        return x
    return np.column_stack(
        [c[:, None] == np.arange(n) if n else c for c, n in zip(x.T, levels, strict=True)]
    ).astype(float)


@dataclass(frozen=True)
class Encoded:
    """Standardised, in single precision. A variable may own several columns."""

    columns: Floats
    owners: Integers

    @property
    def count(self) -> int:
        return int(self.owners.max(initial=-1)) + 1


def encode_inputs(variables: Sequence[Floats], levels: Sequence[int], rows: int) -> Encoded:
    """An empty cell becomes the mean, with a flag beside it. Heavy tails become normal scores."""
    blocks = [
        _indicators(values, count) if count else _numbers(values)
        for values, count in zip(variables, levels, strict=True)
    ]
    return _joined(blocks, rows)


def encode_targets(variables: Sequence[Floats], levels: Sequence[int]) -> Encoded:
    """Each has a variance of one in all, so that they count alike."""
    blocks = []
    for values, count in zip(variables, levels, strict=True):
        block = _indicators(values, count) if count else values[:, None]
        block = block - block.mean(axis=0, dtype=float)
        blocks.append((block / np.sqrt(block.var(axis=0).sum())).astype(np.float32))
    return _joined(blocks, len(variables[0]))


def _joined(blocks: list[Floats], rows: int) -> Encoded:
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return Encoded(np.hstack([np.empty((rows, 0), np.float32), *blocks]), owners)


def _indicators(values: Floats, count: int) -> Floats:
    flags: Floats = (values[:, None] == np.arange(count)).astype(np.float32)
    flags -= flags.mean(axis=0)
    flags *= 2
    return flags


def _numbers(values: Floats) -> Floats:
    from scipy.special import ndtri

    known = np.isfinite(values)
    own = values[known]
    scores = (own - own.mean()) / (own.std() or 1)
    if np.abs(scores).max() > _FAR or abs(np.mean(scores**3)) > 1.5:
        _, level, counts = np.unique(own, return_inverse=True, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(own))[level]
        scores = (scores - scores.mean()) / scores.std()
    block = np.zeros((len(values), 1 if known.all() else 2), np.float32)
    block[known, 0] = scores
    block[~known, -1] = 2
    return block
