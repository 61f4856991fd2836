"""The page on which earlier runs are found, compared and taken up again."""

from .page import RunsPage

__all__ = ["RunsPage"]
