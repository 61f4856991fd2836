"""A reservoir's score beside its controls, with its plots and its predictions."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, InstanceOf

from labctl import Axis, Bars, Fraction, Image, Line, Plot, Result, Row, Rows
from labctl.core.arrays import Floats
from labctl.reservoir import Score, Task
from labctl.reservoir.scoring import probabilities, recall

_TITLES = {"": "Device", "_without_cubic": "No cubic term", "_without_device": "No device"}
_SHOWN_STEPS = 150


class Prediction(Row):
    table: ClassVar[str] = "predictions"
    sample: str
    fold: int
    label: str
    prediction: str
    confidence: Fraction


class Estimate(Row):
    table: ClassVar[str] = "estimates"
    sample: str
    fold: int
    target: float
    prediction: float


class ScoredResult(Result):
    accuracy: Fraction = math.nan
    accuracy_error: Fraction = math.nan
    accuracy_without_cubic: Fraction = math.nan
    """Of a linear twin of the device, with its noise."""
    accuracy_without_cubic_error: Fraction = math.nan
    accuracy_without_device: Fraction = math.nan
    """The same preprocessing, folds and readout, on the input itself."""
    accuracy_without_device_error: Fraction = math.nan
    accuracy_by_majority: Fraction = math.nan
    """Of always naming the commonest class."""
    warnings: list[str] = Field(default_factory=list)

    shown: np.ndarray
    """The last sample, as played."""
    maps: np.ndarray
    task: InstanceOf[Task]
    scores: tuple[tuple[str, InstanceOf[Score]], ...] = ()

    def scored(self, scores: dict[str, Score]) -> Self:
        """Add the scores, whose keys are the endings of the results' names."""
        values: dict[str, object] = {"scores": tuple(scores.items())}
        for end, score in scores.items():
            name = self.task.metric + end
            values |= {name: score.value, f"{name}_error": score.error}
        if classes := self.task.classes:
            score = scores[""]
            counts = np.bincount(self.task.targets[score.rows])
            values["accuracy_by_majority"] = counts.max() / counts.sum()
            unsaid = np.setdiff1d(np.flatnonzero(counts), score.outputs.argmax(axis=1))
            if names := ", ".join(classes[n] for n in unsaid[:10]):
                values["warnings"] = [*self.warnings, f"The readout never predicts: {names}."]
        return self.model_copy(update=values)

    def plots(self) -> Sequence[Plot]:
        plots = sample_plots(self.shown, self.maps)
        return [*plots, self._detail(), self.comparison()] if self.scores else plots

    def comparison(self) -> Plot:
        values = np.array([score.value for _, score in self.scores])
        names = [_TITLES[end] for end, _ in self.scores]
        if self.task.metric == "accuracy":
            return Plot("Errors", [Bars(names, 100 * (1 - values))], y=Axis("Wrong", "%"))
        label = "NMSE" if self.task.metric == "nmse" else "Memory capacity"
        return Plot("Beside its controls", [Bars(names, values)], y=Axis(label))

    def _detail(self) -> Plot:
        task, score = self.task, self.scores[0][1]
        targets = task.targets[score.rows]
        if task.metric == "accuracy":
            right = np.bincount(targets, score.outputs.argmax(axis=1) == targets, len(task.classes))
            share = 100 * right / np.bincount(targets, minlength=len(right)).clip(1)
            return Plot("By class", [Bars(task.classes, share)], y=Axis("Correct", "%", (0, 100)))
        if task.metric == "capacity":
            delays = np.arange(targets.shape[1]) + 1
            curve = Line(delays, recall(score.outputs, targets))
            return Plot("Memory", [curve], Axis("Steps back"), Axis("Share recalled", span=(0, 1)))
        last = slice(-_SHOWN_STEPS, None)
        curves = [
            Line(score.rows[last], score.outputs[last, 0], "Predicted"),
            Line(score.rows[last], targets[last, 0], "True", guide=True),
        ]
        return Plot("Held out", curves, Axis("Row"))


def sample_plots(shown: Floats, maps: Floats, title: str = "Input") -> list[Plot]:
    """Scans lie side by side. Of a long sequence, the start is shown."""
    if len(maps) > 1:
        rows = np.split(maps, 2 if len(maps) > 2 else 1)
        tiles = np.block([list(row) for row in rows])
    else:
        tiles = maps[0] if maps[0].shape == shown.shape else maps[0].T
    pictures = ((title, shown), ("The beam's envelope", np.abs(tiles)))
    return [Plot(name, [Image(values[:, : 2 * _SHOWN_STEPS])]) for name, values in pictures]


def short(names: Sequence[str]) -> list[str]:
    """Keep the ends of the names, as far as a table has room."""
    return [name.encode()[-64:].decode(errors="ignore") for name in names]


def predictions(task: Task, score: Score) -> Iterator[Rows]:
    names = short([task.names[row] for row in score.rows]) if task.names else None
    shared = {"sample": names or score.rows + task.layout.washout + 1, "fold": score.fold}
    targets = task.targets[score.rows]
    if task.classes:
        classes, probability = (
            np.array(short(task.classes)),
            probabilities(score.outputs, score.sharpness),
        )
        yield Prediction.many(
            **shared,
            label=classes[targets],
            prediction=classes[probability.argmax(axis=1)],
            confidence=probability.max(axis=1),
        )
    elif task.metric == "nmse":
        yield Estimate.many(**shared, target=targets[:, 0], prediction=score.outputs[:, 0])
