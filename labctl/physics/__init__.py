"""Device equations. The integrators, in `*_motion`, load Numba and so are imported by name."""

from .accelerometer import TARGET_UNITS, Accelerometer, Parts, ReleaseTest
from .beam import Beam

__all__ = ["TARGET_UNITS", "Accelerometer", "Beam", "Parts", "ReleaseTest"]
