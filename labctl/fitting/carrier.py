"""Turns a record of a decaying oscillation into its complex envelope."""

import numpy as np

from labctl.core.arrays import Complexes, Floats

_FEWEST_CYCLES = 3
_MOST_POINTS = 1 << 17
# The band kept, to either side, as a share of the carrier's frequency.
_BAND = 0.8


def find_envelope(signal: Floats, step: float) -> tuple[float, Floats, Complexes] | None:
    """The carrier's frequency, times from the first sample, and the envelope.

    None if it has none.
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
    """In cycles a sample, from the stretch where the signal is strong, so that hum cannot win."""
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
