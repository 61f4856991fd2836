"""Reservoir computing: data into drive sequences, nodes into features, and linear readouts.

`twin`, a simulated device, loads Numba and so is imported by name.
"""

from .encodings import Encoding, encoding_for
from .online import OnlineRidge
from .ridge import Ridge, fit_ridge
from .scores import Score
from .settings import Settings
from .states import States
from .task import Layout, Task
from .validation import cross_validate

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
