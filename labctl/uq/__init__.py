"""Parameter extraction with calibrated intervals and a verdict on each part.

torch loads only for a network, and Numba only for a device model.
"""

from .extractor import VERDICTS, Extraction, Extractor
from .methods import METHODS, Labelled, Method, Options, Prediction
from .part_model import PartModel
from .training import Trained, train, train_on_model

__all__ = [
    "METHODS",
    "VERDICTS",
    "Extraction",
    "Extractor",
    "Labelled",
    "Method",
    "Options",
    "PartModel",
    "Prediction",
    "Trained",
    "train",
    "train_on_model",
]
