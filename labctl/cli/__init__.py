"""The command line. Each command imports what it needs, so that `labctl --help` is instant."""

from .main import main

__all__ = ["main"]
