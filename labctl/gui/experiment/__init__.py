"""The page on which an experiment is chosen, filled in, run and watched."""

from .page import ExperimentPage

__all__ = ["ExperimentPage"]
