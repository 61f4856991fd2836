"""What an extractor needs to know of a device and its test, and what it computes from that.

A row of "variables" holds a part's own variables, and then the bench's errors.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError

from .estimators import Labelled, blocks

_ITERATIONS = 20
# These two are in standard deviations of the lot.
_DIFFERENCE_STEP, _LONGEST_STEP = 1e-3, 6.0


class DeviceModel(Protocol):
    """A device under one test. Its derivatives are taken by finite differences."""

    name: str
    target_units: dict[str, str]
    part_variables: dict[str, tuple[float, float]]
    """The mean and the standard deviation of each variable that differs between parts."""
    factors: frozenset[str]
    """The part variables that stay positive, but that a fault may change by any factor."""
    bench_errors: dict[str, tuple[float, float]]
    """The known value and the tolerance of each error that all parts on a bench share.

    A tolerance is used as a standard deviation, which also covers a bench at all its bounds.
    """
    constants: dict[str, float]
    """An extractor refuses a bench whose model differs in one of these."""
    shape: tuple[int, int]
    """The number of segments in a transient, and the number of samples in a segment."""
    rate: float
    volts: float
    noise: float
    hum: float
    """The standard deviation of noise that is so slow that it shifts each segment as a whole."""

    def transients(self, parts: Floats, errors: Floats) -> Floats:
        """Simulate a noise-free transient for each row of part variables and of bench errors."""

    def targets(self, parts: Floats) -> Floats:
        """Compute the targets for each row of part variables."""

    def is_valid(self, parts: Floats) -> Flags:
        """Tell for each row whether such a part can exist, and can be simulated."""

    def description(self) -> dict[str, Any]:
        """Return the model's settings as JSON's types, to be stored with an extractor."""


class PartFit(NamedTuple):
    """The model as fitted to transients. Each array has a row for each part."""

    variables: Floats
    covariance: Floats
    estimate: Floats
    deviation: Floats
    residuals: Floats
    converged: Flags


def prior(model: DeviceModel, widening: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """Return the variables' means and standard deviations. `widening` scales those of a part."""
    means, spreads = np.array([*model.part_variables.values(), *model.bench_errors.values()], "d").T
    spreads[: len(model.part_variables)] *= widening
    return means, spreads


def is_factor(model: DeviceModel) -> Flags:
    return np.array([name in model.factors for name in model.part_variables])


def check_covers(model: DeviceModel, bench: DeviceModel) -> None:
    """Refuse a bench with another device, or with larger errors than the model allows for."""
    other = [name for name, value in model.constants.items() if bench.constants.get(name) != value]
    if model.name != bench.name or other:
        what = (
            f"a device with another {', '.join(other)}" if model.name == bench.name else model.name
        )
        raise InputError(fields={"extractor": f"it was trained for {what}"})
    lacking = []
    for name, (value, tolerance) in bench.bench_errors.items():
        centre, covered = model.bench_errors.get(name, (0, 0))
        if abs(value - centre) + tolerance > 1.001 * covered + 1e-12:
            lacking.append(name)
    if names := ", ".join(lacking + ["hum"] * (bench.hum > 1.001 * model.hum)):
        reason = f"it does not cover this set-up's errors in {names}: train one on this bench"
        raise InputError(fields={"extractor": reason})


def simulate(model: DeviceModel, variables: Floats) -> Floats:
    own = len(model.part_variables)
    return model.transients(variables[:, :own], variables[:, own:])


def draw_parts(
    model: DeviceModel, count: int, rng: np.random.Generator, widening: float = 1.0
) -> Labelled:
    """Simulate random parts with noise, each on another bench within the tolerances."""
    (means, spreads), (segments, samples) = prior(model, widening), model.shape
    variables = rng.normal(means, spreads, (count, len(means)))
    if not model.is_valid(parts := variables[:, : len(model.part_variables)]).all():
        raise InputError("the spreads in the model give parts that cannot exist")
    transients = np.empty((count, segments * samples))
    for block in blocks(count):
        exact = simulate(model, variables[block])
        transients[block] = exact + model.noise * rng.standard_normal(exact.shape, np.float32)
    if model.hum:
        by_segment = transients.reshape(-1, samples)
        by_segment += rng.normal(0, model.hum, (len(by_segment), 1))
    return Labelled(transients, model.targets(parts))


