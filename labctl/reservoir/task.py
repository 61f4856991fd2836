"""Data for a reservoir to learn from, and the standard benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from labctl.core.arrays import Flags, Floats, Integers
from labctl.core.errors import InputError

Kind = Literal["images", "sequences", "series"]
Metric = Literal["accuracy", "nmse", "capacity"]
ALWAYS_TRAINED, WASHOUT = -1, 50
_STEPS_PER_PIECE = 250
_DELAYS = 40


@dataclass(frozen=True)
class Layout:
    """What an encoding must know of the data.

    A sample is an image, or else has a row for each step and a column for each input. A piece of a
    series starts with the `washout` steps before it, and so stands by itself.
    """

    kind: Kind
    shape: tuple[int, int]
    """This is an image's shape. For other samples, only the number of columns counts."""
    washout: int = 0
    history: int = 0
    """The control may see so many steps of a series, if that is more than the window."""


@dataclass(frozen=True)
class Task:
    """Values lie between 0 and 1. Each step of a series has a target, and each other sample one."""

    layout: Layout
    samples: Sequence[Floats]
    targets: NDArray[Any]
    """A target is the number of a class, or else a row of values."""
    metric: Metric
    classes: Sequence[str] = ()
    names: Sequence[str] = field(default=(), repr=False)
    """These name the samples, where they have names."""
    horizon: int = 0
    """The targets of a series lie so many steps ahead."""

    def wanted(self, rows: Integers | slice = slice(None)) -> Floats:
        """Return the outputs that the readout should give."""
        found = self.targets[rows]
        return np.eye(len(self.classes))[found] if self.classes else found

    @property
    def tuning_rows(self) -> int:
        """So many at the start are for choosing settings, and are then never tested on."""
        return len(self.targets) // (2 if self.layout.kind == "series" else 3)

    def first(self, rows: int) -> Self:
        samples = self.samples[:rows]
        if self.layout.kind == "series":
            whole, rest = divmod(rows := min(rows, len(self.targets)), _STEPS_PER_PIECE)
            last = [samples[whole][: self.layout.washout + rest]] if rest else []
            samples = [*samples[:whole], *last]
        return replace(self, samples=samples, targets=self.targets[:rows], names=self.names[:rows])

    def shuffled(self) -> Self:
        """Shuffle all but a series in a fixed way, so that drift cannot tell the class."""
        if self.layout.kind == "series":
            return self
        order = np.random.default_rng(0).permutation(len(self.samples))
        samples, names = [self.samples[n] for n in order], [self.names[n] for n in order]
        return replace(self, samples=samples, targets=self.targets[order], names=names)

    def folds(self, count: int, untested: Flags | bool = False) -> Integers:
        """Return each row's fold. The `untested` rows and the first half of a series have none."""
        rows, is_series = np.arange(len(self.targets)), self.layout.kind == "series"
        tested = rows[~(untested | (rows < len(rows) / 2 * is_series))]
        if len(tested) < count:
            raise InputError(fields={"folds": f"there are only {len(tested)} rows to test on"})
        fold, places = np.full(len(rows), ALWAYS_TRAINED), np.arange(len(tested))
        if is_series:
            if tested[0] < self.horizon + 2:
                raise InputError(fields={"horizon": "it leaves nothing to train on"})
            fold[tested] = places * count // len(tested)
        else:
            labels = self.targets[tested] if self.classes else 0 * tested
            fold[tested[np.argsort(labels, kind="stable")]] = places % count
        return fold

    def trained_for(self, fold: Integers, number: int) -> Flags:
        """Mark a fold's training rows. In a series, their targets were known when it began."""
        if self.layout.kind != "series":
            return np.asarray(fold != number)
        return np.arange(len(fold)) < np.argmax(fold == number) - self.horizon


def pieces(inputs: Floats, washout: int) -> list[Floats]:
    """Cut a series into samples. Its first `washout` steps only lead in."""
    starts = range(washout, len(inputs), _STEPS_PER_PIECE)
    return [inputs[start - washout : start + _STEPS_PER_PIECE] for start in starts]


def series_task(
    inputs: Floats,
    targets: NDArray[Any],
    metric: Metric,
    classes: Sequence[str] = (),
    washout: int = WASHOUT,
) -> Task:
    # A control that remembered would make a test of memory pointless.
    history = 0 if metric == "capacity" else min(_DELAYS, washout + 1)
    layout = Layout("series", (0, inputs.shape[1]), washout, history)
    return Task(layout, pieces(inputs, washout), targets[washout:], metric, classes)


def narma10(steps: int, rng: np.random.Generator, washout: int = WASHOUT) -> Task:
    """y(t+1) = 0.3 y(t) + 0.05 y(t) (y(t) + ... + y(t-9)) + 1.5 u(t-9) u(t) + 0.1, u in [0, 0.5].

    Some draws run away. A stretch that would is drawn again.
    """
    u, y = rng.uniform(0, 0.5, steps + washout), np.zeros(steps + washout + 1)
    t = 9
    while t < len(u):
        y[t + 1] = y[t] * (0.3 + 0.05 * y[t - 9 : t + 1].sum()) + 1.5 * u[t - 9] * u[t] + 0.1
        if y[t + 1] > 1.5:
            start = max(9, t - 100)
            u[start : t + 1], t = rng.uniform(0, 0.5, t + 1 - start), start - 1
        t += 1
    return series_task(2 * u[:, None], y[1:, None], "nmse", washout=washout)


def parity(steps: int, rng: np.random.Generator, order: int, washout: int = WASHOUT) -> Task:
    bits = rng.integers(0, 2, steps + washout)
    odd = delayed(bits[:, None], order).sum(axis=1).astype(int) % 2
    return series_task(bits[:, None].astype(float), odd, "accuracy", ("even", "odd"), washout)


def memory(steps: int, rng: np.random.Generator, washout: int = WASHOUT) -> Task:
    u = rng.uniform(0, 1, (steps + washout, 1))
    return series_task(u, delayed(u, _DELAYS + 1)[:, 1:], "capacity", washout=washout)


def delayed(values: NDArray[Any], count: int) -> Floats:
    """Put each row beside the `count` - 1 rows before it, the newest first."""
    padded = np.pad(values, ((count - 1, 0), (0, 0)), mode="edge")
    windows = sliding_window_view(padded, count, axis=0)[..., ::-1]
    return windows.transpose(0, 2, 1).reshape(len(values), -1)
