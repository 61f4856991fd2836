"""The low-pass window of a demodulator, and the spacing of its rows, both in samples."""

import math
from functools import lru_cache

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.recorded import DECIMATION

# The side lobes are 80 dB down, and the main lobe ends before the carrier's distance from DC.
_KAISER_BETA = 11.0
ROWS_IN_WINDOW = 3.84
BANDWIDTH_TIMES_WINDOW = 0.9216
# A window's length is a whole number of unrolled vector operations.
_WINDOW_MULTIPLE = 64


def decimation_for(cycles_per_sample: float) -> int:
    return max(DECIMATION, math.ceil(1 / cycles_per_sample))


@lru_cache(maxsize=64)
def window_for(decimation: float) -> Floats:
    """The window is centred on the sample at half its length."""
    length = _WINDOW_MULTIPLE * math.ceil(decimation * ROWS_IN_WINDOW / _WINDOW_MULTIPLE)
    window = np.kaiser(length + 1, _KAISER_BETA)[:-1]
    return window / float(window.sum())
