"""A chart's title and legend, which stand above it so that they never cover data."""

import html

from labctl.core.plots import Line, Plot, Tiles

from ..theme import COLOURS
from .maps import category_colour
from .marks import colour_of

Keys = list[tuple[str, str]]
"""Texts, and their colours."""
_MOST_KEYS = 12
_LONGEST_KEY = 60


def legend(plot: Plot) -> Keys:
    keys = []
    for n, series in enumerate(plot.series):
        if isinstance(series, Tiles):
            keys += [(f"■ {name}", category_colour(k)) for k, name in enumerate(series.names)]
        elif series.label and len(plot.series) > 1:
            if isinstance(series, Line) and series.guide:
                keys.append((f"- - {series.label}", COLOURS["quiet"]))
            else:
                keys.append((series.label, colour_of(series, n)))
    if len(keys) > _MOST_KEYS:
        keys[_MOST_KEYS:] = [(f"and {len(keys) - _MOST_KEYS} more", COLOURS["quiet"])]
    return keys


def heading(title: str, keys: Keys) -> str:
    """As HTML."""
    parts = (
        f'<nobr style="color:{colour}">{html.escape(text[:_LONGEST_KEY])}</nobr>'
        for text, colour in keys
    )
    return "&nbsp;&nbsp; ".join([f"<b>{html.escape(title)}</b>", *parts])
