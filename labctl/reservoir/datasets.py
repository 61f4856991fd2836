"""Turns a user's images, sounds, tables and series into tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats, Integers
from labctl.core.errors import InputError
from labctl.readers import Table, media
from labctl.readers.table import Column

from .saved_readout import Input, Source
from .task import Layout, Task, series_task

_LONGEST_SIDE, _LONGEST_SOUND = 28, 60.0
_MOST_NUMBERED_CLASSES = 20
_MOST_INPUTS = 1000
BANDS = 20
_FRAME, _HOP = 0.032, 0.016
_LOWEST, _HIGHEST, _RANGE_DB = 100.0, 4000.0, 60.0


@dataclass(frozen=True)
class Data:
    task: Task
    name: str
    """This names the task's built-in settings."""
    inputs: Sequence[Input] = ()
    target: str = ""
    group: str = ""
    horizon: int = 0
    notes: list[str] = field(default_factory=list)

    def digests(self) -> Integers:
        """Return a hash of each row, which is the same in any file. A series uses row numbers."""
        if self.task.layout.kind == "series":
            return np.arange(len(self.task.targets))
        low, high = np.array([(each.low, each.high) for each in self.inputs] or [(0, 1)]).T
        # Half precision, so that another range's rounding does not show.
        raw = (np.frexp(low + (high - low) * sample) for sample in self.task.samples)
        return np.array([crc32(m.astype("f2").tobytes() + power.tobytes()) for m, power in raw])

    def first(self, rows: int) -> "Data":
        return replace(self, task=self.task.first(rows))

    @property
    def source(self) -> Source:
        layout = self.task.layout
        names = {"task": self.name, "kind": layout.kind, "target": self.target, "group": self.group}
        return Source(
            **names,
            horizon=self.horizon,
            rows=layout.shape[0],
            columns=layout.shape[1],
            washout=layout.washout,
        )


def is_media(path: Path) -> bool:
    suffixes = (".zip", *media.IMAGES, *media.SOUNDS)
    return path.is_dir() or media.is_idx(path) or path.suffix.lower() in suffixes


def media_data(
    path: Path, labels: Path | None = None, fit: Callable[[Floats], Floats] | None = None
) -> Data:
    """`fit` brings an image to its size. By default that is the first's, or 28 pixels at most."""
    with _naming(path):
        found = [] if media.is_idx(path) else media.members(path)
        if not (found or media.is_idx(path)):
            raise InputError("it holds no images or WAV files")
    names = [str(member.name) for member in found]
    classes: Sequence[Any] = media.labels_of([member.name for member in found])
    is_sound = [member.name.suffix.lower() in media.SOUNDS for member in found]
    if any(is_sound):
        if not all(is_sound):
            raise InputError(f"{path} holds both sounds and images")
        sounds = [_sound(member) for member in found]
        return Data(_task(Layout("sequences", (0, BANDS)), sounds, classes, names), "sounds")
    pictures: Iterator[Floats] = map(_picture, found)
    if not found:
        pictures, classes = _idx(path, labels)
        names = list(map(str, range(len(classes))))
    images: list[Floats] = []
    for picture in pictures:
        scale = min(1, _LONGEST_SIDE / max(picture.shape))
        shape = images[0].shape if images else [max(1, round(scale * n)) for n in picture.shape]
        images.append(fit(picture) if fit else media.resized(picture, tuple(shape)))
    layout = Layout("images", (images[0].shape[0], images[0].shape[1]))
    return Data(_task(layout, images, classes, names), "images")


