"""Formulas such as `l/s` or `sqrt(k/[proof mass])`. They are parsed here, and never run as code."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

LONGEST, DEEPEST = 1000, 40
_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d]\w*)"
    r"|\[(?P<bracketed>[^\]]+)\]|\"(?P<quoted>[^\"]+)\"|(?P<sign>\*\*|[-+*/^()]))"
)
_FUNCTIONS: dict[str, Any] = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "ln": np.log,
    "log10": np.log10,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
}
_OPERATORS: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True)
class Formula:
    text: str
    steps: tuple[Any, ...]
    """In postfix order: a float is a constant, an int a column, and the rest are ufuncs."""

    def __call__(self, x: Floats) -> Floats:
        """NaN or infinite in the rows where it has no value."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, np.ufunc):
                    stack[-step.nin :] = [step(*stack[-step.nin :])]
                else:
                    stack.append(x[:, step] if isinstance(step, int) else step)
        return np.broadcast_to(stack[0], len(x))


def parse_formula(text: str, column_of: Callable[[str], int | None]) -> Formula:
    """`column_of` gives the column of a name, or None if there is none."""
    if len(text) > LONGEST:
        raise InputError(f"a formula may have at most {LONGEST} characters")
    parser = _Parser(text, column_of)
    parser.terms(0)
    if parser.tokens:
        raise parser.unexpected()
    return Formula(text, tuple(parser.steps))


class _Parser:
    def __init__(self, text: str, column_of: Callable[[str], int | None]) -> None:
        self._text, self._column_of = text, column_of
        self.steps: list[Any] = []
        self.tokens: list[tuple[str, str]] = []
        rest = text.translate(str.maketrans("−×·", "-**")).rstrip()
        while rest:
            if not (found := _TOKEN.match(rest)) or not found.lastgroup:
                raise InputError(f"{text!r:.80} cannot hold {rest.strip()[0]!r}")
            self.tokens.append((found.lastgroup, found[found.lastgroup]))
            rest = rest[found.end() :]

    def unexpected(self) -> InputError:
        if not self.tokens:
            return InputError(f"{self._text!r:.80} ends too soon")
        return InputError(
            f"{self._text!r:.80} cannot have {self.tokens[0][1]!r} there. Write products with *, "
            "and put a name with spaces in square brackets"
        )

    def terms(self, depth: int) -> None:
        self._factors(depth)
        while sign := self._take("+", "-"):
            self._factors(depth)
            self.steps.append(_OPERATORS[sign])

    def _factors(self, depth: int) -> None:
        self._power(depth)
        while sign := self._take("*", "/"):
            self._power(depth)
            self.steps.append(_OPERATORS[sign])

    def _power(self, depth: int) -> None:
        if depth > DEEPEST:
            raise InputError(f"a formula may be nested at most {DEEPEST} deep")
        if sign := self._take("-", "+"):
            self._power(depth + 1)
            self.steps += [np.negative] * (sign == "-")
            return
        self._atom(depth)
        if self._take("^", "**"):
            self._power(depth + 1)
            self.steps.append(np.power)

    def _atom(self, depth: int) -> None:
        if self._take("("):
            self._bracket(depth)
            return
        if not self.tokens or self.tokens[0][0] == "sign":
            raise self.unexpected()
        kind, word = self.tokens.pop(0)
        if kind == "number":
            self.steps.append(float(word))
        elif kind == "name" and self._take("("):
            if word.lower() not in _FUNCTIONS:
                raise InputError(f"{word!r} is no function. There are {', '.join(_FUNCTIONS)}")
            self._bracket(depth)
            self.steps.append(_FUNCTIONS[word.lower()])
        elif (column := self._column_of(word.strip())) is not None:
            self.steps.append(int(column))
        elif word == "pi":
            self.steps.append(np.pi)
        else:
            raise InputError(f"{word!r} in {self._text!r:.80} is not one of the numeric inputs")

    def _bracket(self, depth: int) -> None:
        self.terms(depth + 1)
        if not self._take(")"):
            raise self.unexpected()

    def _take(self, *signs: str) -> str:
        matches = self.tokens and self.tokens[0][0] == "sign" and self.tokens[0][1] in signs
        return self.tokens.pop(0)[1] if matches else ""
