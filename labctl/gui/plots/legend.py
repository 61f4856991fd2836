"""A chart's title and legend, which stand above it so that they never cover data."""

import html

from labctl.core.plots import Line, Plot, Tiles

from .maps import category_colour
from .marks import colour_of

Keys = list[tuple[str, str, str]]
"""What is written in a colour, that colour, and what follows in plain."""
_MOST_KEYS = 12
_LONGEST_KEY = 60


def legend(plot: Plot) -> Keys:
    keys = []
    for n, series in enumerate(plot.series):
        if isinstance(series, Tiles):
            keys += [("■", category_colour(k), name) for k, name in enumerate(series.names)]
        elif series.label and len(plot.series) > 1:
            if isinstance(series, Line) and series.guide:
                keys.append(("- -", colour_of(series, n), series.label))
            else:
                keys.append((series.label, colour_of(series, n), ""))
    if len(keys) > _MOST_KEYS:
        keys[_MOST_KEYS:] = [("", "", f"and {len(keys) - _MOST_KEYS} more")]
    return keys


def heading(title: str, keys: Keys) -> str:
    """As HTML."""
    parts = (
        f'<nobr><span style="color:{colour}">{html.escape(mark[:_LONGEST_KEY])}</span> '
        f"{html.escape(text[:_LONGEST_KEY])}</nobr>"
        for mark, colour, text in keys
    )
    return "&nbsp;&nbsp; ".join([f"<b>{html.escape(title)}</b>", *parts])
