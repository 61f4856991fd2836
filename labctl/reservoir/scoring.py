"""Scores a readout by cross-validation, and calibrates its probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats, Integers

from .ridge import Trainer, trainer_for
from .states import States
from .task import ALWAYS_TRAINED, Task


@dataclass(frozen=True)
class Score:
    value: float
    """This is the task's metric."""
    error: float
    """The standard error comes from the spread over the folds."""
    loss: float
    """This is a smooth measure for comparing settings. Lower is better."""
    rows: Integers
    fold: Integers
    outputs: Floats
    """Each row's output comes from the readout that did not see that row."""
    sharpness: float = math.nan
    """This inverse temperature turns outputs into calibrated probabilities."""


def score_of(task: Task, rows: Integers, fold: Integers, outputs: Floats) -> Score:
    targets = task.targets[rows]
    variance = targets.var(axis=0) + 1e-300

    def measure(chosen: Integers | slice) -> float:
        if task.metric == "accuracy":
            return float(np.mean(outputs[chosen].argmax(axis=1) == targets[chosen]))
        if task.metric == "capacity":
            return float(recall(outputs[chosen], targets[chosen]).sum())
        return float(np.mean((outputs[chosen] - targets[chosen]) ** 2 / variance))

    value, count = measure(slice(None)), fold.max() + 1
    each = [measure(np.flatnonzero(fold == number)) for number in range(count)]
    error = float(np.std(each, ddof=1)) / math.sqrt(count)
    if task.metric != "accuracy":
        return Score(value, error, value if task.metric == "nmse" else -value, rows, fold, outputs)
    sharpness, log_loss = _calibrated(outputs, targets)
    # Once every row is right, only the outputs' own error still tells settings apart.
    loss = log_loss + float(np.mean((outputs - task.wanted(rows)) ** 2))
    return Score(value, error, loss, rows, fold, outputs, sharpness)


def recall(outputs: Floats, targets: Floats) -> Floats:
    """Return the share of each target's variance that is explained. Chance earns nothing."""
    missed = np.mean((outputs - targets) ** 2, axis=0) / (targets.var(axis=0) + 1e-300)
    return np.asarray((1 - missed).clip(0))


def probabilities(outputs: Floats, sharpness: float) -> Floats:
    from scipy.special import softmax

    return np.asarray(softmax(sharpness * outputs, axis=-1))


def _calibrated(outputs: Floats, labels: Integers) -> tuple[float, float]:
    """Return the likeliest sharpness, and the log loss that it leaves."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # As if one more row had been wrong, so that a few right ones do not make for certainty.
    smoothing = 1 / (len(labels) + 1)

    def log_loss(power: float) -> float:
        logs = log_softmax(math.exp(power) * outputs, axis=1)
        return float(
            -(1 - smoothing) * logs[np.arange(len(labels)), labels].mean() - smoothing * logs.mean()
        )

    best = minimize_scalar(log_loss, bounds=(-3, 6), method="bounded")
    return math.exp(best.x), float(best.fun)


def cross_validate(
    states: States,
    task: Task,
    fold: Integers,
    penalty: float | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> tuple[Score, Trainer]:
    """Each fold is tested by a readout of all others or, in a series, of those before it.

    `check_cancelled` may raise, to cancel.
    """
    wanted = task.wanted()
    trainer, outputs = trainer_for(states, wanted, penalty), np.zeros_like(wanted)
    readouts = []
    for number in range(fold.max() + 1):
        check_cancelled()
        readouts.append(trainer.fit(task.trained_for(fold, number)))
    for rows, chunk in states.chunks():
        for number in set(fold[rows].tolist()) - {ALWAYS_TRAINED}:
            test = fold[rows] == number
            outputs[rows][test] = readouts[number].scores(chunk[test])
    tested = np.flatnonzero(fold != ALWAYS_TRAINED)
    return score_of(task, tested, fold[tested], outputs[tested]), trainer
