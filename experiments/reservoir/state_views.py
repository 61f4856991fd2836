"""Two looks at a reservoir's states: histograms, and a t-SNE map."""

import numpy as np

from labctl import Axis, Line, Plot, Points
from labctl.core.arrays import Floats, Integers

# The paper compares these two.
_PAIR = (7, 9)
_BINS = 50


def histograms(title: str, amplitudes: Floats, labels: Integers) -> Plot:
    edges = np.linspace(0, amplitudes.max() + 1e-12, _BINS + 1)
    counts = (np.histogram(amplitudes[labels == digit], edges)[0] for digit in _PAIR)
    curves = [
        Line(np.repeat(edges, 2)[1:-1], np.repeat(100 * each / each.sum(), 2), f"Digit {digit}")
        for digit, each in zip(_PAIR, counts, strict=True)
    ]
    return Plot(title, curves, Axis("State", "V"), Axis("Share", "%"))


def embedded(features: Floats) -> Floats:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    reduced = PCA(min(50, *features.shape), random_state=0).fit_transform(features)
    perplexity = min(30, len(features) / 4)
    return np.asarray(TSNE(perplexity=perplexity, random_state=0).fit_transform(reduced))


def neighbour_accuracy(places: Floats, labels: Integers) -> float:
    """How often a point's nearest neighbour on the map is the same digit."""
    from scipy.spatial import KDTree

    nearest = np.asarray(KDTree(places).query(places, [2])[1])[:, 0]
    return float(np.mean(labels[nearest] == labels))


def map_plot(title: str, places: Floats, labels: Integers) -> Plot:
    return Plot(
        title, [Points(places[labels == n, 0], places[labels == n, 1], str(n)) for n in range(10)]
    )
