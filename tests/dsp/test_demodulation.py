import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from labctl.dsp.demodulation import IqFilter
from labctl.dsp.filter_design import decimation_for, window_for
from labctl.dsp.oscillator import Oscillator


def demodulator(cycles):
    return IqFilter(Oscillator().retuned(cycles, 0), window_for(decimation_for(cycles)), 1.0)


def test_agrees_with_mixing_and_filtering_in_scipy():
    counts = np.random.default_rng(0).integers(-30_000, 30_000, 5000, dtype=np.int16)
    window = signal.get_window(("kaiser", 11), 384)
    mixed = 2j * counts * np.exp(-2j * np.pi * 0.09475 * np.arange(5000))
    expected = signal.correlate(mixed, window / window.sum(), "valid")[::100]
    found = demodulator(0.09475).at(np.arange(192, 4809, 100), counts, 0)
    np.testing.assert_allclose(found, expected, atol=0.02)


@given(st.floats(1 / 2000, 1 / 4), st.floats(-3, 3))
def test_image_and_dc_are_70_db_down_at_any_carrier(cycles, phase):
    samples = np.arange(5000, 7000, 7)
    tone = np.rint(30_000 * np.sin(2 * np.pi * cycles * np.arange(12_000) + phase))
    found = demodulator(cycles).at(samples, tone.astype(np.int16), 0)
    steady = demodulator(cycles).at(samples, np.full(12_000, 30_000, np.int16), 0)
    assert np.abs(found - 30_000 * np.exp(1j * phase)).max() < 30_000 * 10**-3.5
    assert np.abs(steady).max() < 30_000 * 10**-3.5


@pytest.mark.parametrize("sample", [191, 809])
def test_never_reads_outside_the_counts(sample):
    with pytest.raises(IndexError):
        demodulator(0.1).at(np.array([sample]), np.zeros(1000, np.int16), 0)
