"""Uncertainty quantification: parameter extraction with calibrated intervals and verdicts.

Start with `extractor.py`. torch loads only for a network, and Numba only for a device model.
"""

from .device_model import DeviceModel
from .estimators import NETWORKS, Estimator, Labelled, Options, Prediction, method_names
from .extractor import Extraction, Extractor

__all__ = [
    "NETWORKS",
    "DeviceModel",
    "Estimator",
    "Extraction",
    "Extractor",
    "Labelled",
    "Options",
    "Prediction",
    "method_names",
]
