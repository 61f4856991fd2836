"""A trained extractor: principal components, a linear estimate, and a network's correction."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import torch

from labctl.core.arrays import Flags, Floats

from .network import GaussianNetwork

_NETWORK = "network."


@dataclass(frozen=True)
class Extraction:
    """A row for each part, with 95% intervals. A row is NaN where the part is not `familiar`."""

    estimate: Floats
    low: Floats
    high: Floats
    familiar: Flags
    """Whether the transient looks like those that the extractor learned from."""
    linear_estimate: Floats
    """The simplest baseline: a linear fit to the same summary, on parts like those to come."""


@dataclass(frozen=True)
class Summary:
    """The few principal components of the transients that stand above the noise."""

    mean: Floats
    components: Floats
    scales: Floats

    def __call__(self, transients: Floats) -> Floats:
        return (transients - self.mean) @ self.components / self.scales

    def strangeness(self, transients: Floats) -> Floats:
        """The power that the components miss, then the distance along the first 1, 2, ... of them.

        The leading components are nearly Gaussian, so their limits can be much the tightest.
        """
        summary = self(transients)
        missed = transients - self.mean - (summary * self.scales) @ self.components.T
        return np.column_stack([np.mean(missed**2, axis=1), np.cumsum(summary**2, axis=1)])


@dataclass(frozen=True)
class Extractor:
    summary: Summary
    network: GaussianNetwork
    linear: Floats
    """Weights of the summary, then a row of intercepts."""
    baseline: Floats
    residual_scales: Floats
    half_widths: Floats
    """Of the intervals, in the network's standard deviations."""
    strangeness_limits: Floats

    def __call__(self, transients: Floats) -> Extraction:
        estimate, deviation = self.predict(transients)
        linear = _affine(self.summary(transients), self.baseline)
        familiar = (
            np.max(self.summary.strangeness(transients) / self.strangeness_limits, axis=1) <= 1
        )
        estimate[~familiar] = np.nan
        reach = self.half_widths * deviation
        return Extraction(estimate, estimate - reach, estimate + reach, familiar, linear)

    def predict(self, transients: Floats) -> tuple[Floats, Floats]:
        """The estimate, and its uncalibrated standard deviation."""
        summary = self.summary(transients)
        with torch.inference_mode():
            mean, log_deviation = self.network(torch.as_tensor(summary, dtype=torch.float32))
        linear = _affine(summary, self.linear)
        scales = self.residual_scales
        return linear + scales * mean.numpy(), scales * log_deviation.exp().numpy()

    def to_arrays(self) -> dict[str, Floats]:
        """Plain arrays, so that a stored extractor is data and never code."""
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        weights = {_NETWORK + k: tensor.numpy() for k, tensor in self.network.state_dict().items()}
        return own | vars(self.summary) | weights

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> "Extractor":
        summary = Summary(*(arrays[field.name] for field in fields(Summary)))
        network = GaussianNetwork(len(summary.scales), len(arrays["half_widths"]))
        network.load_state_dict(
            {k: torch.tensor(arrays[_NETWORK + k]) for k in network.state_dict()}
        )
        return cls(summary, network, *(arrays[field.name] for field in fields(cls)[2:]))


def _affine(summary: Floats, weights: Floats) -> Floats:
    return np.asarray(summary @ weights[:-1] + weights[-1])
