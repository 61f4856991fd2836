"""Drive synthesis and demodulation on one integer timeline of samples."""

from .compilation import warm_up
from .demodulation import LONGEST_WINDOW, Demodulator
from .oscillator import Oscillator
from .timeline import Segment, Timeline

__all__ = ["LONGEST_WINDOW", "Demodulator", "Oscillator", "Segment", "Timeline", "warm_up"]
