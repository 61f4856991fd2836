"""A sound as a sequence of band energies."""

import numpy as np

from labctl.core.arrays import Floats

BANDS = 20
_FRAME, _HOP = 0.032, 0.016
_LOWEST, _HIGHEST, _RANGE_DB = 100.0, 4000.0, 60.0


def bands(samples: Floats, rate: float) -> Floats:
    """A row every 16 ms, of 20 mel bands. 1 is the sound's loudest, and 0 is 60 dB below that."""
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
