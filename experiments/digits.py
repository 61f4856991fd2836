"""Handwritten digits, recognised with the beam as a reservoir computer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from labctl import (
    Axis,
    Bars,
    BiasVolts,
    Carrier,
    ChamberPascals,
    DriveHertz,
    DriveVolts,
    Experiment,
    Fraction,
    Image,
    Line,
    Play,
    Plot,
    Recording,
    Result,
    Row,
    Seconds,
    Set,
    Step,
)
from labctl.bench import BeamSetup
from labctl.core.arrays import Floats, Integers
from labctl.reservoir import FOUR_SCANS, ONE_SCAN, Encoding, OnlineRidge, cross_validate

from . import mnist

_DIGITS = 10
_RECENT = 100
# The live readout cannot search for its penalty, so it takes this share of an image's power.
_LIVE_PENALTY = 0.05


@dataclass(frozen=True)
class _Protocol:
    encoding: Encoding
    vac: float
    detuning: float
    pressure: float | None
    cycles_per_pixel: float | None


_PROTOCOLS = {
    # 189.5 kHz on the reference beam, for half a decay time a pixel.
    "paper": _Protocol(ONE_SCAN, 1.5, 189_500 / 189_146, pressure=None, cycles_per_pixel=None),
    # 803 Pa gives the reference beam a Q of 200.
    "tuned": _Protocol(FOUR_SCANS, 3.0, 1.005, pressure=803.0, cycles_per_pixel=30),
}


class Prediction(Row):
    table: ClassVar[str] = "images"
    unit: int
    mnist_index: int
    label: int
    live_prediction: int


class DigitsResult(Result):
    accuracy: Fraction = math.nan
    """Over the folds."""
    accuracy_error: Fraction = math.nan
    accuracy_without_device: Fraction = math.nan
    """The same preprocessing, folds and readout, on the pixels themselves."""
    accuracy_without_device_error: Fraction = math.nan
    live_accuracy: Fraction
    """Of the last 100 predictions, each made before learning from its image."""
    images: int

    pixels: np.ndarray
    states: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    live_predictions: np.ndarray
    fold_predictions: np.ndarray | None = None

    def plots(self) -> Sequence[Plot]:
        digits = [str(digit) for digit in range(_DIGITS)]
        right = np.cumsum(self.labels == self.live_predictions)
        seen = np.arange(1, len(right) + 1)
        recent = (right - np.pad(right, (_RECENT, 0))[: len(right)]) / np.minimum(seen, _RECENT)
        curves = [Line(seen, 100 * recent, "Live")]
        readout = Plot(
            f"Readout says {self.live_predictions[-1]}",
            [Bars(digits, self.scores)],
            Axis("Digit"),
            Axis("Score", span=(-0.3, 1.2)),
        )
        if self.fold_predictions is not None:
            control = [100 * self.accuracy_without_device] * 2
            curves.append(Line([1, len(seen)], control, "No device", guide=True))
            hits = np.bincount(self.labels, self.labels == self.fold_predictions)
            bars = Bars(digits, 100 * hits / np.bincount(self.labels))
            readout = Plot("Over the folds", [bars], Axis("Digit"), Axis("Correct", "%", (0, 100)))
        return [
            Plot(f"Input: digit {self.labels[-1]}", [Image(self.pixels)]),
            Plot("Beam's envelope at each pixel", [Image(_tiled(np.abs(self.states)))]),
            readout,
            Plot("Accuracy", curves, Axis("Images"), Axis("Correct", "%", (0, 100))),
        ]


def _tiled(maps: Floats) -> Floats:
    """Four scans two by two, or the only one."""
    return np.block([[maps[0], maps[1]], [maps[2], maps[3]]]) if len(maps) == 4 else maps[0]


class Digits(Experiment):
    """Recognise real handwritten digits with the beam as a reservoir.

    Each pixel of an MNIST image sets the drive's amplitude for a moment, and a linear readout
    learns from the beam's envelope. The live view predicts each image and then learns from it.
    The final accuracy comes from 10 folds, beside the same readout without the device.
    """

    tables = (Prediction,)

    count: int = Field(1000, ge=20, le=mnist.IMAGES)
    """Images to play, in shuffled order and equal shares of each digit."""
    protocol: Literal["paper", "tuned"] = "tuned"
    """Paper: one scan, amplitude only. Tuned: deskewed, four scans at a low Q, with I and Q."""
    binary: bool = False
    """Make each pixel black or white."""
    vac: DriveVolts | None = Field(None, ge=1e-6)
    """The drive's peak amplitude for a white pixel. Default: 1.5 V (paper), 3 V (tuned)."""
    vdc: BiasVolts = 30
    """The bias on both electrodes."""
    frequency: DriveHertz | None = Field(None, gt=0)
    """The carrier. Default: above the set-up's resonance by 0.19% (paper), 0.5% (tuned)."""
    pixel_time: Seconds | None = Field(None, ge=1e-6, le=0.1)
    """Default: half the decay time at the set-up's Q (paper), 30 cycles (tuned)."""
    pressure: ChamberPascals | None = Field(None, gt=0)
    """Default: the set-up's usual pressure (paper), 803 Pa (tuned)."""
    folds: int = Field(10, ge=2, le=20)
    """Of the final scoring."""

    def plan(self) -> Iterator[Step]:
        beam, protocol = self.setup_as(BeamSetup), _PROTOCOLS[self.protocol]
        frequency = self.frequency or protocol.detuning * beam.resonance
        cycles = protocol.cycles_per_pixel or beam.q / math.tau
        pixel_time, vac = self.pixel_time or cycles / frequency, self.vac or protocol.vac
        yield Set(pressure=self.pressure or protocol.pressure or beam.pressure, bias=self.vdc)
        for pixels in self._images[1]:
            yield Play(Carrier(frequency, vac * protocol.encoding.symbols(pixels), pixel_time))

    def analyse(self, recording: Recording) -> Iterator[DigitsResult | Prediction]:
        encoding = _PROTOCOLS[self.protocol].encoding
        indices, images, labels = self._images
        width = len(encoding.features(encoding.symbols(images[0]).astype(complex)))
        features = np.empty((self.count, width), np.float32)
        predictions = np.empty(self.count, int)
        # Idle BLAS threads spin, and would take the core that the worker streams on.
        with threadpool_limits(1, "blas"):
            for unit in recording:
                n, nodes = unit.number, unit.nodes.values
                features[n] = x = encoding.features(nodes)
                if n == 0:
                    readout = OnlineRidge(width, _DIGITS, _LIVE_PENALTY * float(x @ x) or 1.0)
                scores = readout.scores(x)
                predictions[n] = scores.argmax()
                recent = slice(max(0, n + 1 - _RECENT), n + 1)
                result = DigitsResult(
                    live_accuracy=np.mean(predictions[recent] == labels[recent]),
                    images=n + 1,
                    pixels=images[n],
                    states=encoding.maps(nodes),
                    scores=scores,
                    labels=labels[: n + 1],
                    live_predictions=predictions[: n + 1],
                )
                yield result
                yield Prediction(
                    unit=n, mnist_index=indices[n], label=labels[n], live_prediction=predictions[n]
                )
                readout.learn(x, np.eye(_DIGITS)[labels[n]])
        recording.say(f"Scoring the readout and its control over {self.folds} folds.")
        pixels = np.array([encoding.pool(image) for image in images])
        score = cross_validate(features, labels, self.folds, before_fold=recording.say)
        control = cross_validate(pixels, labels, self.folds, before_fold=recording.say)
        yield result.model_copy(
            update={
                "accuracy": score.accuracy,
                "accuracy_error": score.accuracy_error,
                "accuracy_without_device": control.accuracy,
                "accuracy_without_device_error": control.accuracy_error,
                "fold_predictions": score.predictions,
            }
        )

    @cached_property
    def _images(self) -> tuple[Integers, Floats, Integers]:
        """The drawn images' indices, their pixels as played, and their labels."""
        indices, images, labels = mnist.draw(self.count, self.rng())
        encoding = _PROTOCOLS[self.protocol].encoding
        pixels = np.array([encoding.prepare(image / 255) for image in images])
        return indices, np.rint(pixels) if self.binary else pixels, labels
