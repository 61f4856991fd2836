"""How a 28 by 28 image becomes a sequence of symbols, and how nodes become features."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from labctl.core.arrays import Complexes, Floats, Integers

_ROWS, _COLUMNS = slice(3, 25), slice(4, 24)
_SHAPE = (22, 20)


@dataclass(frozen=True)
class Encoding:
    scans: int
    """The first so many of: by rows, by columns, and each of those reversed."""
    deskewed: bool
    pooled: bool
    quadratures: bool
    """Whether I and Q are features too, beside the amplitude."""

    def prepare(self, image: Floats) -> Floats:
        """The cropped image, with values from 0 to 1."""
        return (deskew(image) if self.deskewed else image)[_ROWS, _COLUMNS]

    def symbols(self, prepared: Floats) -> Floats:
        return prepared.ravel()[_scan_order(self.scans)].ravel()

    def maps(self, nodes: Complexes) -> Complexes:
        """Each node back at its pixel: one image for each scan."""
        order = _scan_order(self.scans)
        maps = np.empty(order.shape, nodes.dtype)
        np.put_along_axis(maps, order, nodes.reshape(order.shape), axis=1)
        return maps.reshape(self.scans, *_SHAPE)

    def features(self, nodes: Complexes) -> Floats:
        maps = self.maps(nodes)
        parts = [np.abs(maps), maps.real, maps.imag] if self.quadratures else [np.abs(maps)]
        return self.pool(np.concatenate(parts))

    def pool(self, images: Floats) -> Floats:
        """Linear pooling, which the control without the device gets as well."""
        if self.pooled:
            images = _pooling(_SHAPE[0]) @ images @ _pooling(_SHAPE[1]).T
        return images.ravel()


ONE_SCAN = Encoding(scans=1, deskewed=False, pooled=False, quadratures=False)
FOUR_SCANS = Encoding(scans=4, deskewed=True, pooled=True, quadratures=True)


def deskew(image: Floats) -> Floats:
    """Shear the strokes upright, and put the centre of mass in the middle."""
    mass = image.sum()
    if mass == 0:
        return image
    rows, columns = np.arange(image.shape[0]), np.arange(image.shape[1])
    centre = np.array([rows @ image.sum(axis=1), columns @ image.sum(axis=0)]) / mass
    down, across = rows - centre[0], columns - centre[1]
    height = down**2 @ image.sum(axis=1)
    shear = np.array([[1, 0], [down @ image @ across / height if height else 0, 1]])
    middle = (np.array(image.shape) - 1) / 2
    upright = ndimage.affine_transform(image, shear, centre - shear @ middle, order=1)
    # Interpolation can exceed the brightest pixel by a rounding error.
    return np.asarray(np.minimum(upright, image.max()))


@cache
def _scan_order(scans: int) -> Integers:
    pixels = np.arange(_SHAPE[0] * _SHAPE[1]).reshape(_SHAPE)
    by_rows, by_columns = pixels.ravel(), pixels.T.ravel()
    return np.array([by_rows, by_columns, by_rows[::-1], by_columns[::-1]][:scans])


@cache
def _pooling(length: int) -> Floats:
    """A Gaussian of one pixel and then every second pixel, as a matrix."""
    return np.asarray(ndimage.gaussian_filter1d(np.eye(length), 1.0, axis=0)[::2], dtype=float)
