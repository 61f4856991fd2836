"""A reservoir's features, which go to disk once they are many, and their t-SNE map."""

import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

from labctl.core.arrays import Floats, Integers

_IN_MEMORY = 16_000_000
_CHUNK_VALUES = 1 << 21


class States:
    """Add all rows first, and then read them as often as needed."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.rows = self.width = 0

    @classmethod
    def of(cls, blocks: Iterable[Floats]) -> Self:
        states = cls()
        for features in blocks:
            states.add(features)
        return states

    def add(self, features: Floats) -> None:
        self._file.write(features.astype(np.float32).tobytes())
        self.rows, self.width = self.rows + len(features), features.shape[1]

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        self._file.seek(0)
        size = max(1, _CHUNK_VALUES // self.width)
        for start in range(0, self.rows, size):
            chunk = np.frombuffer(self._file.read(4 * size * self.width), np.float32)
            yield slice(start, start + len(chunk) // self.width), chunk.reshape(-1, self.width)

    def whole(self) -> Floats:
        return np.concatenate([chunk for _, chunk in self.chunks()])


def tsne_map(features: Floats) -> Floats:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    reduced = PCA(min(50, *features.shape), random_state=0).fit_transform(features)
    perplexity = min(30, len(features) / 4)
    return np.asarray(TSNE(perplexity=perplexity, random_state=0).fit_transform(reduced))


def neighbour_accuracy(places: Floats, labels: Integers) -> float:
    """Return how often a point's nearest neighbour on the map has the same label."""
    from scipy.spatial import KDTree

    nearest = np.asarray(KDTree(places).query(places, [2])[1])[:, 0]
    return float(np.mean(labels[nearest] == labels))