def table_data(
    table: Table,
    name: str,
    target: str,
    wanted: Sequence[str] | Sequence[Input],
    group: str = "",
    horizon: int = 0,
    washout: int = 0,
    targets_are: Literal["classes", "numbers"] | None = None,
) -> Data:
    """`name` is table, series or sequences. Inputs with ranges are those of a trained readout."""
    notes = list(table.notes)
    goal = _column(table, target, "target") if target else None
    key = _column(table, group, "group") if name == "sequences" else None
    is_applied = any(isinstance(each, Input) for each in wanted)
    chosen = [_column(table, getattr(each, "name", each), "inputs") for each in wanted]
    columns = chosen or [
        *([goal] if goal and horizon else []),
        *_likely_inputs(table, [key, goal], name, notes),
    ]
    if goal and goal in columns and not horizon:
        raise InputError(fields={"inputs": "the target may be an input only with a horizon"})
    if not 0 < len(columns) <= _MOST_INPUTS or not all(c.is_numeric for c in columns):
        raise InputError(
            fields={"inputs": f"it takes 1 to {_MOST_INPUTS} columns of numbers. {' '.join(notes)}"}
        )
    values = np.column_stack([column.values for column in columns])
    answers = goal.values if goal else np.full(table.rows, "?")
    whole = np.isfinite(values).all(axis=1) & (_is_filled(answers) | is_applied)
    if not whole.all():
        if name == "series" or not whole.any():
            raise InputError(f"row {whole.argmin() + 1} of the data lacks a value")
        notes.append(f"{(~whole).sum()} of {len(whole)} rows lack a value, and were left out.")
    values, answers = values[whole], answers[whole]
    if is_applied:
        # The last rows of a forecast need no answer.
        answers = np.array([*map(_text, answers), *["?"] * horizon])
    elif targets_are == "classes" or (targets_are is None and _are_classes(answers)):
        answers = np.array(list(map(_text, answers)))
    elif answers.dtype.kind != "f" or np.ptp(answers) == 0:
        raise InputError(fields={"target": "it must be numbers that vary, or classes"})
    inputs = [each for each in wanted if isinstance(each, Input)] or [
        Input(name=column.name, low=each.min(), high=each.max())
        for column, each in zip(columns, values.T, strict=True)
    ]
    values = _scaled(values, inputs, notes)
    layout = Layout("sequences", (0, len(columns)))
    if name == "series":
        if len(answers) - horizon <= washout:
            raise InputError(fields={"washout": "it leaves nothing of the series"})
        targets, classes = _targets(answers[horizon:])
        metric: Any = "accuracy" if classes else "nmse"
        task = replace(
            series_task(values[: len(targets)], targets, metric, classes, washout), horizon=horizon
        )
    elif key:
        task = _sequences(layout, values, answers, key.values[whole])
    else:
        rows = list(map(str, np.flatnonzero(whole) + 1))
        task = _task(layout, list(values[:, np.newaxis]), answers, rows)
    return Data(
        task, name, inputs, goal.name if goal else "", key.name if key else "", horizon, notes
    )


def _sequences(layout: Layout, values: Floats, answers: NDArray[Any], keys: NDArray[Any]) -> Task:
    names, which = np.unique(keys, return_inverse=True)
    rows = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    if mixed := [n for n, each in zip(names, rows, strict=True) if len(set(answers[each])) > 1]:
        raise InputError(fields={"target": f"it changes within the group {_text(mixed[0])}"})
    samples = [values[each] for each in rows]
    return _task(layout, samples, [answers[each[0]] for each in rows], list(map(_text, names)))


def _task(layout: Layout, samples: list[Floats], answers: Any, names: list[str]) -> Task:
    targets, classes = _targets(np.asarray(answers))
    return Task(layout, samples, targets, "accuracy" if classes else "nmse", classes, names)


def _are_classes(answers: NDArray[Any]) -> bool:
    if answers.dtype.kind == "U":
        return True
    return len(np.unique(answers)) <= _MOST_NUMBERED_CLASSES and not (answers % 1).any()


def _targets(answers: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
    """Text is a class, whatever its case."""
    if answers.dtype.kind != "U":
        return answers[:, np.newaxis].astype(float), []
    _, first, numbers = np.unique(np.char.lower(answers), return_index=True, return_inverse=True)
    return numbers, answers[first].tolist()


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str) else f"{value:.15g}"


def _is_filled(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(values) if values.dtype.kind == "f" else values != "")


