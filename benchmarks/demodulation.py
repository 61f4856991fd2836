"""Demodulation of int16 at 189.5 kHz to a hundredth of the rate, against SciPy."""

import numpy as np
from scipy import signal

from labctl.bench.acquirers.daq_timing import BLOCK_TIME
from labctl.dsp.demodulation import IqFilter
from labctl.dsp.filter_design import decimation_for, window_for
from labctl.dsp.oscillator import Oscillator

from .measuring import median_times, report

RATE, CARRIER, DECIMATION = 2e6, 189.5e3, 100
TOTAL = 4_000_000


def recipes(block):
    """All have labctl's bandwidth, and get their oscillator and taps ready-made."""
    demodulator = IqFilter(
        Oscillator().retuned(CARRIER / RATE, 0), window_for(decimation_for(CARRIER / RATE)), 1.0
    )
    reach = demodulator.reach
    window = signal.get_window(("kaiser", 11), 2 * reach).astype(np.float32)
    turns = np.exp(-2j * np.pi * CARRIER / RATE * np.arange(block)).astype(np.complex64)
    band_pass = window * turns[: len(window)]
    halves = band_pass.real.copy(), band_pass.imag.copy()
    sections = signal.butter(4, 4.8e3, fs=RATE, output="sos").astype(np.float32)

    def band_pass_upfirdn(counts):
        volts = counts.astype(np.float32)
        x, y = (signal.upfirdn(taps, volts, down=DECIMATION) for taps in halves)
        return (x + 1j * y) * turns[: len(x)]

    return {
        "labctl": lambda c: demodulator.at(np.arange(reach, block - reach, DECIMATION), c, 0),
        "band-pass upfirdn": band_pass_upfirdn,
        "mix, upfirdn": lambda c: signal.upfirdn(window, c * turns, down=DECIMATION),
        "mix, sosfilt": lambda c: signal.sosfilt(sections, c * turns)[::DECIMATION],
        "hilbert": lambda c: signal.hilbert(c.astype(np.float32))[::DECIMATION],
    }


def main(options):
    counts = np.random.default_rng(0).integers(-20_000, 20_000, TOTAL, dtype=np.int16)
    for block in (round(BLOCK_TIME * RATE), 200_000, 2_000_000):
        blocks = counts.reshape(-1, block)
        jobs = {
            name: lambda recipe=recipe, blocks=blocks: [recipe(one) for one in blocks]
            for name, recipe in recipes(block).items()
        }
        rates = {name: TOTAL / t / 1e6 for name, t in median_times(jobs, 15).items()}
        ours = rates.pop("labctl")
        best = max(rates, key=rates.get)
        ratio = ours / rates[best]
        what = f"blocks of {block:,}, against {best}"
        report(what, f"{ours:,.0f} and {rates[best]:.0f} MS/s: {ratio:.0f}x", "25x", ratio >= 25)
        report("", ", ".join(f"{name} {rate:.0f}" for name, rate in rates.items() if name != best))

    demodulator = IqFilter(
        Oscillator().retuned(CARRIER / RATE, 0), window_for(decimation_for(CARRIER / RATE)), 1.0
    )
    samples = np.arange(1000, 39_000)
    tone = np.rint(30_000 * np.sin(2 * np.pi * CARRIER / RATE * np.arange(40_000))).astype(np.int16)
    leaks = {
        "the carrier's image": demodulator.at(samples, tone, 0) - 30_000,
        "DC": demodulator.at(samples, np.full(40_000, 30_000, np.int16), 0),
    }
    for name, leak in leaks.items():
        down = -20 * np.log10(np.abs(leak).max() / 30_000)
        report(f"rejection of {name}", f"{down:.0f} dB", "70 dB", down >= 70)
