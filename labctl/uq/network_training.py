"""The one training loop of the networks, and their predictions. It uses a GPU if there is one."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from labctl.core.arrays import Floats
from labctl.core.errors import LabctlError
from labctl.core.threads import one_torch_thread

from .blocks import blocks, by_blocks
from .methods import Labelled, Options, Poll, Prediction
from .networks import BayesFlow, Regressor, network_for

_BATCH, _CHECKS, _MOST_CHECKED = 64, 40, 1000
_VALIDATION = 0.15
_WIDEST_ON_ONE_THREAD = 64
_MOST_ROWS = 1 << 15
_SCALES = ("x_mean", "x_scale", "y_mean", "y_scale")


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
        network = network_for(len(arrays["y_mean"]), options)
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        return cls(network.to(_device()), *(arrays[name] for name in _SCALES))

    @classmethod
    def fit(cls, data: Labelled, options: Options, poll: Poll) -> Self:
        """It keeps the weights that did best on parts set aside, which is its early stopping."""
        transients, targets = data
        x_mean, y_mean = transients.mean(axis=0), targets.mean(axis=0)
        powers = by_blocks(lambda rows: np.mean((rows - x_mean) ** 2, axis=1), transients)
        x_scale, y_scale = np.atleast_1d(np.sqrt(powers.mean()) or 1), targets.std(axis=0)
        x, y = _scaled(transients, x_mean, x_scale), _scaled(targets, y_mean, y_scale)
        aside = min(max(1, round(_VALIDATION * len(x))), _MOST_CHECKED)
        with _seeded(options.seed), _threads_for(options):
            network = network_for(y.shape[1], options).to(_device())
            optimiser = torch.optim.Adam(network.parameters(), fused=True)
            schedule = torch.optim.lr_scheduler.OneCycleLR(
                optimiser,
                options.learning_rate,
                options.steps,
                pct_start=max(0.1, 3 / options.steps),
            )
            best, kept = np.inf, None
            for step in range(options.steps, 0, -1):
                poll()
                batch = torch.randint(aside, len(x), (_BATCH,), device=x.device)
                loss = network.train().loss(network.features(x[batch]), y[batch])
                optimiser.zero_grad()
                torch.autograd.backward(loss + options.kl_weight * network.divergence())
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                optimiser.step()
                schedule.step()
                if (step - 1) % max(1, options.steps // _CHECKS) == 0:
                    with torch.no_grad():
                        seen = float(network.eval().loss(network.features(x[:aside]), y[:aside]))
                    if seen < best:
                        best, kept = seen, deepcopy(network.state_dict())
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
