"""Chooses where files go. A run never goes on top of another file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from io import TextIOWrapper
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TextIO

from labctl.core.errors import InputError

DEFAULT_FOLDER = Path("runs")


def refuse_if_taken(out: Path | None) -> None:
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out} already exists, and is never overwritten")


def writable_folder(out: Path | None) -> Path:
    """Make the folder for a run at `out`, which is a new file or an existing folder."""
    folder = DEFAULT_FOLDER if out is None else out if out.is_dir() else out.parent
    try:
        refuse_if_taken(out)
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {out or DEFAULT_FOLDER}: {error.strerror}") from None
    return folder


def reserve_path(out: Path | None, experiment: str, sample: str) -> Path:
    """Create an empty file: `out` itself, or a dated name in it if it is a folder."""
    folder = writable_folder(out)
    try:
        if out is not None and out != folder:
            if not _create(out):
                raise InputError(f"{out} already exists, and is never overwritten")
            return out.absolute()
        words = re.findall(r"\w+", f"{datetime.now():%Y%m%d-%H%M%S} {experiment} {sample[:40]}")
        names = ("-".join(words) + (f"-{n}" if n > 1 else "") + ".h5" for n in count(1))
        return next(folder / name for name in names if _create(folder / name)).absolute()
    except OSError as error:
        raise InputError(f"cannot write to {out or DEFAULT_FOLDER}: {error.strerror}") from None


@contextmanager
def new_text_file(path: Path) -> Iterator[TextIO]:
    with new_file(path) as file, TextIOWrapper(file, "utf-8", newline="") as text:
        yield text


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("xb") as file:
            yield file
    except FileExistsError:
        raise InputError(f"{path} already exists, and is never overwritten") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def replace_text_file(path: Path, text: str) -> None:
    """Whoever waits for the file finds it whole."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        partial.write_text(text, encoding="utf-8", newline="")
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _create(path: Path) -> bool:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
