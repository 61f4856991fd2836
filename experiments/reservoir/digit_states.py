"""What the beam's states look like for each digit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from labctl import Axis, Fraction, Line, Plot, Points, Recording, Row, Rows
from labctl.core.arrays import Floats, Integers
from labctl.reservoir import States
from labctl.reservoir.states import neighbour_accuracy, tsne_map

from .digits import Digits, DigitsResult

# The paper compares these two.
_PAIR = (7, 9)
_BINS = 50


class Place(Row):
    table: ClassVar[str] = "map"
    label: int
    x: float
    y: float


class StatesResult(DigitsResult):
    neighbour_accuracy: Fraction = math.nan
    """How often an image's nearest neighbour on the map is the same digit."""
    neighbour_accuracy_without_device: Fraction = math.nan

    figures: tuple[Plot, ...]

    def plots(self) -> Sequence[Plot]:
        return [*self.figures, self.comparison()]


class DigitStates(Digits):
    """Play digits, and show histograms and a t-SNE map of the beam's states."""

    tables = (Place, *Digits.tables)

    def concluded(self, result: Any, states: States, recording: Recording) -> Iterator[Any | Rows]:
        task, encoding, features = result.task, self.player.encoding, states.whole()
        recording.say("Mapping the states, and the pixels beside them.")
        pixels = np.concatenate([encoding.control(image) for image in task.samples])
        places, plain = recording.map(tsne_map, [features, pixels])
        amplitudes = features[
            :, : features.shape[1] // (3 if self.player.settings.quadratures else 1)
        ]
        yield Place.many(label=task.targets, x=places[:, 0], y=places[:, 1])
        yield StatesResult(
            **dict(result),
            neighbour_accuracy=neighbour_accuracy(places, task.targets),
            neighbour_accuracy_without_device=neighbour_accuracy(plain, task.targets),
            figures=(
                histograms("States", amplitudes, task.targets),
                map_plot("States", places, task.targets),
                map_plot("Pixels", plain, task.targets),
            ),
        )


def histograms(title: str, amplitudes: Floats, labels: Integers) -> Plot:
    edges = np.linspace(0, amplitudes.max() + 1e-12, _BINS + 1)
    counts = (np.histogram(amplitudes[labels == digit], edges)[0] for digit in _PAIR)
    curves = [
        Line(np.repeat(edges, 2)[1:-1], np.repeat(100 * each / each.sum(), 2), f"Digit {digit}")
        for digit, each in zip(_PAIR, counts, strict=True)
    ]
    return Plot(title, curves, Axis("State", "V"), Axis("Share", "%"))


def map_plot(title: str, places: Floats, labels: Integers) -> Plot:
    return Plot(
        title, [Points(places[labels == n, 0], places[labels == n, 1], str(n)) for n in range(10)]
    )
