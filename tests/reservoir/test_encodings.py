import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from labctl.reservoir import Layout, Settings, encoding_for
from labctl.reservoir.datasets import mel_bands
from labctl.reservoir.encodings import deskew

IMAGE = np.random.default_rng(0).uniform(size=(28, 28))


def encoding(kind="images", shape=(28, 28), washout=0, **values):
    settings = Settings(frequency=189e3, vac=1, vdc=30, symbol_time=60e-6, **values)
    return encoding_for(settings, Layout(kind, shape, washout), 2e6)


def test_the_paper_plays_440_cropped_pixels_by_rows():
    np.testing.assert_array_equal(encoding(crop=True).symbols(IMAGE), IMAGE[3:25, 4:24].ravel())


@given(st.integers(1, 9), st.integers(1, 9))
def test_eight_scans_come_back_to_their_pixels(rows, columns):
    image, scanner = IMAGE[:rows, :columns], encoding(shape=(rows, columns), scans=8)
    scans = scanner.symbols(image).reshape(8, -1)
    diagonals = [np.diagonal(image, k) for k in range(1 - rows, columns)]
    np.testing.assert_array_equal(scans[1:3], [image.T.ravel(), np.concatenate(diagonals)])
    np.testing.assert_array_equal(scans[4:], scans[:4, ::-1])
    np.testing.assert_array_equal(scanner.maps(scans.ravel()), [image] * 8)


def test_pooling_is_a_gaussian_and_every_second_pixel():
    expected = ndimage.gaussian_filter(IMAGE, 1.0)[::2, ::2].ravel()
    np.testing.assert_allclose(encoding(pooling=1).control(IMAGE)[0], expected, rtol=1e-5)


def test_deskewing_stands_a_slanted_stroke_up_in_the_middle():
    stroke = np.zeros((28, 28))
    stroke[np.arange(6, 20), np.arange(4, 18)] = 1
    assert np.flatnonzero(deskew(stroke).sum(axis=0) > 2).tolist() == [13, 14]
    assert not deskew(np.zeros((28, 28))).any()


@pytest.mark.parametrize(
    "coder",
    [
        encoding(scans=8, blur=2),
        encoding("series", (0, 28), 5, window=3, taps=5, mask="uniform", floor=0.2),
        encoding("sequences", (0, 28), window=2),
    ],
)
def test_the_drive_is_linear_in_the_input_and_never_negative(coder):
    """So software adds no nonlinearity, and neither could an envelope detector by itself."""
    one, other = np.rint(IMAGE), IMAGE.T
    mixed = coder.symbols(0.3 * one + 0.7 * other)
    np.testing.assert_allclose(mixed, 0.3 * coder.symbols(one) + 0.7 * coder.symbols(other))
    assert 0 <= coder.symbols(one).min() < coder.symbols(one).max() <= 1


def test_a_step_of_a_series_ends_with_rests_as_long_as_the_demodulator_looks_ahead():
    steps = encoding("series", (0, 1), nodes=7).symbols(IMAGE[:, :1]).reshape(28, -1)
    assert (steps[:, 7:] == 0.5).all()
    assert 60e-6 * steps[:, 7:].shape[1] >= 192 / 2e6


@given(st.integers(1, 28), st.integers(1, 6))
def test_a_sequence_of_any_length_is_pooled_in_equal_parts(length, segments):
    expected = np.repeat(IMAGE[:length], segments, axis=0).reshape(segments, length, 28).mean(1)
    found = encoding("sequences", (0, 28), segments=segments).control(IMAGE[:length])
    np.testing.assert_allclose(found[0], expected.ravel())


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_tone_lands_in_its_band_at_any_rate(rate):
    """1 kHz is 1000 mel, which is the ninth of 20 mel_bands between 150 and 2146 mel."""
    found = mel_bands(np.sin(2 * np.pi * 1000 * np.arange(rate) / rate), rate)
    assert (len(found), set(found.argmax(axis=1))) == (61, {8})
