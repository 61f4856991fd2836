"""The frequency and the phase of a decaying complex envelope."""

import math

import numpy as np

from labctl.core.arrays import Complexes, Floats

from .decay_window import block_means
from .least_squares import linear_fit

_LONGEST_PADDED = 1 << 18


def strongest_frequency(time: Floats, envelope: Complexes) -> float:
    from scipy import fft

    length = fft.next_fast_len(max(len(time), min(8 * len(time), _LONGEST_PADDED)))
    scaled = envelope.astype(np.complex64)
    scaled /= np.abs(scaled).max()
    top = int(np.abs(fft.fft(scaled, length, overwrite_x=True)).argmax())
    cycles = (top / length + 0.5) % 1 - 0.5
    return float(cycles * (len(time) - 1) / (time[-1] - time[0]))


def mixed_down(
    time: Floats, envelope: Complexes, frequency: float, size: int
) -> tuple[Floats, Complexes]:
    """Return block means, against a reference that lies higher by `frequency`."""
    cycles = frequency * time
    # Without its whole cycles, single precision is enough, and several times as fast.
    angle = (math.tau * (cycles - np.rint(cycles))).astype(np.float32)
    turn = np.cos(angle) - 1j * np.sin(angle)
    return block_means(time, size), block_means(envelope * turn, size)


def smooth_phase(time: Floats, envelope: Complexes, decay_time: float) -> Floats:
    """Follow the phase while the signal is clear, and continue it at its last frequency."""
    step = (time[-1] - time[0]) / (len(time) - 1)
    head = envelope[: int(3 * decay_time / step) + 8]
    turning = math.tau * strongest_frequency(time[: len(head)], head) * (time - time[0])
    level = envelope * np.exp(-1j * turning)
    noise = float(np.median(np.abs(np.diff(level[-len(level) // 3 - 3 :], 2)))) / 2
    top = math.sqrt(np.mean(np.abs(head[: len(head) // 6 + 1]) ** 2))
    longest = min(decay_time / step / 6, len(time) / 20)
    size = max(1, int(min((40 * noise / top) ** 2, longest)), len(time) // 20_000)
    t, slow = block_means(time, size), block_means(level, size)
    faint = np.flatnonzero(
        np.convolve(np.abs(slow), np.ones(3) / 3, "same")[1:-1] < 4 * noise / math.sqrt(size)
    )
    clear = max(4, faint[0] if len(faint) else len(t))
    t, weight, phase = t[:clear], np.abs(slow[:clear]), np.unwrap(np.angle(slow[:clear]))

    # Powers of the amplitude bend the phase, and die out as a polynomial in time would not.
    def terms(at: Floats) -> Floats:
        ages = (at - t[0]) / decay_time
        return np.array(
            [np.ones(len(at)), ages, *(np.exp(-k * ages) for k in (1, 2, 4)[: clear // 6])]
        )

    values, _ = linear_fit(list(terms(t)), phase, 1 / weight)
    left = phase - values @ terms(t)
    # What the terms miss is taken from the data itself, where that is far above noise.
    left *= weight > 30 * noise / math.sqrt(size)
    return np.asarray(turning + values @ terms(time) + np.interp(time, t, left, right=0))


def backbone(
    t: Floats, amplitude: Floats, phase: Floats, noise: float
) -> tuple[float, float, float, float]:
    """Return the offset at rest and its shift with the squared amplitude, each with its error."""
    clear = slice(0, max(5, int(np.argmin(np.append(amplitude > 4 * noise, False)))))
    t, amplitude, turns = t[clear], amplitude[clear], phase[clear] / math.tau
    powers = [
        np.append(0, np.cumsum(np.diff(t) * (a[1:] + a[:-1]) / 2))
        for a in (amplitude**2, amplitude**4)
    ]
    terms, errors = [np.ones(len(t)), t - t[0], *powers], noise / (math.tau * amplitude)
    (simple, narrow), (rich, wide) = (linear_fit(terms[:n], turns, errors) for n in (3, 4))
    values, covariance = (rich, wide) if rich[3] ** 2 > 9 * wide[3, 3] else (simple, narrow)
    spread = np.hypot(np.sqrt(np.diag(covariance))[1:3], (rich[1:3] - simple[1:3]) / 2)
    return float(values[1]), float(spread[0]), float(values[2]), float(spread[1])
