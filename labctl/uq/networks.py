"""The five networks of "Towards Reliable Parameter Extraction in MEMS Final Module Testing Using
Bayesian Inference". Each takes a channel for every segment, and targets of unit variance.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .methods import Options

_MIXTURE = 3
_POSITIONS = 6
_LONGEST = 128
# Six targets of four variables lie on a surface, where a flow's density would have no bound.
_THICKNESS = 0.005


class Network(nn.Module):
    """A residual network's features, and a head that each method has of its own."""

    def __init__(self, targets: int, options: Options) -> None:
        super().__init__()
        width, self.targets, self.options = options.width, targets, options
        self.body = nn.Sequential(
            nn.Conv1d(options.segments, width, 8, stride=4, padding=2),
            _Residual(width),
            nn.AvgPool1d(2, ceil_mode=True),
            _Residual(width),
            nn.AdaptiveAvgPool1d(_POSITIONS),
            nn.Flatten(),
            nn.Dropout(options.dropout),
            nn.Linear(_POSITIONS * width, 2 * width),
        )

    def features(self, x: Tensor) -> Tensor:
        channels = x.reshape(len(x), self.options.segments, -1)
        if not 8 <= channels.shape[-1] <= _LONGEST:
            channels = functional.adaptive_avg_pool1d(channels, _LONGEST)
        return torch.as_tensor(self.body(channels))

    def loss(self, features: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    def one_pass(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """A mean, and the variance about it."""
        raise NotImplementedError

    def divergence(self) -> Tensor | float:
        """Of the weights from their prior."""
        return sum(layer.divergence() for layer in self.modules() if isinstance(layer, _Bayesian))


class Regressor(Network):
    """ResNet, BNN, MDN and PBNN: weights that are fixed or drawn, and a point or a mixture."""

    def __init__(self, targets: int, options: Options) -> None:
        super().__init__(targets, options)
        self.is_random = options.method in ("bnn", "pbnn")
        self.is_mixture = options.method in ("mdn", "pbnn")
        layer, hidden = _Bayesian if self.is_random else nn.Linear, 2 * options.width
        outputs = _MIXTURE * (2 * targets + 1) if self.is_mixture else targets
        self.head = nn.Sequential(layer(hidden, hidden), nn.SiLU(), layer(hidden, outputs))

    def loss(self, features: Tensor, y: Tensor) -> Tensor:
        if not self.is_mixture:
            return torch.sum((self.head(features) - y) ** 2, dim=1).mean()
        log_share, mean, log_deviation = self._mixture(features)
        surprise = 0.5 * ((y[:, None] - mean) / log_deviation.exp()) ** 2 + log_deviation
        return -torch.logsumexp(log_share - surprise.sum(2, keepdim=True), 1).mean()

    def one_pass(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if not self.is_mixture:
            return (mean := self.head(features)), torch.zeros_like(mean)
        log_share, means, log_deviation = self._mixture(features)
        mean = (log_share.exp() * means).sum(1)
        # The paper's Eq. 6, which needs the squared deviation in its first sum.
        variance = (2 * log_deviation).exp() + (means - mean[:, None]) ** 2
        return mean, (log_share.exp() * variance).sum(1)

    def _mixture(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.head(features).reshape(len(features), _MIXTURE, -1)
        share, mean, spread = outputs.split([1, self.targets, self.targets], dim=2)
        return share.log_softmax(1), mean, functional.softplus(spread + 6) - 6


class BayesFlow(Network):
    """The features are its summary, on which a chain of affine couplings is conditioned."""

    is_random = True

    def __init__(self, targets: int, options: Options) -> None:
        from zuko.flows import NICE

        super().__init__(targets, options)
        hidden = 2 * options.width
        self.flow: Any = NICE(targets, hidden, 4, hidden_features=[hidden], activation=nn.SiLU)

    def loss(self, features: Tensor, y: Tensor) -> Tensor:
        return torch.as_tensor(
            -self.flow(features).log_prob(y + _THICKNESS * torch.randn_like(y))
        ).mean()

    def one_pass(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return (drawn := self.flow(features).sample()), torch.zeros_like(drawn)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (nn.Conv1d(width, width, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.SiLU(), first, nn.SiLU(), second)

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(x + self.branch(x))


class _Bayesian(nn.Linear):
    """A Gaussian for each weight, with a standard normal prior. It draws the outputs directly."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.log_deviation = nn.Parameter(torch.full_like(self.weight, -5.0))

    def forward(self, x: Tensor) -> Tensor:
        variance = functional.linear(x * x, (2 * self.log_deviation).exp())
        return super().forward(x) + (variance + 1e-12).sqrt() * torch.randn_like(variance)

    def divergence(self) -> Tensor:
        """The mean over the weights, as the paper's weight of 0.1 expects."""
        squares = self.weight**2 + (2 * self.log_deviation).exp()
        return torch.mean(0.5 * squares - self.log_deviation - 0.5)


def network_for(targets: int, options: Options) -> Regressor | BayesFlow:
    return (BayesFlow if options.method == "bayesflow" else Regressor)(targets, options)
