"""Parameter extraction with calibrated intervals and a verdict on each part.

torch loads only for a network, and Numba only for a device model.
"""

from .extractor import VERDICTS, Extraction, Extractor
from .methods import NETWORKS, Estimator, Labelled, Options, Prediction, method_names
from .part_model import PartModel
from .training import Trained, train, train_on_model

__all__ = [
    "NETWORKS",
    "VERDICTS",
    "Estimator",
    "Extraction",
    "Extractor",
    "Labelled",
    "Options",
    "PartModel",
    "Prediction",
    "Trained",
    "method_names",
    "train",
    "train_on_model",
]
