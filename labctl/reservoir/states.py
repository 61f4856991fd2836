"""A reservoir's features, kept on disk once they are many."""

import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import numpy as np

from labctl.core.arrays import Floats

_IN_MEMORY = 16_000_000
_CHUNK_VALUES = 1 << 21


class States:
    """Add all rows first, and then read them as often as needed."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.rows = self.width = 0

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
