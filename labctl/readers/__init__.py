"""Other people's files, each read as a table of columns with units. See docs/reading-files.md."""

from .files import read_table
from .table import Column, Table

__all__ = ["Column", "Table", "read_table"]
