"""Reads images and sounds from an IDX file, a folder or a zip archive."""

import gzip
import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats
from labctl.core.errors import InputError

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".tif", ".tiff")
SOUNDS = (".wav",)
MOST_FILES = 200_000
_LARGEST_MEMBER, _LARGEST_IDX, _MOST_PIXELS = 200_000_000, 1_000_000_000, 50_000_000
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class Member(NamedTuple):
    name: PurePosixPath
    read: Callable[[], bytes]


def members(path: Path) -> list[Member]:
    """List the images and sounds in a folder or a zip, by name. Hidden files are left out."""
    found = []
    for member in _members(path):
        hidden = any(part.startswith((".", "__MACOSX")) for part in member.name.parts)
        if member.name.suffix.lower() in IMAGES + SOUNDS and not hidden:
            found.append(member)
        if len(found) > MOST_FILES:
            raise InputError(f"{path} holds more than {MOST_FILES:,} files")
    return sorted(found, key=lambda member: member.name)


def labels_of(names: list[PurePosixPath]) -> list[str]:
    """Label each file by its folder or, if all share one, by the start of its name."""
    folders = [name.parent.name for name in names]
    if len(set(folders)) > 1:
        return folders
    starts = (re.match(r"[^\W\d_]+(?=\d)|[^_\-. ]*", name.stem) for name in names)
    return [start[0] if start else "" for start in starts]


def read_image(data: bytes, shape: tuple[int, int] | None = None) -> Floats:
    """Read an image as grey, from 0 for black to 1 for white. Transparent pixels are white."""
    from PIL import Image, ImageOps

    with Image.open(io.BytesIO(data)) as opened:
        if opened.width * opened.height > _MOST_PIXELS:
            raise InputError(f"it has more than {_MOST_PIXELS:,} pixels")
        image = ImageOps.exif_transpose(opened)
    if image.mode[0] in "IF":
        # These have no fixed white.
        grey: Floats = np.asarray(image, np.float32)
        if not np.isfinite(grey).all():
            raise InputError("some of its pixels are not numbers")
        grey = (grey - min(0, grey.min())) / (grey.max() - min(0, grey.min()) or 1)
    else:
        white = Image.new("RGBA", image.size, "white")
        flat = Image.alpha_composite(white, image.convert("RGBA")).convert("L")
        grey = np.asarray(flat, np.float32) / 255
    return resized(grey, shape or grey.shape)


def resized(image: Floats, shape: tuple[int, ...]) -> Floats:
    from PIL import Image

    picture = Image.fromarray(image.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)).clip(0, 1)


def read_sound(data: bytes) -> tuple[Floats, int]:
    """Return the mean of a WAV file's channels, and its sample rate."""
    from scipy.io import wavfile

    rate, samples = wavfile.read(io.BytesIO(data))
    return samples.reshape(len(samples), -1).mean(axis=1, dtype=float), int(rate)


def is_idx(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"idx\d?([-.]\w+)?(\.gz)?$", path.name, re.I))


def read_idx(path: Path) -> NDArray[Any]:
    """Read an IDX file, which is the format of MNIST. It may be compressed with gzip."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        start = file.read(4)
        if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _IDX_TYPES:
            raise InputError(f"{path} is not an IDX file")
        shape, kind = np.frombuffer(file.read(4 * start[3]), ">u4").tolist(), _IDX_TYPES[start[2]]
        if (size := math.prod(shape) * np.dtype(kind).itemsize) > _LARGEST_IDX:
            raise InputError(f"{path} holds more than 1 GB")
        if len(data := file.read(size)) < size:
            raise InputError(f"{path} is cut short")
    return np.frombuffer(data, kind).reshape(shape)


def _members(path: Path) -> Iterator[Member]:
    def checked(name: str, size: int, read: Callable[[], bytes]) -> Member:
        def refuse() -> bytes:
            raise InputError("it is larger than 200 MB")

        return Member(PurePosixPath(name), read if size <= _LARGEST_MEMBER else refuse)

    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        for info in archive.infolist():
            yield checked(
                info.filename, info.file_size, zipfile.Path(archive, info.filename).read_bytes
            )
    else:
        for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
            name = file.relative_to(path if path.is_dir() else path.parent).as_posix()
            yield checked(name, file.stat().st_size, file.read_bytes)
