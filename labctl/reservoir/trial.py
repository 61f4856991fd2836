"""Scores some settings on a twin. A job for any core or cluster."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labctl.core.arrays import Floats

from .encodings import encoding_for
from .scores import Score
from .settings import Settings
from .states import States
from .task import Task
from .twin import Simulation, Twin
from .validation import cross_validate


@dataclass(frozen=True)
class Trial:
    settings: Settings
    travel: float
    """The largest, in gaps."""
    sample_time: float
    """On the bench, for each target."""
    score: Score | None = None
    """None if the travel passed its limit."""

    @property
    def loss(self) -> float:
        return self.score.loss if self.score else math.inf

    def scored(self, score: Score) -> "Trial":
        return replace(self, score=score)


@dataclass(frozen=True)
class Trials:
    twin: Twin
    task: Task
    folds: int
    seed: int
    travel_limit: float

    def __call__(self, settings: Settings) -> Trial:
        states, travel = self.states(settings)
        seconds = sample_time(self.task, settings, self.twin.sample_rate)
        if travel > self.travel_limit:
            return Trial(settings, travel, seconds)
        score, _ = cross_validate(states, self.task, self.task.folds(self.folds))
        return Trial(settings, travel, seconds, score)

    def states(
        self, settings: Settings, poll: Callable[[], None] = lambda: None
    ) -> tuple[States, float]:
        """With the largest travel. They stop where that passes its limit."""
        encoding = encoding_for(settings, self.task.layout, self.twin.sample_rate)
        simulation = Simulation(self.twin, settings, np.random.default_rng(self.seed))
        states = States()
        for sample in self.task.samples:
            poll()
            states.add(encoding.features(simulation.nodes(encoding.symbols(sample))))
            if simulation.travel > self.travel_limit:
                break
        return states, simulation.travel


def sample_time(task: Task, settings: Settings, sample_rate: float) -> float:
    """The mean bench time for an image, a sequence, or a step of a series."""
    first: Floats = task.samples[0]
    symbols = len(encoding_for(settings, task.layout, sample_rate).symbols(first))
    if task.layout.kind == "images":
        return symbols * settings.symbol_time
    steps = 1 if task.layout.kind == "series" else np.mean([len(each) for each in task.samples])
    return float(symbols / len(first) * steps * settings.symbol_time)
