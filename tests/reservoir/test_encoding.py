import numpy as np
from scipy import ndimage

from labctl.reservoir import FOUR_SCANS, ONE_SCAN
from labctl.reservoir.encoding import deskew

IMAGE = np.random.default_rng(0).uniform(size=(28, 28))


def test_the_paper_plays_440_cropped_pixels_by_rows():
    np.testing.assert_array_equal(
        ONE_SCAN.symbols(ONE_SCAN.prepare(IMAGE)), IMAGE[3:25, 4:24].ravel()
    )


def test_four_scans_come_back_to_their_pixels():
    pixels = FOUR_SCANS.prepare(IMAGE)
    scans = FOUR_SCANS.symbols(pixels).reshape(4, 440)
    np.testing.assert_array_equal(scans[1], pixels.T.ravel())
    np.testing.assert_array_equal(scans[2:], scans[:2, ::-1])
    np.testing.assert_array_equal(FOUR_SCANS.maps(scans.ravel()), [pixels] * 4)


def test_pooling_is_a_gaussian_and_every_second_pixel():
    pixels = FOUR_SCANS.prepare(IMAGE)
    expected = ndimage.gaussian_filter(pixels, 1.0)[::2, ::2].ravel()
    np.testing.assert_allclose(FOUR_SCANS.pool(pixels), expected)


def test_deskewing_stands_a_slanted_stroke_up_in_the_middle():
    stroke = np.zeros((28, 28))
    stroke[np.arange(6, 20), np.arange(4, 18)] = 1
    assert np.flatnonzero(deskew(stroke).sum(axis=0) > 2).tolist() == [13, 14]
    assert not deskew(np.zeros((28, 28))).any()
