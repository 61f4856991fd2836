"""Other people's files, each read as a table of columns with units. See docs/files.md."""

from .files import read_table
from .parts import naming_column, place_columns
from .summaries import without_summaries
from .table import Column, Table

__all__ = ["Column", "Table", "naming_column", "place_columns", "read_table", "without_summaries"]
