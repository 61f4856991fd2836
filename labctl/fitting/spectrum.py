"""A first estimate of a resonance, from the response to short chirps over a wide range."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import decay_time

from .decay_window import block_means
from .envelope import EnvelopeFit, Record
from .sweep import fit_sweep

# Both drive and response are faded by this many e-folds. That widens every line by a known amount,
# and lets a record end while the device still rings.
_FADING = 3.5
_AROUND = 60
_CLEAR = 7.0


def locate_resonance(records: Sequence[Record], half_bands: Sequence[float]) -> EnvelopeFit | None:
    """The strongest. Its Q is a lower bound where the records are short beside its decay."""
    fading = _FADING / min(record.drive.duration for record in records)
    frequencies, transfers, strengths = [], [], []
    for record, half_band in zip(records, half_bands, strict=True):
        fade = np.exp(-fading * record.step * np.arange(len(record.rows)))
        drive = record.filtered(record.fine[0], True)
        response, drive = (np.fft.fft(fade * rows, 2 * len(fade)) for rows in (record.rows, drive))
        offsets = np.fft.fftfreq(len(drive), record.step)
        inside = np.argsort(offsets)[np.abs(np.sort(offsets)) <= half_band]
        frequencies.append(record.drive.frequency + offsets[inside])
        transfers.append(response[inside] / drive[inside])
        strengths.append(np.abs(drive[inside]))
    for frequency, transfer in _views(*map(np.concatenate, (frequencies, transfers, strengths))):
        if not (fit := fit_sweep(frequency, transfer)).problem:
            widened = 1 / decay_time(fit.f0, fit.q)
            rate = max(widened - fading, 0.3 * fading)
            return EnvelopeFit(fit.f0, math.pi * fit.f0 / rate, fit.peak * widened / rate)
    return None


def _views(
    frequency: Floats, transfer: Complexes, strength: Floats
) -> Iterator[tuple[Floats, Complexes]]:
    """The surroundings of the clearest bump at each of several resolutions, the clearest first."""
    from scipy.ndimage import median_filter

    views, size = [], 1
    while len(frequency) // size >= 24:
        f, h, weight = (block_means(each, size) for each in (frequency, transfer, strength))
        around = [median_filter(part, 2 * _AROUND + 1, mode="nearest") for part in (h.real, h.imag)]
        is_whole = len(f) <= 4 * _AROUND
        bump = np.abs(
            h
            - (
                np.median(h.real) + 1j * np.median(h.imag)
                if is_whole
                else around[0] + 1j * around[1]
            )
        )
        # Noise is larger where the drive is weaker, and fading makes neighbours share it.
        bump, apart = bump * weight, max(1, 8 // size)
        scatter = np.abs(np.diff(h[::apart], 2)) * weight[::apart][1:-1]
        top, noise = int(bump.argmax()), np.median(scatter) / 2.9
        near = slice(None) if is_whole else slice(max(0, top - _AROUND), top + _AROUND)
        views.append((bump[top] / (noise + 1e-300), f[near], h[near]))
        if is_whole:
            break
        size *= 4
    for clarity, f, h in sorted(views, key=lambda view: -view[0]):
        if clarity > _CLEAR:
            yield f, h
