"""Measures a bench's errors, from its shorted input and from parts whose targets are known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from labctl.core.arrays import Floats
from labctl.core.errors import InputError, LabctlError
from labctl.readers import Table, naming_column
from labctl.readers.headings import plain

from .device_model import DeviceModel, prior, simulate, whiten
from .part_tables import identifiers, known_values
from .verdicts import WORST_MISFIT, noise_and_misfit

# The prior is this many tolerances wide, so that a bench outside them is still measured as it is.
_BENCH_PRIOR = 4.0
# A fitted error of the bench stays within this many widths of its prior.
_BENCH_BOUND = 5.0
# These two are in standard deviations of the lot.
_PART_PRIOR, _DIFFERENCE_STEP = 10.0, 1e-4
_ITERATIONS, _HALVINGS, _LEAST_GAIN = 30, 10, 1e-4
_WORST_Z_SCORE = 4.5


class ShortedInput(NamedTuple):
    offset: float
    offset_error: float
    noise: float
    hum: float

    @classmethod
    def measure(cls, segments: Floats) -> Self:
        """Analyse a record of the shorted input, which has a row for each segment."""
        noise = np.sqrt(segments.var(axis=1, ddof=1).mean())
        hum = np.sqrt(max(0, segments.mean(axis=1).var(ddof=1) - noise**2 / segments.shape[1]))
        # Hum and drift do not average away as white noise does, so ten stretches give the error.
        error = segments.reshape(10, -1).mean(axis=1).std(ddof=1) / 3
        return cls(segments.mean(), error, noise, hum)


class References:
    """The known targets of reference parts, and their standard errors."""

    def __init__(self, model: DeviceModel, table: Table | None, relative_error: float) -> None:
        """Where the table states no error, it is `relative_error` times the lot's spread."""
        means, spreads = np.array(list(model.part_variables.values())).T
        lot = model.targets(np.random.default_rng(0).normal(means, spreads, (2000, len(means))))
        self._units, self._table = model.target_units, table
        self._usual_errors, self.notes = relative_error * lot.std(axis=0), list[str]()
        if table:
            self._read(table, lot)

    def of_part(self, number: int, identifier: str, stated: Mapping[str, float]) -> Floats:
        """Return a row of values and one of errors. A table overrules what the handler `stated`."""
        if table := self._table:
            names = identifiers(table.columns, table.rows).tolist()
            if identifier and naming_column(table.columns) and identifier not in names:
                raise LabctlError(f"the table of references has no part {identifier}")
            return np.array(
                self._rows[names.index(identifier) if identifier in names else number - 1]
            )
        if np.isnan(values := [stated.get(name, np.nan) for name in self._units]).all():
            raise LabctlError(f"no value of part {number} is known: give a table as references")
        return np.array([values, self._usual_errors])

    def _read(self, table: Table, lot: Floats) -> None:
        # An error without a unit has the unit of its value.
        units = {f"{plain(each.name)}_error": each.unit for each in table.columns}
        columns = [replace(c, unit=c.unit or units.get(plain(c.name), "")) for c in table.columns]
        values, errors = (
            known_values(columns, {n + end: u for n, u in self._units.items()}, table.rows)
            for end in ("", "_error")
        )
        targets = ", ".join(self._units)
        if np.isnan(values).all(axis=1).any():
            reason = f"each row needs a value for one or more of {targets}"
            raise InputError(fields={"references": reason})
        if (is_far := (np.abs(values - lot.mean(axis=0)) > 10 * lot.std(axis=0)).any(axis=0)).any():
            name, unit = list(self._units.items())[is_far.argmax()]
            reason = f"{name} is far from the model's. Without a unit in its heading it is in "
            raise InputError(fields={"references": reason + (unit or "ratios")})
        self._rows = np.stack([values, np.where(errors > 0, errors, self._usual_errors)], axis=1)
        naming = naming_column(table.columns)
        unused = ", ".join(
            each.name
            for each in table.columns
            if each is not naming and plain(each.name).removesuffix("_error") not in self._units
        )
        self.notes = table.notes + [f"Not used: {unused}. The targets are {targets}."] * bool(
            unused
        )


class BenchFit(NamedTuple):
    errors: Floats
    deviations: Floats
    misfits: Floats
    """The misfit of each part's transient, which is about 1 where the model explains it."""
    z_scores: Floats
    """By how many of its standard errors each reference value differs from the fit."""


