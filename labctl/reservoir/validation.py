"""Scores a readout on rows that it was not trained on."""

from collections.abc import Callable

import numpy as np

from labctl.core.arrays import Integers

from .ridge import Trainer, trainer_for
from .scores import Score, score_of
from .states import States
from .task import ALWAYS_TRAINED, Task


def cross_validate(
    states: States,
    task: Task,
    fold: Integers,
    penalty: float | None = None,
    poll: Callable[[], None] = lambda: None,
) -> tuple[Score, Trainer]:
    """Each fold is tested by a readout of all others or, in a series, of those before it.

    `poll` may raise, to cancel.
    """
    wanted = task.wanted()
    trainer, outputs = trainer_for(states, wanted, penalty), np.zeros_like(wanted)
    readouts = []
    for number in range(fold.max() + 1):
        poll()
        readouts.append(trainer.fit(task.trained_for(fold, number)))
    for rows, chunk in states.chunks():
        for number in set(fold[rows].tolist()) - {ALWAYS_TRAINED}:
            test = fold[rows] == number
            outputs[rows][test] = readouts[number].scores(chunk[test])
    tested = np.flatnonzero(fold != ALWAYS_TRAINED)
    return score_of(task, tested, fold[tested], outputs[tested]), trainer
