"""Trains an extractor on labelled transients, and calibrates it on some that it never saw."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from labctl.core.arrays import Floats

from .extractor import Extractor, Summary
from .network import GaussianNetwork

_LEVEL = 0.95
_CALIBRATION_SHARE = 0.2
_MOST_COMPONENTS = 16
_STEPS = 4000
_BATCH = 256
_LEARNING_RATE = 1e-2
# How much stranger than the strangest training part a part may be.
_STRANGENESS_MARGINS = (1.3, 1.5)


def train_extractor(
    transients: Floats, targets: Floats, seed: int = 0, on_step: Callable[[], None] = lambda: None
) -> Extractor:
    """Rows are parts in random order. `on_step` may raise, to cancel."""
    split = round(len(transients) * (1 - _CALIBRATION_SHARE))
    summary = _principal_components(transients[:split])
    inputs = summary(transients[:split])
    design = np.column_stack([inputs, np.ones(split)])
    linear = np.linalg.lstsq(design, targets[:split])[0]
    residuals = targets[:split] - design @ linear
    scales = residuals.std(axis=0)
    network = _fit_network(inputs, residuals / scales, seed, on_step)
    limits = summary.strangeness(transients).max(axis=0) * _STRANGENESS_MARGINS
    raw = Extractor(summary, network, linear, scales, np.ones(targets.shape[1]), limits)
    return _calibrated(raw, transients[split:], targets[split:])


def _principal_components(transients: Floats) -> Summary:
    powers, vectors = np.linalg.eigh(np.cov(transients, rowvar=False))
    # Pure noise spreads its eigenvalues up to this edge (Marchenko-Pastur).
    edge = np.median(powers) * (1 + math.sqrt(transients.shape[1] / len(transients))) ** 2
    count = min(max(int(np.sum(powers > 1.05 * edge)), 1), _MOST_COMPONENTS)
    return Summary(transients.mean(axis=0), vectors[:, -count:].copy(), np.sqrt(powers[-count:]))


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
    _, estimate, deviation = extractor.predict(transients)
    misses = np.sort(np.abs(estimate - targets) / deviation, axis=0)
    rank = math.ceil(_LEVEL * (len(misses) + 1))
    return replace(extractor, half_widths=misses[rank - 1])
