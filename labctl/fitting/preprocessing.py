"""Prepares measured arrays for a fit: input checks, clipping, uneven times and demodulation."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labctl.core.arrays import Complexes, Flags, Floats
from labctl.core.errors import InputError

from .decay_window import block_means

_FEWEST = 3
# Drives closer than this share are one drive, read with noise.
_SAME_DRIVE = 0.01
_FOLLOWING = 32
_MOST_COMPARED = 200_000
# In steps.
_WORST_DRIFT, _LONGEST_BRIDGED = 0.3, 4.0
# In units of the stamps' last digit.
_LEFT_BY_ROUNDING = 0.05
_BLOCKS = 32
_FEWEST_CYCLES = 3
_MOST_POINTS = 1 << 17
# The band kept, to either side, as a share of the carrier's frequency.
_BAND = 0.8


def checked_columns(warnings: list[str], **given: ArrayLike) -> list[NDArray[Any]]:
    """Return a user's arrays as columns of one length, of which only `response` may be complex.

    Points that lack a value are left out, and `warnings` gets a sentence that says so.
    """
    columns = {name: _column(name, values) for name, values in given.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", but ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"the arrays must have the same length: {lengths} values")
    finite = {name: np.isfinite(column) for name, column in columns.items()}
    if not (lacking := " and ".join(name for name in finite if not finite[name].all())):
        return list(columns.values())
    whole = np.logical_and.reduce(list(finite.values()))
    problem = f"NaN or infinity stands in {lacking} at {(~whole).sum():,} of {len(whole):,} points"
    if whole.sum() < 2:
        raise InputError(f"{problem}, which leaves nothing to fit")
    warnings.append(f"{problem}, first at index {whole.argmin()}. Those points were left out.")
    return [column[whole] for column in columns.values()]


def _column(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            # pandas and lists mark a missing value with None.
            array = np.array(np.where(np.equal(array, np.array(None)), np.nan, array).tolist())
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a flat sequence of numbers") from None
    if array.dtype.kind not in "iufc":
        raise InputError(f"{name} must hold plain numbers in SI units, not {array.dtype.name}")
    if array.dtype.kind == "c" and name != "response":
        raise InputError(f"{name} must be real. Are the arguments swapped?")
    if array.size < 2 or array.size not in array.shape:
        raise InputError(
            f"{name} must be one column of several values, but its shape is {array.shape}"
            + ". Give x and y as x + 1j * y" * (name == "response" and array.ndim == 2)
        )
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(values.mask, np.nan, array)
    return np.asarray(array, complex if array.dtype.kind == "c" else float).ravel()


def clipped_points(values: NDArray[Any]) -> Flags:
    """Mark the points on a plateau at an end of the range, where an instrument was overloaded."""
    clipped = np.zeros(len(values), bool)
    parts = (values.real, values.imag, np.abs(values)) if values.dtype.kind == "c" else (values,)
    for part in parts:
        sample, low, high = part[:: len(part) // _MOST_COMPARED + 1], part.min(), part.max()
        tolerance = 2e-6 * (high - low)
        for end in (high, low) if low < 0 else (high,):
            depth = np.abs(end - sample)
            if (on_top := int(np.count_nonzero(depth <= tolerance))) < _FEWEST:
                continue
            inside = np.sort(depth[depth > tolerance])
            # Against the next levels, so that a coarse converter's steps are no plateau.
            near = np.count_nonzero(inside <= inside[0] + tolerance) if len(inside) else on_top
            if on_top >= 3 * near and 2 * on_top < len(depth) and _is_abrupt(inside, on_top):
                clipped |= np.abs(end - part) <= tolerance
    return clipped


def end_of_overload(values: NDArray[Any], clipped: Flags) -> int:
    """Return the first row after an overload, or 0. A lone spike is no overload."""
    rest = np.median(values[:: len(values) // _MOST_COMPARED + 1].real)
    for end in np.flatnonzero(clipped[:-1] & ~clipped[1:])[::-1].tolist():
        after = slice(end + 1, end + 1 + _FOLLOWING)
        if np.abs(values[after][~clipped[after]] - rest).max() > 0.5 * abs(values[end] - rest):
            return int(end) + 1
    return 0


def _is_abrupt(inside: NDArray[Any], on_top: int) -> bool:
    """Tell whether as many points further in spread far wider than the data's resolution."""
    steps = np.diff(np.unique(inside))
    return bool(len(steps) and inside[min(on_top, len(inside) - 1)] > 3 * steps.min())


