"""Handwritten digits, recognised with the beam as a reservoir computer."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, Bars, Fraction, InputError, Line, Plot, Recording, Row, Rows
from labctl.core.arrays import Floats
from labctl.reservoir import OnlineRidge, mnist
from labctl.reservoir.datasets import Data
from labctl.reservoir.saved_readout import READOUT_TABLES

from .learning import Learning
from .results import Prediction, ScoredResult, sample_plots

_RECENT = 100
# The live readout cannot search for its penalty, so it takes this share of an image's power.
_LIVE_PENALTY = 0.02


class Seen(Row):
    table: ClassVar[str] = "images"
    unit: int
    mnist_index: int
    label: int
    live_prediction: int


class DigitsResult(ScoredResult):
    live_accuracy: Fraction
    """Of the last 100 predictions, each made before learning from its image."""
    images: int

    outputs: np.ndarray
    right: np.ndarray

    def plots(self) -> Sequence[Plot]:
        right, seen = np.cumsum(self.right), np.arange(1, self.images + 1)
        recent = (right - np.pad(right, (_RECENT, 0))[: len(right)]) / np.minimum(seen, _RECENT)
        readout = Plot(
            f"Readout says {self.outputs.argmax()}",
            [Bars(mnist.DIGITS, self.outputs)],
            Axis("Digit"),
            Axis("Score", span=(-0.3, 1.2)),
        )
        return [
            *sample_plots(self.shown, self.maps, f"Input: digit {self.task.targets[seen[-1] - 1]}"),
            self.comparison() if self.scores else readout,
            Plot(
                "Live", [Line(seen, 100 * recent)], Axis("Images"), Axis("Correct", "%", (0, 100))
            ),
        ]


class Digits(Learning[DigitsResult]):
    """Recognise real handwritten digits with the beam as a reservoir.

    Each pixel of an MNIST image sets the drive's amplitude for a moment, and a linear readout
    learns from the beam's envelope. The live view predicts each image and then learns from it.
    The final accuracy comes from 10 folds, beside its controls. The run file holds the readout.
    """

    tables: ClassVar[tuple[type[Row], ...]] = (Seen, Prediction, *READOUT_TABLES)

    count: int = Field(1000, ge=20, le=mnist.FOR_SCORING)
    """Images to play, in shuffled order and equal shares of each digit."""
    protocol: Literal["paper", "tuned"] = "tuned"
    """Paper: one scan, amplitude only. Tuned: deskewed, and eight scans at a low Q."""
    binary: Annotated[bool, Advanced] = False
    """Make each pixel black or white."""

    _online: OnlineRidge
    _right: np.ndarray
    _size: float

    def load_data(self) -> Data:
        if self.settings and self.protocol == "paper":
            raise InputError(fields={"protocol": "give the paper's protocol or settings, not both"})
        name = "paper" if self.protocol == "paper" else "digits"
        return Data(mnist.draw(self.count, self.rng()), name)

    def analyse(self, recording: Recording) -> Iterator[DigitsResult | Row | Rows]:
        # Now, since its large matrix would hold up the first prediction.
        width = self.player.width(self.data_set.task.samples[0])
        self._online = OnlineRidge(width, 10, _LIVE_PENALTY)
        self._right = np.zeros(self.count, bool)
        return super().analyse(recording)

    def live(self, number: int, features: Floats, **shown: Any) -> Iterator[DigitsResult | Row]:
        task, x = self.data_set.task, features[0].astype(float)
        if number == 0:
            self._size = float(np.linalg.norm(x)) or 1.0
        x /= self._size
        outputs, label = self._online.scores(x), task.targets[number]
        self._right[number] = outputs.argmax() == label
        self._online.learn(x, np.eye(10)[label])
        right = self._right[: number + 1]
        recent = right[-_RECENT:].mean()
        yield DigitsResult(
            **shown, live_accuracy=recent, images=len(right), outputs=outputs, right=right
        )
        index, guess = int(task.names[number]), int(outputs.argmax())
        yield Seen(unit=number + 1, mnist_index=index, label=label, live_prediction=guess)