def _column(table: Table, name: Any, parameter: str) -> Column:
    if column := table.find(name):
        return column
    listed = ", ".join(column.name for column in table.columns[:30])
    raise InputError(fields={parameter: f"{name!r} is not a column. The file has: {listed}"})


def _likely_inputs(
    table: Table, taken: list[Column | None], name: str, notes: list[str]
) -> list[Column]:
    """Choose the columns of numbers but times and counts, which could give the target away."""
    free = [column for column in table.columns if column not in taken]
    useful = [column for column in free if column.filled and not column.is_counter]
    for column in free if name == "series" else ():
        if column.filled and column.is_counter and (np.diff(column.values) < 0).all():
            raise InputError(f"{column.name} falls from row to row: put the oldest row first")
    if others := [column.name for column in free if column not in useful]:
        notes.append(f"Not inputs, since they are text, times or counts: {', '.join(others[:20])}.")
    return useful


def _scaled(values: Floats, inputs: Sequence[Input], notes: list[str]) -> Floats:
    low, high = np.array([(each.low, each.high) for each in inputs]).T
    scaled = (values - low) / np.where(high > low, high - low, 1)
    lower, upper = np.quantile(scaled, [0.02, 0.98], axis=0)
    if lone := [
        each.name for each, span in zip(inputs, upper - lower, strict=True) if 0 < span < 0.1
    ]:
        notes.append(
            f"A few far values squeeze the range of {', '.join(lone[:20])}. Are they real?"
        )
    if beyond := int(((scaled < 0) | (scaled > 1)).sum()):
        notes.append(f"{beyond} values lie outside the range of training, and play as its ends.")
    return np.asarray(scaled.clip(0, 1))


def _idx(path: Path, labels: Path | None) -> tuple[Iterator[Floats], Sequence[Any]]:
    beside = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    labels = labels or (beside if beside != path and beside.is_file() else None)
    with _naming(path):
        images = media.read_idx(path)
        classes = media.read_idx(labels).astype(str) if labels else np.full(len(images), "?")
        if images.ndim != 3 or not images.size or classes.shape != images.shape[:1]:
            raise InputError("it takes a stack of images, and a label for each")
    low, span = float(images.min()), float(images.max()) - float(images.min()) or 1.0
    return ((image - low) / span for image in images), list(classes)


def _picture(member: media.Member) -> Floats:
    with _naming(member.name):
        return media.read_image(member.read())


def _sound(member: media.Member) -> Floats:
    with _naming(member.name):
        samples, rate = media.read_sound(member.read())
        if not np.isfinite(samples).all():
            raise InputError("some of its samples are not numbers")
        if not 0 < len(samples) <= _LONGEST_SOUND * rate or rate < 1000:
            raise InputError(f"a sound takes 1 kS/s or more, for up to {_LONGEST_SOUND:g} s")
        return mel_bands(samples, rate)


@contextmanager
def _naming(path: object) -> Iterator[None]:
    try:
        yield
    # Each library has errors of its own for a damaged file.
    except Exception as error:
        cause = str(getattr(error, "strerror", None) or error)
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from None


def mel_bands(samples: Floats, rate: float) -> Floats:
    """Return 20 mel bands every 16 ms. 1 is the sound's loudest, and 0 is 60 dB below that."""
    from scipy.signal import spectrogram

    frame = round(_FRAME * rate)
    samples = np.pad(samples - samples.mean(), (0, max(0, frame - len(samples))))
    hertz, _, power = spectrogram(samples, rate, "hann", frame, frame - round(_HOP * rate))
    edges = np.linspace(np.log1p(_LOWEST / 700), np.log1p(_HIGHEST / 700), BANDS + 2)
    distance = np.abs(np.log1p(hertz / 700) - edges[1:-1, np.newaxis]) / (edges[1] - edges[0])
    energy = (1 - distance).clip(0) @ power + 1e-300
    if not power.any():
        return np.zeros(energy.T.shape)
    return np.asarray((1 + 10 * np.log10(energy / energy.max()).T / _RANGE_DB).clip(0))
