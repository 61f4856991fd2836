"""Reads the TOML files that people write."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError

_LARGEST_FILE, _DEEPEST = 1_000_000, 30
# The time and the memory that tomllib takes for a key such as a.b.c grow with its length squared.
_LONG_KEY = re.compile(rf"(?:\.[ \t]*[\w-]++[ \t]*+){{{_DEEPEST}}}")
# Dots in these part no key. Each may be left open, so that no search has to start again.
_TEXT_OR_COMMENT = re.compile(
    r'(?s)"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'
    r"|'{3}(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*"
)


def read_toml_text(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError("it is larger than 1 MB")
    return path.read_text("utf-8-sig")


def parse_toml(text: str) -> dict[str, Any]:
    has_long_key = _LONG_KEY.search(_TEXT_OR_COMMENT.sub("a", text))
    if has_long_key or _depth(values := tomllib.loads(text)) > _DEEPEST:
        raise InputError(f"its tables are nested more than {_DEEPEST} deep")
    return values


def _depth(value: object) -> int:
    """The number of tables that lie within each other, however they were written."""
    if isinstance(value, dict):
        return 1 + _depth(list(value.values()))
    return max(map(_depth, value), default=0) if isinstance(value, list) else 0


@contextmanager
def blaming(file: str, example: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one InputError that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: save it as UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        hint = f"Text, and a value with a unit, go in quotes: {example}"
        raise InputError(f"{file}: {error}. {hint}") from None
    except RecursionError:
        raise InputError(f"{file}: its lists or tables are nested too deeply") from None
    except (ValueError, InputError) as error:
        raise InputError(f"{file}: {error}") from None
