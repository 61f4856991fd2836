"""Drive synthesis and demodulation on one integer timeline of samples."""

from .demodulation import LONGEST_WINDOW, Demodulator, warm_up
from .oscillator import Oscillator
from .timeline import Segment, Timeline

__all__ = ["LONGEST_WINDOW", "Demodulator", "Oscillator", "Segment", "Timeline", "warm_up"]
