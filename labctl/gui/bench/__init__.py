"""The page on which a bench is chosen, edited, connected and worked by hand."""

from .page import BenchPage

__all__ = ["BenchPage"]
