"""Finds the few principal components of the transients that stand above the noise."""

import math
from collections.abc import Iterator

import numpy as np

from labctl.core.arrays import Floats

from .estimators import blocks, by_blocks

_MOST_COMPONENTS, _MOST_COSINES = 12, 1500


def principal_components(transients: Floats, segments: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean, the components as columns, and their variances over that of the noise.

    Only the cosines that vary by more than noise take part. With few parts, the others would
    distort the components.
    """
    from scipy import fft

    count, mean = len(transients), transients.mean(axis=0, dtype=float)

    def cosines() -> Iterator[Floats]:
        for block in blocks(count):
            centred = transients[block] - mean
            split = centred.reshape(len(centred), segments, -1)
            yield fft.dct(split, norm="ortho", overwrite_x=True).reshape(centred.shape)

    powers = np.sum([np.einsum("ij,ij->j", each, each) for each in cosines()], axis=0)
    powers = powers.reshape(segments, -1) / count
    noise = float(np.median(powers)) or float(powers.max()) * 1e-12 or 1.0
    # Each cosine stands for its neighbours too, since a smooth signal's cosines fade gradually.
    excess = np.maximum.accumulate(powers.mean(axis=0)[::-1])[::-1] / noise - 1
    is_signal = (excess > 4.5 * math.sqrt(2 / (count * segments))) | (np.arange(len(excess)) < 4)
    kept = np.broadcast_to(is_signal, powers.shape).ravel()
    order = np.flatnonzero(kept)[np.argsort(-powers.ravel()[kept])][:_MOST_COSINES]
    products = sum(chosen.T @ chosen for chosen in (each[:, order] for each in cosines()))
    variances, vectors = np.linalg.eigh(np.asarray(products) / (count * noise))
    # Pure noise spreads its eigenvalues up to this edge (Marchenko-Pastur).
    edge = 1.1 * (1 + math.sqrt(len(order) / count)) ** 2
    number = int(np.clip(np.sum(variances > edge), 1, min(_MOST_COMPONENTS, max(1, count // 6))))
    basis = np.zeros((number, powers.size))
    basis[:, order] = vectors[:, ::-1][:, :number].T
    components = fft.idct(basis.reshape(number, segments, -1), norm="ortho").reshape(number, -1)
    scales = by_blocks(lambda rows: (rows - mean) @ components.T, transients).std(axis=0)
    return mean, components.T / np.where(scales > 0, scales, 1), variances[::-1][:number]
