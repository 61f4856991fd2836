"""Labels new samples with a trained readout, as they pass through the device."""

import base64
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    Bars,
    Fraction,
    Hertz,
    InputError,
    Plot,
    Recording,
    Result,
    Row,
    Rows,
    Run,
    Seconds,
    Step,
)
from labctl.core.arrays import Floats
from labctl.core.events import DRAWING
from labctl.devices.beam.setup import BeamSetup
from labctl.readers import media, read_table
from labctl.reservoir import Task, mnist
from labctl.reservoir.datasets import Data, is_media, media_data, table_data
from labctl.reservoir.playback import DriftTracker, Player, changed_settings
from labctl.reservoir.saved_readout import Readout, has_readout, read_readout
from labctl.reservoir.scoring import probabilities

from .learning import OperatingPoint, overridden
from .results import sample_plots, short

_MOST_BARS = 12


class Labelled(Row):
    table: ClassVar[str] = "labels"
    sample: str
    prediction: str
    confidence: Fraction
    value: float
    """From a readout of numbers."""
    label: str
    """The true one, or empty."""
    shift: Hertz


class Classified(Result):
    prediction: str
    """Of the last sample."""
    confidence: Fraction
    value: float
    samples: int
    labelled: int
    """How many of them have a label that the readout knows."""
    accuracy: Fraction
    """Of those whose label is known."""
    mean_confidence: Fraction
    shift: Hertz
    """Of the carrier, to follow the resonance."""
    warnings: list[str]

    shown: np.ndarray
    maps: np.ndarray
    probability: np.ndarray
    names: tuple[str, ...]

    def plots(self) -> Sequence[Plot]:
        likeliest = np.sort(np.argsort(self.probability)[-_MOST_BARS:])
        bars = Bars([self.names[n] for n in likeliest], 100 * self.probability[likeliest])
        title = f"The beam says {self.prediction}"
        if len(self.names) == 1:
            return sample_plots(self.shown, self.maps)
        return [
            *sample_plots(self.shown, self.maps),
            Plot(title, [bars], y=Axis("", "%", (0, 100))),
        ]


