"""A small network that corrects a linear estimate, and says how far it may be off."""

import torch
from torch import Tensor, nn

_WIDTH = 64


class GaussianNetwork(nn.Module):
    """From a whitened summary to the mean and log standard deviation of each residual."""

    def __init__(self, inputs: int, targets: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, _WIDTH),
            nn.SiLU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.SiLU(),
            nn.Linear(_WIDTH, 2 * targets),
        )

    def forward(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = self.layers(summary).chunk(2, dim=-1)
        return mean, log_deviation

    def loss(self, summary: Tensor, residual: Tensor) -> Tensor:
        """The negative log likelihood, up to a constant."""
        mean, log_deviation = self(summary)
        return torch.mean(0.5 * ((residual - mean) / log_deviation.exp()) ** 2 + log_deviation)
