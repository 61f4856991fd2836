"""Parameters that list names, values or ranges, such as `gap=2..4, length>400`."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from .errors import InputError
from .units import parse_quantity

Range = tuple[float, float]
# Commas in quotes or brackets belong to a name or a formula.
_ENCLOSED = r""""[^"]*"|\[[^\[\]]*\]|\([^()]*\)"""
_PIECE = rf"{_ENCLOSED}|[^,;\n]"
# One between digits is a decimal comma, unless a name follows: a column may go by its position.
_DECIMAL_COMMA = r"(?<=\d),(?=\d[^,;\n=<>]*(?:[,;\n]|$))"
_NAMED = re.compile(r"""((?:"[^"]*")+\s*|[^=<>]*)(=|>=?|<=?)(.*)""", re.DOTALL)


def _as_text(value: object) -> object:
    """Python's lists and dicts stand for what is typed elsewhere."""

    def name(given: object) -> str:
        """In quotes where it would fall apart, or would run on into the next entry."""
        text = str(given)
        is_open = text.count('"') % 2 or any(
            text.count(a) != text.count(b) for a, b in ("()", "[]")
        )
        if is_open or re.search("[=<>]", text) or re.search("[,;\n]", re.sub(_ENCLOSED, "", text)):
            return '"' + text.replace('"', '""') + '"'
        return text

    def entry(key: object, item: object) -> str:
        if isinstance(item, str) or not isinstance(item, Iterable):
            return f"{name(key)}{'' if str(item).lstrip()[:1] in ('<', '>') else '='}{item}"
        ends = ["" if end in (None, -math.inf, math.inf) else str(end or 0) for end in item]
        # Unlike a typed range, a pair has ends that stand alone.
        if len({bool(unit_after(end)) for end in ends if end not in ("", "0")}) > 1:
            raise ValueError(f"give both ends of {key} their unit, or neither")
        return f"{name(key)}={'..'.join(ends)}"

    if isinstance(value, Mapping):
        return ", ".join(entry(*each) for each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(str(x) if re.search("[=<>]", str(x)) else name(x) for x in value)
    return str(value) if type(value) is int else value


Listed = Annotated[str, BeforeValidator(_as_text), Field(max_length=20_000)]


def entries(text: str, piece: str = _PIECE) -> list[str]:
    return [entry.strip() for entry in re.findall(f"(?:{piece})+", text) if entry.strip()]


def names(text: str) -> list[str]:
    return list(map(_unquoted, entries(text)))


def assignments(text: str, field: str, example: str) -> dict[str, str]:
    """`a>1` is read as `a=1..`, and `a<1` as `a=..1`."""
    found: dict[str, str] = {}
    for entry in entries(text, f"{_PIECE}|{_DECIMAL_COMMA}"):
        parts = _NAMED.fullmatch(entry)
        # Outside a range, 2,5 could be meant as two values.
        is_list = re.search(r"[^<>]=\s*[-+]?\d+,\d", entry) and not re.search(r"\.\.|:", entry)
        if not parts or not parts[1].strip() or not parts[3].strip() or is_list:
            reason = f"write {example}, with decimal points, not {entry!r:.60}"
            raise InputError(fields={field: reason})
        name, value = _unquoted(parts[1].strip()), parts[3].strip()
        value = {">": f"{value}..", "<": f"..{value}"}.get(parts[2][0], value)
        if name in found:
            low, high = sorted([found[name], value], key=lambda side: side.startswith(".."))
            if not (low.endswith("..") and high.startswith("..")):
                raise InputError(fields={field: f"it has {name} twice"})
            # Written apart, neither lends its unit to the other.
            if len({bool(unit_after(end)) for end in (low[:-2], high[2:]) if end != "0"}) > 1:
                raise InputError(fields={field: f"give both ends of {name} their unit"})
            value = low + high[2:]
        found[name] = value
    return found


def number(text: str, unit: str, field: str) -> float:
    """In `unit`, which is that of its column."""
    try:
        value = parse_quantity(text, unit)
    except ValueError as error:
        raise InputError(fields={field: str(error)}) from None
    if not abs(value) < 1e100:
        raise InputError(fields={field: f"{text} is too large"})
    return value


def span(text: str, unit: str, field: str) -> Range:
    """`1..2`. An end that is left out is infinite, and a unit after both is that of both."""
    ends = [end.strip() for end in re.split(r"\.\.|:", text)]
    if len(ends) != 2 or not any(ends) or "..." in text:
        raise InputError(fields={field: f"write a range as LOW..HIGH, not {text!r:.60}"})
    is_bare = [bool(re.fullmatch(r"[-+−.,\deE]+", end)) for end in ends]
    if is_bare[0]:
        ends[0] += unit_after(ends[1])
    elif ends[0] and is_bare[1] and ends[1] != "0":
        raise InputError(fields={field: f"give both ends of {text} their unit"})
    low, high = (
        number(end, unit, field) if end else sign * math.inf
        for end, sign in zip(ends, (-1, 1), strict=True)
    )
    if low > high:
        raise InputError(fields={field: f"{text} runs backwards: its ends must rise"})
    return low, high


def unit_after(text: str) -> str:
    found = re.search(r"[\d.]\s*((?![eE][-+]?\d)[^\d\s.,:+-][^\s.:]*)$", text)
    return found[1] if found else ""


def _unquoted(name: str) -> str:
    """A quote within quotes is doubled, as in a CSV file."""
    return name[1:-1].replace('""', '"') if len(name) > 1 and name[0] == name[-1] == '"' else name
