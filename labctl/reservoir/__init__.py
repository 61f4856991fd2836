"""Reservoir computing: images into drive sequences, nodes into features, and linear readouts."""

from .encoding import FOUR_SCANS, ONE_SCAN, Encoding
from .online import OnlineRidge
from .ridge import CrossValidation, cross_validate

__all__ = ["FOUR_SCANS", "ONE_SCAN", "CrossValidation", "Encoding", "OnlineRidge", "cross_validate"]
