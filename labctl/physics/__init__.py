"""Device equations. The integrators, in `*_motion`, load Numba and so are imported by name."""

from labctl.devices.accelerometer.model import TARGET_UNITS, Accelerometer, BenchErrors, Parts, ReleaseTest, Tolerances
from labctl.devices.beam.model import Beam

__all__ = [
    "TARGET_UNITS",
    "Accelerometer",
    "Beam",
    "BenchErrors",
    "Parts",
    "ReleaseTest",
    "Tolerances",
]
