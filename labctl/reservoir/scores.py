"""How good a readout's outputs are, and how sure it may be of them."""

import math
from dataclasses import dataclass

import numpy as np

from labctl.core.arrays import Floats, Integers

from .task import Task


@dataclass(frozen=True)
class Score:
    value: float
    """Of the task's metric."""
    error: float
    """The standard error, from the spread over the folds."""
    loss: float
    """A smooth measure for comparing settings. Lower is better."""
    rows: Integers
    fold: Integers
    outputs: Floats
    """For each of those rows, from the readout that did not see it."""
    sharpness: float = math.nan
    """What turns outputs into calibrated probabilities."""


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
    sharpness, surprise = _calibrated(outputs, targets)
    # Once every row is right, only the outputs' own error still tells settings apart.
    loss = surprise + float(np.mean((outputs - task.wanted(rows)) ** 2))
    return Score(value, error, loss, rows, fold, outputs, sharpness)


def recall(outputs: Floats, targets: Floats) -> Floats:
    """The share of each target's variance that is explained. Chance earns nothing."""
    missed = np.mean((outputs - targets) ** 2, axis=0) / (targets.var(axis=0) + 1e-300)
    return np.asarray((1 - missed).clip(0))


def probabilities(outputs: Floats, sharpness: float) -> Floats:
    from scipy.special import softmax

    return np.asarray(softmax(sharpness * outputs, axis=-1))


def _calibrated(outputs: Floats, labels: Integers) -> tuple[float, float]:
    """The likeliest sharpness, and the mean surprise that it leaves."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # As if one more row had been wrong, so that a few right ones do not make for certainty.
    doubt = 1 / (len(labels) + 1)

    def surprise(power: float) -> float:
        logs = log_softmax(math.exp(power) * outputs, axis=1)
        return float(
            -(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean()
        )

    best = minimize_scalar(surprise, bounds=(-3, 6), method="bounded")
    return math.exp(best.x), float(best.fun)
