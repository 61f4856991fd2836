"""Parameter extraction with calibrated intervals. Importing this loads torch."""

from .extractor import Extraction, Extractor
from .metrics import coverage, nrmse
from .training import Labelled, train_extractor

__all__ = ["Extraction", "Extractor", "Labelled", "coverage", "nrmse", "train_extractor"]
