"""Compiles the kernels ahead of a run, so that no stream has to wait for Numba."""

import numpy as np

from labctl.core.drives import tone

from .demodulation import LONGEST_WINDOW, Demodulator
from .timeline import Timeline


def warm_up() -> None:
    segment = Timeline(rate=100).append(tone(10, 1, 1))
    segment.render(0, np.zeros((1, 100)))
    demodulator = Demodulator(segment.oscillator, 1.0)
    demodulator.at(np.array([demodulator.reach]), np.zeros(LONGEST_WINDOW, np.int16), 0)