def calibrate_bench(
    model: DeviceModel, transients: Floats, references: Floats, measured: Mapping[str, float]
) -> BenchFit:
    """Fit the bench's errors, and refuse a fit that contradicts the model or a reference.

    `measured` gives the standard error of each bench error that has been measured directly.
    """
    centres, tolerances = np.array(list(model.bench_errors.values())).T
    names, widths = list(model.bench_errors), _BENCH_PRIOR * tolerances
    spreads = np.array([measured.get(name, widths[n]) for n, name in enumerate(names)])
    fit = fit_bench(model, spreads, transients, references[:, 0], references[:, 1])
    if (is_far := np.abs(fit.errors - centres) > 0.8 * _BENCH_BOUND * spreads).any():
        name = names[is_far.argmax()]
        raise LabctlError(f"the {name} is too far off to calibrate: correct it in the set-up")
    if fit.misfits[worst := fit.misfits.argmax()] > WORST_MISFIT:
        raise LabctlError(f"the set-up's model does not explain reference part {worst + 1}")
    if np.abs(fit.z_scores).max() > _WORST_Z_SCORE:
        part, target = divmod(int(np.abs(fit.z_scores).argmax()), len(model.target_units))
        raise LabctlError(
            f"the {list(model.target_units)[target]} of reference part {part + 1} disagrees with "
            "its transient and the other parts. Check its value, unit, error and place in the table"
        )
    return fit


def narrow_tolerance(
    name: str, error: float, deviation: float, stated: float, drift: float
) -> tuple[float, float, list[str]]:
    """Return the correction, the new tolerance and warnings. `drift` is a share of `stated`."""
    tolerance = float(np.hypot(2 * deviation, drift * stated))
    if abs(error) > stated + 2 * deviation:
        warning = f"The {name} is off by more than its stated tolerance. Earlier lots may be wrong."
        return error, tolerance, [warning]
    if tolerance > stated:
        return 0, stated, [f"These references do not narrow the {name}, so it stays as stated."]
    return error, tolerance, []


def fit_bench(
    model: DeviceModel, spreads: Floats, transients: Floats, references: Floats, errors: Floats
) -> BenchFit:
    """Fit all parts and the bench at once. `references` has NaN where a value is not known.

    The bench's prior is centred on the model's errors, and has the widths `spreads`.
    """
    known, own, (means, units) = np.isfinite(references), len(model.part_variables), prior(model)
    units[own:], counts = spreads, [own, len(spreads)]
    bounds = np.repeat([_PART_PRIOR, _BENCH_BOUND], counts)
    # Each part's row holds the bench's errors too, and so carries a share of their prior.
    weights = np.repeat([1 / _PART_PRIOR, len(transients) ** -0.5], counts)

    def residuals_at(scaled: Floats) -> Floats:
        variables = means + units * scaled
        of_samples = whiten(model, transients - simulate(model, variables)) / model.noise
        of_targets = np.where(known, (references - model.targets(variables[:, :own])) / errors, 0)
        return np.hstack([of_samples, of_targets, weights * scaled])

    residuals = residuals_at(scaled := np.zeros((len(transients), len(means))))
    for _ in range(_ITERATIONS):
        shifts = _DIFFERENCE_STEP * np.eye(len(means))
        differences = np.stack([residuals - residuals_at(scaled + each) for each in shifts], 1)
        step, covariance = _step(differences / _DIFFERENCE_STEP, residuals, scaled[0, own:])
        before = np.sum(residuals**2)
        for share in 0.5 ** np.arange(_HALVINGS):
            moved = (scaled + share * step).clip(-bounds, bounds)
            if np.sum((new := residuals_at(moved)) ** 2) < before:
                scaled, residuals = moved, new
                break
        if before - np.sum(residuals**2) < _LEAST_GAIN:
            break
    of_samples, z_scores = np.split(residuals[:, : -len(means)], [transients.shape[1]], axis=1)
    bench, deviations = (means + units * scaled[0])[own:], spreads * np.sqrt(np.diag(covariance))
    return BenchFit(bench, deviations, noise_and_misfit(of_samples, 1)[1], z_scores)


def _step(jacobian: Floats, residuals: Floats, bench: Floats) -> tuple[Floats, Floats]:
    """Return the Gauss-Newton step, and the covariance of the bench's errors.

    Parts share only the bench, so each one's own variables are eliminated first (Schur complement).
    """
    n = jacobian.shape[1] - len(bench)
    system = np.concatenate([jacobian @ jacobian.mT, jacobian @ residuals[..., np.newaxis]], axis=2)
    own = np.linalg.solve(system[:, :n, :n], system[:, :n, n:])
    shared = np.sum(system[:, n:, n:] - system[:, n:, :n] @ own, axis=0)
    covariance = np.linalg.inv(shared[:, :-1])
    of_bench = (bench + covariance @ shared[:, -1]).clip(-_BENCH_BOUND, _BENCH_BOUND) - bench
    of_parts = own[..., -1] - own[..., :-1] @ of_bench
    return np.hstack([of_parts, np.tile(of_bench, (len(of_parts), 1))]), covariance
