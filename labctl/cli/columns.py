"""Prints rows of text in columns."""

import re
from collections.abc import Sequence

import click

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ("  " + "  ".join(map(str.ljust, row, widths)) for row in rows)
    click.echo("\n".join(_CONTROLS.sub(" ", line).rstrip() for line in lines))