def whiten(model: DeviceModel, transients: Floats) -> Floats:
    """Shrink each segment's mean, so that hum and noise together become white noise."""
    if not model.hum:
        return transients
    segments = transients.reshape(-1, samples := model.shape[1])
    kept = (1 + samples * (model.hum / model.noise) ** 2) ** -0.5
    shrunk = segments - (1 - kept) * segments.mean(axis=1, keepdims=True)
    return np.asarray(shrunk).reshape(transients.shape)


def fit_parts(model: DeviceModel, transients: Floats, widening: Floats | float = 1.0) -> PartFit:
    """Find each part's maximum a posteriori variables by Gauss-Newton, at the part's own noise."""
    (means, spreads), count, own = prior(model, widening), len(transients), len(is_factor(model))
    free, factors = np.flatnonzero(spreads), np.flatnonzero(is_factor(model))
    transients, units = whiten(model, transients), prior(model)[1][free]
    precision = (units / spreads[free]) ** 2
    shifts = np.zeros((len(free) + 1, len(means)))
    shifts[1:, free] = np.diag(_DIFFERENCE_STEP * units)
    variables, residuals = np.tile(means, (count, 1)), np.empty_like(transients, float)
    hessians, active = np.empty((count, len(free), len(free))), np.arange(count)
    for _ in range(_ITERATIONS):
        nearby = (variables[active, np.newaxis] + shifts).reshape(-1, len(means))
        curves = whiten(model, simulate(model, nearby)).reshape(len(active), len(shifts), -1)
        errors = transients[active] - curves[:, 0]
        jacobian = (curves[:, 1:] - curves[:, :1]) / _DIFFERENCE_STEP
        variance = np.mean(errors**2, axis=1, keepdims=True).clip(model.noise**2)
        hessian = jacobian @ jacobian.mT / variance[..., np.newaxis] + np.diag(precision)
        from_mean = (variables[active] - means)[:, free] / units
        gradient = (jacobian @ errors[..., np.newaxis])[..., 0] / variance - precision * from_mean
        step = np.linalg.solve(hessian, gradient[..., np.newaxis])[..., 0]
        hessians[active] = hessian
        residuals[active] = errors - (step[:, np.newaxis] @ jacobian)[:, 0]
        moved, longest = variables[active], np.full(step.shape, _LONGEST_STEP)
        # A factor at most doubles or loses 60% in one step, and so never passes zero.
        share = np.where(step[:, factors] > 0, 1, 0.6)
        longest[:, factors] = moved[:, factors] / units[factors] * share
        moved[:, free] += units * step / (np.abs(step) / longest).max(1, keepdims=True).clip(1)
        valid = model.is_valid(moved[:, :own])
        variables[active[valid]] = moved[valid]
        hessians[active[~valid]] = np.nan
        if not len(active := active[valid & (np.sum(step * gradient, axis=1) > 0.5)]):
            break
    converged = np.isfinite(hessians[:, 0, 0])
    converged[active] = False
    covariance = np.zeros((count, len(means), len(means)))
    covariance[:, free[:, None], free] = np.linalg.inv(hessians) * np.outer(units, units)
    # The covariance is propagated linearly from the part's variables to its targets.
    nearby = (variables[:, np.newaxis] + shifts)[:, : own + 1, :own]
    targets = model.targets(nearby.reshape(-1, own)).reshape(count, own + 1, -1)
    jacobian = (targets[:, 1:] - targets[:, :1]) / (_DIFFERENCE_STEP * units[:own, np.newaxis])
    deviation = np.sqrt(np.sum(jacobian * (covariance[:, :own, :own] @ jacobian), axis=1))
    return PartFit(variables, covariance, targets[:, 0], deviation, residuals, converged)
