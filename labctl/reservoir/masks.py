"""Steps of a series or a sequence as virtual nodes, each of which mixes a few recent inputs."""

import math

import numpy as np

from labctl.core.arrays import Complexes, Floats

from .settings import Settings
from .task import Layout, delayed


class Masks:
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
        """A row of nodes for each step."""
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
    """A column for each node, whose sizes sum to 1. It is the same in every run."""
    rng, taps = np.random.default_rng(0), min(settings.taps, inputs)
    # Each input leads some node before any leads two.
    rank = rng.random((inputs, settings.nodes))
    rank[np.resize(rng.permutation(inputs), settings.nodes), np.arange(settings.nodes)] = -1
    chosen = rank <= np.sort(rank, axis=0)[taps - 1]
    weights = rng.uniform(-1, 1, rank.shape)
    mask = chosen * (np.sign(weights) if settings.mask == "binary" else weights)
    return np.asarray(mask / np.abs(mask).sum(axis=0))
