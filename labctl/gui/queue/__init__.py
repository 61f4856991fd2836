"""The page of runs that wait for their turn."""

from .page import QueuePage

__all__ = ["QueuePage"]
