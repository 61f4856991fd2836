"""The five networks of "Towards Reliable Parameter Extraction in MEMS Final Module Testing Using
Bayesian Inference", and the training loop that they share. It uses a GPU if there is one.

Each network takes a channel for every segment, and targets of unit variance.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from labctl.core.arrays import Floats
from labctl.core.errors import LabctlError
from labctl.core.threads import one_torch_thread

from .estimators import CheckCancelled, Labelled, Options, Prediction, blocks, by_blocks

_BATCH, _CHECKS, _MOST_CHECKED = 64, 40, 1000
_VALIDATION = 0.15
_WIDEST_ON_ONE_THREAD = 64
_MOST_ROWS = 1 << 15
_SCALES = ("x_mean", "x_scale", "y_mean", "y_scale")
_MIXTURE = 3
_POSITIONS = 6
_LONGEST = 128
# Six targets of four variables lie on a surface, where a flow's density would have no bound.
_JITTER = 0.005


class Network(nn.Module):
    """A residual network computes features, and each method adds its own head."""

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
        """Return a mean, and the variance about it."""
        raise NotImplementedError

    def divergence(self) -> Tensor | float:
        """Return the KL divergence of the weights from their prior."""
        return sum(layer.divergence() for layer in self.modules() if isinstance(layer, _Bayesian))


class Regressor(Network):
    """ResNet, BNN, MDN and PBNN have fixed or random weights, and give a point or a mixture."""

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
        nll = 0.5 * ((y[:, None] - mean) / log_deviation.exp()) ** 2 + log_deviation
        return -torch.logsumexp(log_share - nll.sum(2, keepdim=True), 1).mean()

    def one_pass(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if not self.is_mixture:
            return (mean := self.head(features)), torch.zeros_like(mean)
        log_share, means, log_deviation = self._mixture(features)
        mean = (log_share.exp() * means).sum(1)
        # This is the paper's Eq. 6, which needs the squared deviation in its first sum.
        variance = (2 * log_deviation).exp() + (means - mean[:, None]) ** 2
        return mean, (log_share.exp() * variance).sum(1)

    def _mixture(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.head(features).reshape(len(features), _MIXTURE, -1)
        share, mean, spread = outputs.split([1, self.targets, self.targets], dim=2)
        return share.log_softmax(1), mean, functional.softplus(spread + 6) - 6


class BayesFlow(Network):
    """BayesFlow conditions a chain of affine couplings on the features."""

    is_random = True

    def __init__(self, targets: int, options: Options) -> None:
        from zuko.flows import NICE

        super().__init__(targets, options)
        hidden = 2 * options.width
        self.flow: Any = NICE(targets, hidden, 4, hidden_features=[hidden], activation=nn.SiLU)

    def loss(self, features: Tensor, y: Tensor) -> Tensor:
        return torch.as_tensor(
            -self.flow(features).log_prob(y + _JITTER * torch.randn_like(y))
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
    """Each weight is a Gaussian with a standard normal prior. The outputs are drawn directly."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.log_deviation = nn.Parameter(torch.full_like(self.weight, -5.0))

    def forward(self, x: Tensor) -> Tensor:
        variance = functional.linear(x * x, (2 * self.log_deviation).exp())
        return super().forward(x) + (variance + 1e-12).sqrt() * torch.randn_like(variance)

    def divergence(self) -> Tensor:
        """Take the mean over the weights, as the paper's weight of 0.1 expects."""
        squares = self.weight**2 + (2 * self.log_deviation).exp()
        return torch.mean(0.5 * squares - self.log_deviation - 0.5)


def _new_network(targets: int, options: Options) -> Regressor | BayesFlow:
    return (BayesFlow if options.method == "bayesflow" else Regressor)(targets, options)


