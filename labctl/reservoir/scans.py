"""An image as scans along its rows, columns and diagonals."""

from functools import cache

import numpy as np
from scipy import ndimage

from labctl.core.arrays import Complexes, Floats, Integers

from .settings import Settings

# Of MNIST's 28 by 28.
_CROP = slice(3, 25), slice(4, 24)
# A step across each direction of scanning.
_ACROSS = (1, 0), (0, 1), (1, -1), (1, 1)


class Scans:
    """1 is by rows, 2 adds columns, 4 both diagonals, and 8 each of those backwards."""

    def __init__(self, settings: Settings, shape: tuple[int, int]) -> None:
        self._settings = settings
        self._shape = np.empty(shape)[_CROP].shape if settings.crop else shape
        self._order = _orders(*self._shape)[: settings.scans]
        self._places = np.argsort(self._order) + self._order.shape[1] * np.c_[: settings.scans]
        self._pools = [_pooling(length, settings.pooling) for length in self._shape]

    def symbols(self, image: Floats) -> Floats:
        settings, image = self._settings, self.prepared(image)
        views = [_blurred(image, step, settings.blur) for step in _ACROSS[: settings.scans]]
        return np.concatenate([views[n % 4].ravel()[order] for n, order in enumerate(self._order)])

    def features(self, nodes: Complexes) -> Floats:
        maps, weight = self.maps(nodes), self._settings.quadratures
        parts = [np.abs(maps), weight * maps.real, weight * maps.imag]
        return self._pooled(np.concatenate(parts[: 3 if weight else 1]))

    def control(self, image: Floats) -> Floats:
        return self._pooled(self.maps(self.symbols(image)).real[:4])

    def prepared(self, image: Floats) -> Floats:
        settings = self._settings
        image = deskew(image) if settings.deskew else image
        image = image[_CROP] if settings.crop else image
        return np.rint(image) if settings.binary else image

    def maps(self, nodes: Complexes | Floats) -> Complexes | Floats:
        """Each node back at its pixel: one image for each scan."""
        return np.reshape(nodes[self._places], (-1, *self._shape))

    def _pooled(self, maps: Floats) -> Floats:
        return np.reshape(self._pools[0] @ maps @ self._pools[1].T, (1, -1))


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


def _blurred(image: Floats, step: tuple[int, int], width: float) -> Floats:
    if not width:
        return image
    return np.asarray(np.minimum(ndimage.convolve(image, _line(step, width), mode="constant"), 1))


@cache
def _line(step: tuple[int, int], width: float) -> Floats:
    """A Gaussian along one direction."""
    kernel, places = np.zeros((7, 7)), np.outer(step, np.arange(-3, 4))
    kernel[*(3 + places)] = np.exp(-0.5 * (places**2).sum(axis=0) / width**2)
    return kernel / float(kernel.sum())


@cache
def _orders(rows: int, columns: int) -> Integers:
    row, column = np.indices((rows, columns)).reshape(2, -1)
    lines = row, column, column - row, column + row
    forwards = [np.argsort(line, kind="stable") for line in lines]
    return np.array([*forwards, *(order[::-1] for order in forwards)])


@cache
def _pooling(length: int, width: float) -> Floats:
    """A Gaussian and then every second pixel, as a matrix."""
    each = np.eye(length, dtype=np.float32)
    return ndimage.gaussian_filter1d(each, width, axis=0)[::2] if width else each