class Classify(OperatingPoint):
    """Label new samples with a trained readout, or draw a digit and watch the beam answer.

    Now and then a chirp checks that the device is as it was in training, and the carrier follows
    its resonance.
    """

    has_stages = True
    tables = (Labelled,)

    readout: Path
    """A finished run of digits or reservoir."""
    file: Path | None = None
    """Samples of the kind that it was trained on. Default: MNIST digits that it has not seen."""
    draw: bool = False
    """Ask for one image after another: drawn in the window, or else as a file's path."""
    count: int | None = Field(None, ge=1, le=2_000_000)
    """The most samples to play. Default: 200 digits, or all of a file."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Literal["point", "comma"] | None, Advanced] = None
    """For a text in which 1,234 could mean either."""
    track: Annotated[bool, Advanced] = True
    """Follow the resonance."""
    check_every: Annotated[Seconds, Advanced] = Field(10, ge=0.01, le=1e6)
    """Of drive, between two chirps."""

    def plan(self) -> Iterator[Step]:
        yield self._player.conditions(self.temperature)

    def outlook(self) -> Iterator[Step]:
        if self.draw and self._trained.source.kind != "images":
            raise InputError(fields={"draw": "this readout is not for images"})
        samples = () if self.draw else self._data.task.samples
        return chain([self._player.probe()], self._player.plays(samples))

    def largest_staged_drive(self) -> float:
        return self._player.settings.vac

    @classmethod
    def takes_from(cls, run: Run, offered: dict[str, Any]) -> dict[str, Any]:
        return {"readout": str(run.path)} if has_readout(run) else {}

    def analyse(self, recording: Recording) -> Iterator[Classified | Rows]:
        trained, player = self._trained, self._player
        tracker, names = DriftTracker(trained.device, self.track), np.array(trained.names)
        notes = changed_settings(trained.settings, player.settings, self._loaded[1], self.setup)
        notes += [] if self.draw else self._data.notes + self._strange_labels()
        for text in notes:
            recording.say(text)
        samples = known = right = 0
        confidence = 0.0
        for task, chosen in self._batches(recording):
            (probed,) = recording.stage(partial(list, [player.probe(tracker.shift)]))
            for text in tracker.update(player.device(probed, tracker.shift)):
                recording.say(text)
            shift, batch = tracker.shift, task.samples[chosen]
            for n, unit in enumerate(recording.stage(partial(player.plays, batch, shift))):
                nodes = player.nodes(unit, trained.device)
                outputs = trained.ridge.scores(player.encoding.features(nodes))
                probability = probabilities(outputs, trained.sharpness)
                value = np.full(len(probability), np.nan) if len(names) > 1 else outputs[:, 0]
                rows = np.arange(len(probability)) + (0 if self.draw else samples)
                labels, said = _known_labels(task, rows, names), names[probability.argmax(axis=1)]
                samples, confidence = (
                    samples + len(probability),
                    confidence + probability.max(axis=1).sum(),
                )
                known, right = known + (labels != "").sum(), right + (labels == said).sum()
                if self.draw:
                    recording.say(
                        f"The beam says {said[0]}, with {probability.max():.0%} confidence."
                    )
                yield Labelled.many(
                    sample=short([task.names[rows[0]]])
                    if task.names
                    else rows + task.layout.washout + 1,
                    prediction=said,
                    confidence=probability.max(axis=1),
                    value=value,
                    label=labels,
                    shift=shift,
                )
                yield Classified(
                    prediction=said[-1],
                    confidence=probability[-1].max(),
                    value=value[-1],
                    samples=samples,
                    labelled=known,
                    accuracy=right / known if known else math.nan,
                    mean_confidence=confidence / samples,
                    shift=shift,
                    warnings=[*notes, *tracker.warnings],
                    shown=player.encoding.prepared(batch[n]),
                    maps=player.encoding.maps(nodes),
                    probability=probability[-1],
                    names=tuple(trained.names),
                )

    def _strange_labels(self) -> list[str]:
        known = {"?", "", "nan", *map(str.lower, self._trained.names)}
        strange = [name for name in short(self._data.task.classes) if name.lower() not in known]
        said = f"The readout has no class {', '.join(strange[:10])}, so those are not scored."
        return [said] * bool(strange and len(self._trained.names) > 1)

    def _batches(self, recording: Recording) -> Iterator[tuple[Task, slice]]:
        if self.draw:
            yield from ((task, slice(1)) for task in self._asked(recording))
            return
        task, player = self._data.task, self._player
        each = len(player.encoding.symbols(task.samples[0])) * player.settings.symbol_time
        size = math.ceil(self.check_every / each)
        yield from ((task, slice(n, n + size)) for n in range(0, len(task.samples), size))

    def _asked(self, recording: Recording) -> Iterator[Task]:
        question = "Draw an image, or give a file's path. Leave it empty to finish."
        while reply := recording.ask(question, drawing=True).strip().strip('"'):
            if reply.startswith(DRAWING):
                image = self._fitted(media.read_image(base64.b64decode(reply[len(DRAWING) :])))
                yield Task(
                    self._trained.source.layout,
                    [image],
                    np.zeros(1, int),
                    "accuracy",
                    ["?"],
                    ["drawn"],
                )
                continue
            try:
                yield self._read(Path(reply)).first(1).task
            except InputError as error:
                recording.say(str(error))

    @cached_property
    def _data(self) -> Data:
        if self.file:
            data = self._read(self.file)
            return data.first(self.count or len(data.task.targets))
        if self._trained.source.task not in ("digits", "paper"):
            raise InputError(fields={"file": "is required for a readout that is not of digits"})
        seen = self._loaded[1].read("images")["mnist_index"]
        return Data(mnist.draw(self.count or 200, self.rng(), used=seen), "digits")

    def _read(self, path: Path) -> Data:
        source, inputs = self._trained.source, self._trained.inputs
        if is_media(path) or not inputs:
            data = media_data(path, fit=self._fitted)
            if inputs or data.task.layout.kind != source.kind:
                raise InputError(fields={"file": f"the readout is for other data: {source.task}"})
            return data
        table = read_table(path, self.part, self.decimal)
        target = source.target if table.find(source.target) else ""
        return table_data(
            table, source.task, target, inputs, source.group, source.horizon, source.washout
        )

    def _fitted(self, image: Floats) -> Floats:
        if self._trained.settings.crop:
            return mnist.framed(image)
        return media.resized(image, self._trained.source.layout.shape)

    @cached_property
    def _loaded(self) -> tuple[Readout, Run]:
        return read_readout(self.readout)

    @property
    def _trained(self) -> Readout:
        return self._loaded[0]

    @cached_property
    def _player(self) -> Player:
        settings = overridden(self._trained.settings, self)
        return Player(self.setup_as(BeamSetup), settings, self._trained.source.layout)


def _known_labels(task: Task, rows: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Return the labels as the readout spells them, or empty text for those it lacks."""
    spelling = {name.lower(): name for name in names.tolist()}
    labels = short([task.classes[n] for n in task.targets[rows]])
    return np.array([spelling.get(label.lower(), "") for label in labels])