def even_step(time: Floats) -> float | None:
    """Return the step of samples that were even, however their times were rounded, or None."""
    size = max(1, len(time) // _BLOCKS)
    # Rounding averages out within a stretch. A missing row does not.
    means = block_means(time, size) - time[0]
    if len(means) < 2:
        return None
    rows = size * np.arange(len(means))
    step, start = np.polyfit(rows, means, 1)
    drift = np.abs(means - start - step * rows).max()
    allowed = max(_WORST_DRIFT * step, _LEFT_BY_ROUNDING * np.diff(time[: 2 * size]).max())
    return float(step) if step > 0 and drift < allowed else None


def strongest_stretch(time: Floats, values: NDArray[Any]) -> slice:
    """Return the strongest stretch between the gaps that are too long to bridge."""
    steps = np.diff(time)
    usual = np.quantile(steps[steps > 0], 0.9)
    edges = [0, *(np.flatnonzero(steps > _LONGEST_BRIDGED * usual) + 1).tolist(), len(time)]
    segments = (slice(*ends) for ends in pairwise(edges))
    return max(segments, key=lambda rows: values[rows].var() * len(values[rows]))


def resampled(time: Floats, values: Floats) -> tuple[float, Floats]:
    """Return a step, and the values at that step from the first time on."""
    if step := even_step(time):
        return step, values
    step = max(float(np.median(np.diff(time))), (time[-1] - time[0]) / (4 * len(time)))
    return step, np.interp(np.arange(time[0], time[-1], step), time, values)


def find_envelope(signal: Floats, step: float) -> tuple[float, Floats, Complexes] | None:
    """Demodulate an oscillation, or return None if the signal has no carrier.

    The results are the carrier's frequency, times from the first sample, and the complex envelope.
    """
    from scipy import fft

    if (cycles := _carrier(signal)) is None:
        return None
    length = fft.next_fast_len(len(signal), real=True)
    spectrum = fft.rfft((signal - signal.mean()).astype(np.float32), length)
    centre = round(cycles * length)
    reach = min(int(_BAND * centre), len(spectrum) - 1 - centre, _MOST_POINTS // 2)
    if reach < 8:
        return None
    # Flat over the middle half, and falling smoothly, so that the record's ends ring only briefly.
    taper = np.sin(np.pi * np.minimum(1 - np.abs(np.arange(-reach, reach)) / reach, 0.5)) ** 2
    band = spectrum[centre - reach : centre + reach] * taper
    envelope = fft.ifft(fft.ifftshift(band)) * (4 * reach / length)
    time = np.arange(2 * reach) * (length / (2 * reach))
    settled = slice(6, int(np.searchsorted(time, len(signal))) - 6)
    return centre / (length * step), time[settled] * step, envelope[settled]


def _carrier(signal: Floats) -> float | None:
    """Return the carrier in cycles a sample. Only the strong stretch counts, so hum cannot win."""
    from scipy import fft

    size = max(32, len(signal) // 256)
    blocks = signal[: len(signal) // size * size].reshape(-1, size)
    if not len(blocks):
        return None
    power = blocks.var(axis=1)
    strong = np.flatnonzero(power > power.min() + 0.02 * np.ptp(power))
    first, last = (strong[0], strong[-1] + 1) if len(strong) else (0, len(blocks))
    stretch = signal[first * size : (last + 1) * size][-(1 << 21) :]
    ramp = np.linspace(-1, 1, len(stretch))
    level = stretch - stretch.mean()
    level -= ramp * (ramp @ level) / (ramp @ ramp)
    # Single precision halves the time, and its range is enough once the level is near 1.
    single = (level / (np.ptp(level) or 1.0)).astype(np.float32)
    length = fft.next_fast_len(2 * len(level), real=True)
    spectrum = np.abs(fft.rfft(single, length)).astype(float) ** 2
    top = int(spectrum.argmax())
    around = spectrum[top - top // 4 : top + top // 4 + 1]
    is_line = top >= 2 * _FEWEST_CYCLES and spectrum[top] > 30 * np.median(spectrum)
    # The spectrum of an envelope falls from zero frequency, and has no gap below its top.
    stands_alone = is_line and np.median(spectrum[top // 4 : top // 2 + 1]) < 0.1 * spectrum[top]
    return (
        float(
            np.arange(top - top // 4, top - top // 4 + len(around))
            @ around**2
            / (around @ around)
            / length
        )
        if stands_alone
        else None
    )


def drive_levels(drive: Floats) -> Floats:
    """Replace drives that differ only by noise with their mean."""
    order = np.sort(drive)
    edges = order[1:][np.diff(order) > _SAME_DRIVE * order[1:]]
    level = np.searchsorted(edges, drive, side="right")
    means = np.bincount(level, drive) / np.bincount(level)
    return np.asarray(
        np.where(np.abs(drive / means[level] - 1) < 3 * _SAME_DRIVE, means[level], drive)
    )
