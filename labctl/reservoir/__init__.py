"""Reservoir computing: data into drive sequences, nodes into features, and linear readouts.

`twin`, a simulated device, loads Numba and so is imported by name.
"""

from .encodings import Encoding, encoding_for
from .ridge import OnlineRidge, Ridge, fit_ridge
from .scoring import Score, cross_validate
from .settings import Settings
from .states import States
from .task import Layout, Task

__all__ = [
    "Encoding",
    "Layout",
    "OnlineRidge",
    "Ridge",
    "Score",
    "Settings",
    "States",
    "Task",
    "cross_validate",
    "encoding_for",
    "fit_ridge",
]
