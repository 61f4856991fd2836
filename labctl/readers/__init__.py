"""Reads a user's file or DataFrame as a table of columns with units. See docs/files.md."""

from .format_detection import read_table
from .part_names_and_summary_rows import naming_column, place_columns, without_summaries
from .table import Column, Table

__all__ = ["Column", "Table", "naming_column", "place_columns", "read_table", "without_summaries"]
