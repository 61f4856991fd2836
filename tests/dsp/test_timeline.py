from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labctl import Carrier, Levels, tone
from labctl.dsp.timeline import Timeline

RATE = 2e6


def render(segments, first, count, outputs=1):
    samples = np.zeros((outputs, count))
    for segment in segments:
        segment.render(first, samples)
    return samples


def test_the_stepped_output_has_the_asked_fundamental():
    samples = render([Timeline(RATE).append(tone(190e3, 2.0, 1e-3))], 0, 2000)[0]
    held = np.repeat(samples, 50)
    time = (np.arange(len(held)) + 0.5) / (50 * RATE)
    assert 2j * np.mean(held * np.exp(-2j * np.pi * 190e3 * time)) == pytest.approx(2.0, abs=1e-4)


@given(st.lists(st.integers(1, 2999), max_size=8))
def test_blocks_join_exactly(cuts):
    timeline = Timeline(RATE)
    drives = Carrier(189_500, [1, 0.2, 3], 157.3e-6), Levels([1, -1], 1e-4), tone(90e3, 2, 5e-4)
    segments = [timeline.append(drive) for drive in drives]
    edges = sorted({0, *cuts, 3000})
    blocks = [render(segments, a, b - a) for a, b in pairwise(edges)]
    np.testing.assert_array_equal(np.hstack(blocks), render(segments, 0, 3000))


def test_phase_is_continuous_across_a_change_of_frequency():
    timeline = Timeline(RATE)
    segments = [timeline.append(tone(f, 1, 333e-6)) for f in (189e3, 195e3)]
    cycles = np.repeat([189e3, 195e3], 666) / RATE
    expected = np.sin(2 * np.pi * (np.cumsum(cycles) - cycles / 2)) / np.sinc(cycles)
    np.testing.assert_allclose(render(segments, 0, 1332)[0], expected, atol=1e-6)


def test_symbols_of_a_fractional_length_do_not_drift():
    timeline = Timeline(RATE)
    for _ in range(5000):
        last = timeline.append(Carrier(190e3, np.ones(7), 315.637 / RATE))
    exact = 315.637 * np.arange(4999 * 7, 5000 * 7 + 1)
    assert np.abs(last.edges - exact).max() <= 0.5 + 1e-6


@pytest.mark.parametrize("late", [2**31 - 50, 2**32 - 50, 2**36])
def test_phase_is_exact_however_late(late):
    segment = Timeline(RATE).append(tone(189_500, 1, 2 * late / RATE))
    cycles = Fraction(189_500, 2_000_000)
    turns = np.array([float(cycles * (n + Fraction(1, 2)) % 1) for n in range(late, late + 100)])
    expected = np.sin(2 * np.pi * turns) / np.sinc(float(cycles))
    np.testing.assert_allclose(render([segment], late, 100)[0], expected, atol=1e-5)
