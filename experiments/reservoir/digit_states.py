"""What the beam's states look like for each digit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from labctl import Fraction, Plot, Recording, Row, Rows
from labctl.reservoir import States

from .digits import Digits, DigitsResult
from .state_views import embedded, histograms, map_plot, neighbour_accuracy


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
        places, plain = recording.map(embedded, [features, pixels])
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
