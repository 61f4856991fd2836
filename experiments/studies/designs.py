"""The parameters that say which designs may be chosen."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from labctl import InputError
from labctl.core import entries
from labctl.core.arrays import Flags, Floats
from labctl.readers.headings import split_heading
from labctl.surrogates import Space

from .variables import Variable


def shown(variables: Sequence[Variable], design: Floats) -> dict[str, float | str]:
    return {each.name: each.shown(value) for each, value in zip(variables, design, strict=True)}


def in_words(variables: Sequence[Variable], design: Floats, free: Flags) -> str:
    pairs = compress(shown(variables, design).items(), free)
    return ", ".join(f"{name}={v if isinstance(v, str) else f'{v:.4g}'}" for name, v in pairs)


def variables_of_plan(ranges: dict[str, str], fixed: dict[str, str]) -> list[Variable]:
    """Without a table, the ranges name the inputs. `Si|SiC` gives categories."""
    found = []
    for name, text in (ranges | fixed).items():
        is_number = name in fixed and text[0] in "+-.0123456789"
        is_range = name not in fixed and "|" not in text
        levels = () if is_number or is_range else tuple(each.strip() for each in text.split("|"))
        values = np.array([0, len(levels) - 1.0] if levels else [-np.inf, np.inf])
        in_name = split_heading(name)[1]
        unit = in_name or ("" if levels else entries.unit_after(text))
        heading = f"{name} ({unit})" if unit and not in_name else name
        found.append(Variable(name, heading, unit, values, levels))
    return found


def space_of(
    inputs: Sequence[Variable],
    place_of: Callable[[str, str], int],
    ranges: dict[str, str],
    fixed: dict[str, str],
    integers: Sequence[str],
) -> Space:
    """What the parameters leave open is as in the table."""
    low, high = np.array([(each.values.min(), each.values.max()) for each in inputs]).T
    whole = np.array([bool(each.levels) for each in inputs])
    for name, text in ranges.items():
        each = inputs[n := place_of(name, "ranges")]
        if not each.levels:
            least, most = entries.span(text, each.unit, "ranges")
            low[n] = least if np.isfinite(least) else min(low[n], most)
            high[n] = most if np.isfinite(most) else max(high[n], least)
        elif each.position >= 0:
            raise InputError(fields={"ranges": f"{name} has categories. Choose one with fixed"})
    for name, text in fixed.items():
        n = place_of(name, "fixed")
        low[n] = high[n] = inputs[n].parse(text, "fixed")
    for name in integers:
        n = place_of(name, "integers")
        low[n], high[n], whole[n] = np.ceil(low[n]), np.floor(high[n]), True
        if low[n] > high[n]:
            raise InputError(fields={"integers": f"the range of {name} holds no whole number"})
    if (open_ended := ~np.isfinite(high - low)).any():
        raise InputError(fields={"ranges": f"{inputs[open_ended.argmax()].name} needs both ends"})
    return Space(low, high, whole)
