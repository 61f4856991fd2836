"""Parameter extraction with calibrated intervals. Importing this loads torch."""

from .extractor import Extraction, Extractor
from .metrics import coverage, nrmse
from .training import train_extractor

__all__ = ["Extraction", "Extractor", "coverage", "nrmse", "train_extractor"]