@dataclass(frozen=True)
class NetworkPredictor:
    network: Regressor | BayesFlow
    x_mean: Floats
    x_scale: Floats
    y_mean: Floats
    y_scale: Floats

    def __call__(self, transients: Floats, passes: int | None = None, seed: int = 0) -> Prediction:
        network, found = self.network.eval(), []
        passes = (passes or network.options.passes) if network.is_random else 1
        with _seeded(seed), _threads_for(network.options), torch.inference_mode():
            scaled = _scaled(transients, self.x_mean, self.x_scale)
            for x in torch.split(scaled, _MOST_ROWS // passes + 1):
                passed = network.one_pass(network.features(x).repeat(passes, 1))
                means, variances = (each.reshape(passes, len(x), -1) for each in passed)
                between = means.var(0, correction=min(1, passes - 1))
                found.append(torch.stack([means.mean(0), variances.mean(0), between]))
        mean, within, between = torch.cat(found, 1).double().cpu().numpy()
        if network.options.method == "bayesflow":
            within, between = between, within
        # A plain ResNet has no spread. Calibration makes one of any constant.
        within += network.options.method == "resnet"
        return Prediction(
            self.y_mean + self.y_scale * mean, *(self.y_scale**2 * np.array([within, between]))
        )

    def arrays(self) -> dict[str, Floats]:
        weights = {name: each.cpu().numpy() for name, each in self.network.state_dict().items()}
        return weights | {name: getattr(self, name) for name in _SCALES}

    @classmethod
    def restore(cls, arrays: Mapping[str, Floats], options: Options) -> Self:
        network = _new_network(len(arrays["y_mean"]), options)
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        return cls(network.to(_device()), *(arrays[name] for name in _SCALES))

    @classmethod
    def fit(cls, data: Labelled, options: Options, check_cancelled: CheckCancelled) -> Self:
        """Keep the weights that did best on parts that were set aside, as early stopping does."""
        transients, targets = data
        x_mean, y_mean = transients.mean(axis=0), targets.mean(axis=0)
        powers = by_blocks(lambda rows: np.mean((rows - x_mean) ** 2, axis=1), transients)
        x_scale, y_scale = np.atleast_1d(np.sqrt(powers.mean()) or 1), targets.std(axis=0)
        x, y = _scaled(transients, x_mean, x_scale), _scaled(targets, y_mean, y_scale)
        aside = min(max(1, round(_VALIDATION * len(x))), _MOST_CHECKED)
        with _seeded(options.seed), _threads_for(options):
            network = _new_network(y.shape[1], options).to(_device())
            optimiser = torch.optim.Adam(network.parameters(), fused=True)
            schedule = torch.optim.lr_scheduler.OneCycleLR(
                optimiser,
                options.learning_rate,
                options.steps,
                pct_start=max(0.1, 3 / options.steps),
            )
            best, kept = np.inf, None
            for step in range(options.steps, 0, -1):
                check_cancelled()
                batch = torch.randint(aside, len(x), (_BATCH,), device=x.device)
                loss = network.train().loss(network.features(x[batch]), y[batch])
                optimiser.zero_grad()
                torch.autograd.backward(loss + options.kl_weight * network.divergence())
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimiser.step()
                schedule.step()
                if (step - 1) % max(1, options.steps // _CHECKS) == 0:
                    with torch.no_grad():
                        validation_loss = float(
                            network.eval().loss(network.features(x[:aside]), y[:aside])
                        )
                    if validation_loss < best:
                        best, kept = validation_loss, deepcopy(network.state_dict())
        if kept is None:
            raise LabctlError("the training diverged: lower learning_rate")
        network.load_state_dict(kept)
        return cls(network, x_mean, x_scale, y_mean, y_scale)


def _device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _scaled(values: Floats, mean: Floats, scale: Floats) -> Tensor:
    scaled = np.empty(values.shape, np.float32)
    for block in blocks(len(values)):
        scaled[block] = (values[block] - mean) / scale
    return torch.as_tensor(scaled, device=_device())


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def _threads_for(options: Options) -> AbstractContextManager[None]:
    return nullcontext() if options.width > _WIDEST_ON_ONE_THREAD else one_torch_thread()
