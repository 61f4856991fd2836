"""Encodings turn a sample into drive symbols, and the nodes that come back into features."""

import math
from functools import cache
from typing import Protocol

import numpy as np
from scipy import ndimage

from labctl.core.arrays import Complexes, Floats, Integers

from .settings import Settings
from .task import Layout, delayed

# Of MNIST's 28 by 28.
_CROP = slice(3, 25), slice(4, 24)
# A step across each direction of scanning.
_ACROSS = (1, 0), (0, 1), (1, -1), (1, 1)


class Encoding(Protocol):
    def symbols(self, sample: Floats, /) -> Floats:
        """Return amplitudes from 0 to 1, which are linear in the prepared sample.

        They are never negative, so an envelope detector without a resonator would add nothing.
        """

    def features(self, nodes: Complexes, /) -> Floats:
        """Return a row of features for each of the sample's targets."""

    def control(self, sample: Floats, /) -> Floats:
        """Return the features that the sample gives without the device."""

    def prepared(self, sample: Floats, /) -> Floats:
        """Return the sample as a picture, as it is played."""

    def maps(self, nodes: Complexes, /) -> Complexes | Floats:
        """Return the nodes as pictures."""


def encoding_for(settings: Settings, layout: Layout, sample_rate: float) -> Encoding:
    from labctl.dsp.filter_design import decimation_for, window_for

    if layout.kind == "images":
        return Scans(settings, layout.shape)
    reach = len(window_for(decimation_for(settings.frequency / sample_rate))) / 2
    return Masks(settings, layout, reach / sample_rate)


class Masks:
    """Plays each step of a series as virtual nodes, each of which mixes a few recent inputs."""

    def __init__(self, settings: Settings, layout: Layout, look_ahead: float) -> None:
        """A node sees `look_ahead` seconds of what follows it."""
        self._settings, self._layout = settings, layout
        self._mask = _mask(settings, settings.window * layout.shape[1])
        # These end each step of a series, so that no node can see the next step's input.
        self._rests = math.ceil(look_ahead / settings.symbol_time) * (layout.kind == "series")

    def symbols(self, sample: Floats) -> Floats:
        floor = self._settings.floor
        mixed = 0.5 + (delayed(sample, self._settings.window) - 0.5) @ self._mask
        padded = np.pad(mixed, ((0, 0), (0, self._rests)), constant_values=0.5)
        # Rounding errors must not pass the drive's limit.
        return np.asarray((floor + (1 - floor) * padded.ravel()).clip(0, 1))

    def features(self, nodes: Complexes) -> Floats:
        maps, weight = self.maps(nodes)[0], self._settings.quadratures
        parts = [np.abs(maps), weight * maps.real, weight * maps.imag]
        return self._pooled(np.hstack(parts[: 3 if weight else 1]))

    def control(self, sample: Floats) -> Floats:
        return self._pooled(delayed(sample, max(self._settings.window, self._layout.history)))

    def prepared(self, sample: Floats) -> Floats:
        return sample.T

    def maps(self, nodes: Complexes | Floats) -> Complexes | Floats:
        """Return a row of nodes for each step."""
        count = self._settings.nodes
        return nodes.reshape(1, -1, count + self._rests)[..., :count]

    def _pooled(self, steps: Floats) -> Floats:
        if self._layout.kind == "series":
            return steps[self._layout.washout :]
        # The mean over each equal share of the sequence, whatever its length.
        edges = np.linspace(0, len(steps), self._settings.segments + 1)[:, np.newaxis]
        shares = np.diff((edges - np.arange(len(steps))).clip(0, 1), axis=0)
        return np.reshape(shares @ steps / edges[1], (1, -1))


def _mask(settings: Settings, inputs: int) -> Floats:
    """Return the same weights in every run: a column for each node, whose sizes sum to 1."""
    rng, taps = np.random.default_rng(0), min(settings.taps, inputs)
    # Each input leads some node before any leads two.
    rank = rng.random((inputs, settings.nodes))
    rank[np.resize(rng.permutation(inputs), settings.nodes), np.arange(settings.nodes)] = -1
    chosen = rank <= np.sort(rank, axis=0)[taps - 1]
    weights = rng.uniform(-1, 1, rank.shape)
    mask = chosen * (np.sign(weights) if settings.mask == "binary" else weights)
    return np.asarray(mask / np.abs(mask).sum(axis=0))


class Scans:
    """Plays an image in scans: 1 is by rows, 2 adds columns, 4 diagonals, and 8 all backwards."""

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
        """Put each node back at its pixel, which gives one image for each scan."""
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
    """Return a Gaussian kernel along one direction."""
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
    """Return the matrix that applies a Gaussian and then takes every second pixel."""
    each = np.eye(length, dtype=np.float32)
    return ndimage.gaussian_filter1d(each, width, axis=0)[::2] if width else each
