"""Drive synthesis and demodulation on one integer timeline of samples."""

import numpy as np

from labctl.core.drives import tone

from .demodulation import IqFilter
from .oscillator import Oscillator
from .timeline import Segment, Timeline

__all__ = ["IqFilter", "Oscillator", "Segment", "Timeline", "warm_up"]


def warm_up() -> None:
    """Compile the kernels ahead of a run, so that no stream has to wait for Numba."""
    segment = Timeline(rate=100).append(tone(10, 1, 1))
    segment.render(0, np.zeros((1, 100)))
    IqFilter(segment.oscillator, 64, 1.0).at(np.array([32]), np.zeros(64, np.int16), 0)
