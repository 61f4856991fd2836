"""A DAQ's buffer."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray


class SampleQueue:
    """Samples go in and out in blocks of any size, with a row for each channel."""

    def __init__(self) -> None:
        self._blocks: deque[NDArray[Any]] = deque()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def put(self, samples: NDArray[Any]) -> None:
        self._blocks.append(samples)
        self._length += samples.shape[1]

    def take(self, count: int) -> NDArray[Any]:
        """Remove the oldest samples, and return them as a new array."""
        pieces, missing = [], count
        while missing:
            piece = self._blocks.popleft()
            if piece.shape[1] > missing:
                self._blocks.appendleft(piece[:, missing:])
            pieces.append(piece[:, :missing])
            missing -= pieces[-1].shape[1]
        self._length -= count
        return np.concatenate(pieces, axis=1)
