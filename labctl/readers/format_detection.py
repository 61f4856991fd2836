"""Finds out which format a file has, and calls the reader for that format."""

import gzip
import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from labctl.core.child_process import Budget, call_in_child
from labctl.core.errors import InputError
from labctl.core.paths import user_path

from .instrument_text import read_text
from .number_parsing import Decimal
from .numpy_matlab_hdf5 import read_classic_netcdf, read_hdf5, read_matlab, read_numpy
from .python_data import python_data_at
from .qcodes_database import read_qcodes_database
from .simulated_mark import without_mark
from .spreadsheet_tdms_touchstone_wav import (
    check_unpacked_size,
    read_spreadsheet,
    read_tdms,
    read_touchstone,
    read_wav,
)
from .table import Table, choose_part
from .uff_and_parquet import read_parquet, read_uff

LARGEST_FILE = 4_000_000_000
LARGEST_TEXT = 1_000_000_000
# A reader gets a base budget, and more for each megabyte. Deflate packs at most 1,000 bytes in one.
BUDGET, BUDGET_FOR_A_MEGABYTE = Budget(5, 500), Budget(5, 1000)
_GZIP = b"\x1f\x8b"
# A UFF file starts with -1 and a dataset's number, each in six places.
_UFF = re.compile(
    rb"\s*?    -1 *\r?\n(?: {4}(?:15|18|55|58|82)| {3}(?:151|164)| {2}(?:1858|24\d\d))\D"
)


def read_table(
    path: str | PathLike[str], part: str | None = None, decimal: Decimal | None = None
) -> Table:
    """Read a file of any known format as a table of columns with units.

    Parameters
    ----------
    path : path or Run
        The file.
    part : str, optional
        The sheet, group, array or run, in a file that has several. The default is the largest,
        or a database's last run.
    decimal : "point" or "comma", optional
        The decimal mark, for a text in which 1,234 could mean two things.

    Returns
    -------
    Table
        Each of its `columns` has a `name`, a `unit` and `values`. Its `notes` say what was assumed.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("two.csv").write_text("f (kHz);r\\n1,5;7\\n2,5;8\\n")
    >>> column = labctl.readers.read_table("two.csv").columns[0]
    >>> column.name, column.unit, column.values.tolist()
    ('f', 'kHz', [1.5, 2.5])
    """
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
            return read_isolated("h5py", read_hdf5, path, part)
        except RuntimeError as error:
            if "truncated file" in str(error):
                raise InputError("it is damaged: its end is missing") from None
            raise
    if start.startswith(b"SQLite format 3"):
        return read_isolated("sqlite3", read_qcodes_database, path, part)
    if size > LARGEST_FILE:
        raise InputError("it is larger than 4 GB")
    check_unpacked_size(path)
    if start.startswith(b"\x93NUMPY") or suffix == ".npz":
        return read_numpy(path, part)
    if suffix == ".mat":
        return read_isolated("scipy.io", read_matlab, path, part)
    if start.startswith(b"TDSm"):
        return read_isolated("nptdms", read_tdms, path, part)
    if start.startswith((b"CDF\x01", b"CDF\x02")):
        return read_isolated("scipy.io", read_classic_netcdf, path, part)
    if start.startswith(b"PAR1") and b"\0" in start:
        return read_isolated("pandas", read_parquet, path)
    if _UFF.match(start):
        return read_isolated("pyuff", read_uff, path, part)
    if start.startswith(b"RIFF"):
        return read_wav(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_isolated("pandas", read_spreadsheet, path, part, decimal)
    name = re.sub(r"(?i)\.gz$", "", path.name)
    if re.search(r"(?i)\.(s\d+p|ts)$", name):
        return read_touchstone(decoded(path), name)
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


def _unpacked(path: Path) -> bytes:
    """Return a text's bytes, which gzip may have packed."""
    size = path.stat().st_size
    if is_packed := _start(path).startswith(_GZIP):
        try:
            # It is counted first, so that a text past the limit takes no memory.
            with gzip.open(path) as file:
                size = file.seek(LARGEST_TEXT + 1)
        except EOFError:
            raise InputError("it is damaged: its end is missing") from None
    if size > LARGEST_TEXT:
        raise InputError("it is a text larger than 1 GB")
    return gzip.decompress(path.read_bytes()) if is_packed else path.read_bytes()


def decoded(path: Path) -> str:
    from ftfy import fixes, guess_bytes

    raw = _unpacked(path)
    # Guessing takes as long as parsing.
    text = raw.decode() if raw.isascii() else guess_bytes(raw)[0].removeprefix("\ufeff")
    del raw
    text = text if text.isascii() else fixes.fix_character_width(text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
