"""Names and writes every new file. Each is written as a hidden draft, and named once whole."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from io import TextIOWrapper
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO, TextIO

from labctl.core.errors import InputError

DEFAULT_FOLDER = Path("runs")


def draft_name(folder: Path) -> Path:
    """On Windows, `tempfile` would try names for hours in a folder that cannot be written."""
    return folder / f".labctl-{secrets.token_hex(8)}.part"


@contextmanager
def draft_in(folder: Path, purpose: Path) -> Iterator[Path]:
    """Yield an empty file, and remove it unless it has been named. Errors name `purpose`."""
    draft = draft_name(folder)
    try:
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {purpose}: {cause}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def publish(draft: Path, names: Iterable[Path]) -> Path:
    """Give a draft the first of these names that is free."""
    for name in names:
        try:
            # Unlike a rename, this cannot go on top of a file that has just appeared.
            name.hardlink_to(draft)
        except OSError:
            if os.path.lexists(name):
                continue
            # Memory sticks and some network shares have no links.
            draft.rename(name)
        return name.absolute()
    raise _taken(name)


def numbered(path: Path) -> Iterator[Path]:
    """Yield names such as run.h5, run-2.h5 and run-3.h5."""
    return chain([path], (path.with_stem(f"{path.stem}-{n}") for n in count(2)))


def refuse_if_taken(out: Path | None) -> None:
    if out and out.exists() and not out.is_dir():
        raise _taken(out)


def writable_folder(out: Path | None) -> Path:
    """Make the folder for a run at `out`, which is a new file or an existing folder."""
    try:
        folder = DEFAULT_FOLDER if out is None else out if out.is_dir() else out.parent
        refuse_if_taken(out)
        folder.mkdir(parents=True, exist_ok=True)
        (trial := draft_name(folder)).touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise InputError(f"cannot write to {out or DEFAULT_FOLDER}: {error.strerror}") from None
    return folder


def run_names(out: Path | None, experiment: str, sample: str) -> Iterable[Path]:
    """Return `out` itself, or dated names inside it if it is a folder."""
    if out is not None and not out.is_dir():
        return [out]
    words = re.findall(r"\w+", f"{datetime.now():%Y%m%d-%H%M%S} {experiment} {sample[:40]}")
    return numbered((out or DEFAULT_FOLDER) / f"{'-'.join(words)}.h5")


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file to write. No file is overwritten."""
    if os.path.lexists(path):
        raise _taken(path)
    with draft_in(path.parent, path) as draft:
        with draft.open("wb") as file:
            yield file
        # A power cut must not leave the name without the contents.
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        publish(draft, [path])


@contextmanager
def new_text_file(path: Path) -> Iterator[TextIO]:
    with new_file(path) as file, TextIOWrapper(file, "utf-8", newline="") as text:
        yield text


def replace_text_file(path: Path, text: str) -> None:
    """Whoever reads the file finds either the old text or the new."""
    with draft_in(path.parent, path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(path)


def _taken(path: Path) -> InputError:
    return InputError(f"{path} already exists, and is never overwritten")
