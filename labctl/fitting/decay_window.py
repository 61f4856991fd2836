"""Finds the free decay in a record."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.core.arrays import Floats

_BLOCKS = (8000, 2000, 500, 125, 30)
_SMOOTH = 0.04
_DECAY_TIMES_KEPT = 14
# In blocks.
_STEP_SPANS = (4, 16, 64)


class Window(NamedTuple):
    first: int
    last: int
    decay_time: float
    """This is only a rough estimate."""


def block_means(values: NDArray[Any], size: int) -> NDArray[Any]:
    whole = values[: len(values) // size * size]
    return whole if size == 1 else np.asarray(whole.reshape(-1, size).mean(axis=1))


def find_window(time: Floats, envelope: NDArray[Any], start: float | None) -> Window | None:
    """Find the last descent, and follow it back for as long as it keeps rising."""
    skipped = 0 if start is None else int(np.searchsorted(time, start))
    is_signed = envelope.dtype.kind != "c" and envelope.min() < 0
    values = envelope[skipped:] if is_signed else np.abs(envelope[skipped:]) ** 2
    for blocks in _BLOCKS:
        t, level = (
            block_means(v, size := max(1, len(values) // blocks)) for v in (time[skipped:], values)
        )
        level = (
            np.abs(level - np.median(level[-len(level) // 10 - 1 :]))
            if is_signed
            else np.sqrt(level)
        )
        level[1:-1] = np.median([level[:-2], level[1:-1], level[2:]], axis=0)
        rough = np.quantile(np.abs(np.diff(level, 2)), 0.9)
        if rough < _SMOOTH * np.ptp(level):
            break
    top = int(level.argmax())
    floor = np.quantile(level[top:], 0.05)
    height = level - floor
    if not height[top] > max(6 * rough, 0.02 * level[top]):
        return None
    if (after := _after_a_step(height, rough)) and (
        later := find_window(time, envelope, float(t[after]))
    ):
        return later
    upper, lower = (int(np.flatnonzero(height >= share * height[top])[-1]) for share in (0.6, 0.25))
    if lower >= len(level) - 1:
        return None
    lower = max(lower, upper + 1)
    # The floor may be nothing but the end of a short record.
    ratios = level[upper] / level[lower], 0.6 / 0.25
    decay_time = (t[lower] - t[upper]) / math.log(
        ratios[0] if t[-1] - t[lower] < 3 * (t[lower] - t[upper]) else ratios[1]
    )
    if not 0 < decay_time < math.inf:
        return None
    first = (
        0
        if start is not None
        else _onset(level, upper, max(1, (lower - upper) // 5), (t[1] - t[0]) / decay_time)
    )
    last = int(
        np.searchsorted(time, t[first] + _DECAY_TIMES_KEPT * decay_time * (1 + 2 * (start is None)))
    )
    first = skipped + first * size
    return Window(first, last, float(decay_time)) if last - first >= 8 else None


def _after_a_step(height: Floats, rough: float) -> int | None:
    """Find where a slow decay goes on after a sudden drop, as when a drive's feedthrough ends."""
    for span in _STEP_SPANS:
        if len(height) > 10 * span:
            drops = height[: -4 * span] - height[span : -3 * span]
            step = int(drops.argmax())
            rest = height[step + 2 * span :]
            is_sudden = drops[step] > max(0.25 * height.max(), 20 * abs(rest[0] - rest[span]))
            is_slow = min(rest[0], rest[span]) > max(6 * rough, 0.7 * rest.max())
            if is_sudden and is_slow:
                return step + 2 * span
    return None


def _onset(level: Floats, known: int, stride: int, fall: float) -> int:
    """`fall` is the expected drop in log amplitude from one block to the next."""
    first = known
    while first >= stride and math.log(level[first - stride] / level[first]) > 0.5 * fall * stride:
        first -= stride
    # The last stride may hold some of the drive.
    return (
        0
        if first < stride and level[0] > level[first] * math.exp(0.5 * fall * first) - 1e-300
        else min(first + stride, known)
    )
