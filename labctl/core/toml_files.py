"""Reads the TOML files that people write."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

_LARGEST_FILE = 1_000_000


def read_toml_text(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError("it is larger than 1 MB")
    return path.read_text("utf-8-sig")


@contextmanager
def blaming(file: str, example: str) -> Iterator[None]:
    """Whatever goes wrong in reading it becomes one InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: save it as UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        hint = f"Text, and a value with a unit, go in quotes: {example}"
        raise InputError(f"{file}: {error}. {hint}") from None
    except (RecursionError, ValueError, InputError) as error:
        raise InputError(f"{file}: {error}") from None
