"""Chooses the reader for a file."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from labctl.core.child_process import Budget, call_in_child
from labctl.core.errors import InputError
from labctl.core.paths import user_path

from . import arrays, lab_formats
from .cells import Decimal
from .python_data import python_data_at
from .simulated_mark import without_mark
from .table import Table, choose_part
from .text_formats import read_text

LARGEST_FILE = 4_000_000_000
LARGEST_TEXT = 1_000_000_000
# A reader gets a base budget, and more for each megabyte. Deflate packs at most 1,000 bytes in one.
BUDGET, BUDGET_FOR_A_MEGABYTE = Budget(5, 500), Budget(5, 1000)


def read_table(
    path: str | PathLike[str], part: str | None = None, decimal: Decimal | None = None
) -> Table:
    """`part` names a sheet, group or array. `decimal` settles what 1,234 means in a text."""
    path = user_path(path)
    given = python_data_at(path)
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "it does not exist")
        table = (given and given.read()) or without_mark(_read(path, part, decimal))
        if not table.rows or not any(column.is_numeric for column in table.columns):
            raise InputError("it holds no numbers")
        if part and not table.part:
            choose_part(["only one table"], part, "")
        return table
    except InputError as error:
        raise (
            error if error.fields else InputError(f"{path.name if given else path}: {error}")
        ) from None
    # Each library has errors of its own for a damaged file.
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}") from error


def _read(path: Path, part: str | None, decimal: Decimal | None) -> Table:
    start = _start(path)
    suffix, size = path.suffix.lower(), path.stat().st_size
    if _is_hdf5(path):
        try:
            return read_isolated("h5py", arrays.read_hdf5, path, part)
        except RuntimeError as error:
            if "truncated file" in str(error):
                raise InputError("it is damaged: its end is missing") from None
            raise
    if size > LARGEST_FILE:
        raise InputError("it is larger than 4 GB")
    lab_formats.check_unpacked_size(path)
    if start.startswith(b"\x93NUMPY") or suffix == ".npz":
        return arrays.read_numpy(path, part)
    if suffix == ".mat":
        return read_isolated("scipy.io", arrays.read_matlab, path, part)
    if start.startswith(b"TDSm"):
        return read_isolated("nptdms", lab_formats.read_tdms, path, part)
    if start.startswith(b"RIFF"):
        return lab_formats.read_wav(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_isolated("pandas", lab_formats.read_spreadsheet, path, part, decimal)
    if size > LARGEST_TEXT:
        raise InputError("it is a text larger than 1 GB")
    if re.fullmatch(r"\.(s\d+p|ts)", suffix):
        return lab_formats.read_touchstone(decoded(path), path.name)
    return read_text(decoded(path), part, decimal)


def read_isolated(
    library: str, reader: Callable[..., Table], path: Path, *options: object
) -> Table:
    size = path.stat().st_size / 1e6
    limits = (base + size * more for base, more in zip(BUDGET, BUDGET_FOR_A_MEGABYTE, strict=True))
    return call_in_child(library, reader, path.absolute(), *options, budget=Budget(*limits))


def _is_hdf5(path: Path) -> bool:
    start = _start(path)
    # MATLAB's version 7.3 is HDF5 behind 512 bytes of its own.
    return b"\x89HDF" in (start[:4], start[512:516])


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(520)


def decoded(path: Path) -> str:
    from ftfy import fixes, guess_bytes

    raw = path.read_bytes()
    # Guessing takes as long as parsing.
    text = raw.decode() if raw.isascii() else guess_bytes(raw)[0].removeprefix("\ufeff")
    del raw
    text = text if text.isascii() else fixes.fix_character_width(text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
