"""Trains an extractor on labelled transients, and calibrates it on some that it never saw."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from labctl.core.arrays import Floats

from .extractor import Extractor, Summary
from .network import GaussianNetwork

_LEVEL = 0.95
_MOST_COMPONENTS = 16
_STEPS = 8000
_BATCH = 256
_LEARNING_RATE = 1e-2
# How much stranger than the strangest calibration part a part may be.
_STRANGENESS_MARGIN = 1.2


class Labelled(NamedTuple):
    """A row of each for every part."""

    transients: Floats
    targets: Floats


def train_extractor(
    training: Labelled,
    calibration: Labelled,
    seed: int = 0,
    on_step: Callable[[], None] = lambda: None,
) -> Extractor:
    """`calibration` is like the parts to come: it sets the intervals and what counts as familiar.

    `training` should spread more widely, so that no familiar part needs an extrapolation.
    `on_step` may raise, to cancel.
    """
    summary = _principal_components(training.transients)
    inputs = summary(training.transients)
    linear, residuals = _fit_linear(inputs, training.targets)
    baseline, _ = _fit_linear(summary(calibration.transients), calibration.targets)
    scales = residuals.std(axis=0)
    network = _fit_network(inputs, residuals / scales, seed, on_step)
    limits = summary.strangeness(calibration.transients).max(axis=0) * _STRANGENESS_MARGIN
    raw = Extractor(summary, network, linear, baseline, scales, np.ones(len(scales)), limits)
    return _calibrated(raw, *calibration)


def _principal_components(transients: Floats) -> Summary:
    powers, vectors = np.linalg.eigh(np.cov(transients, rowvar=False))
    # Pure noise spreads its eigenvalues up to this edge (Marchenko-Pastur).
    edge = np.median(powers) * (1 + math.sqrt(transients.shape[1] / len(transients))) ** 2
    count = min(max(int(np.sum(powers > 1.05 * edge)), 1), _MOST_COMPONENTS)
    leading = np.argsort(powers)[::-1][:count]
    return Summary(transients.mean(axis=0), vectors[:, leading], np.sqrt(powers[leading]))


def _fit_linear(inputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The weights, with the intercepts last, and the residuals."""
    design = np.column_stack([inputs, np.ones(len(inputs))])
    weights = np.linalg.lstsq(design, targets)[0]
    return weights, targets - design @ weights


def _fit_network(
    inputs: Floats, residuals: Floats, seed: int, on_step: Callable[[], None]
) -> GaussianNetwork:
    x, y = (torch.as_tensor(array, dtype=torch.float32) for array in (inputs, residuals))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = GaussianNetwork(x.shape[1], y.shape[1])
        batches = torch.randint(len(x), (_STEPS, _BATCH))
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, _STEPS)
    for batch in batches:
        on_step()
        optimiser.zero_grad()
        torch.autograd.backward(network.loss(x[batch], y[batch]))
        optimiser.step()
        schedule.step()
    return network


def _calibrated(extractor: Extractor, transients: Floats, targets: Floats) -> Extractor:
    """Split conformal prediction: each interval is as wide as 95% of held-out parts need."""
    estimate, deviation = extractor.predict(transients)
    misses = np.sort(np.abs(estimate - targets) / deviation, axis=0)
    rank = math.ceil(_LEVEL * (len(misses) + 1))
    return replace(extractor, half_widths=misses[rank - 1])
