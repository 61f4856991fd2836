"""How the dimensions of parts scatter in production, and the limits that parts must meet."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from labctl.core import entries
from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.surrogates.predictive_distribution import shrunk_correlation
from labctl.surrogates.training_data import TrainingData
from labctl.surrogates.variables import Variable, VariableTable


def normal_draws(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """A scrambled Sobol sequence needs far fewer draws than random numbers do."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    uniform = qmc.Sobol(columns, seed=rng).random_base2((count - 1).bit_length())[:count]
    return np.asarray(ndtri(uniform.clip(1e-9, 1 - 1e-9)))


@dataclass(frozen=True)
class Process:
    """Dimensions are jointly normal, or uniform in `windows`. Categories come from `choices`."""

    centre: Floats
    spread: Floats
    correlation: Floats
    windows: dict[int, tuple[float, float]]
    choices: dict[int, Floats]
    estimated: dict[int, int] = field(default_factory=dict)
    """These dimensions have an uncertain centre and spread, estimated from so many samples."""

    @classmethod
    def measured(cls, x: Floats, category_counts: list[int]) -> "Process":
        numeric = np.array(category_counts) == 0
        correlation = np.eye(x.shape[1])
        correlation[np.ix_(numeric, numeric)] = shrunk_correlation(x[:, numeric])
        choices = {n: np.sort(x[:, n]) for n, count in enumerate(category_counts) if count}
        estimated = dict.fromkeys(np.flatnonzero(numeric).tolist(), len(x))
        return cls(x.mean(axis=0), x.std(axis=0, ddof=1), correlation, {}, choices, estimated)

    def scaled(self, factor: float) -> "Process":
        """Scale every spread and window about its centre."""
        windows = {}
        for n, (low, high) in self.windows.items():
            middle, half = (low + high) / 2, factor * (high - low) / 2
            windows[n] = middle - half, middle + half
        return replace(self, spread=factor * self.spread, windows=windows)

    def with_spread(self, dimension: int, size: float) -> "Process":
        spread = np.where(np.arange(len(self.spread)) == dimension, size, self.spread)
        windows = {n: window for n, window in self.windows.items() if n != dimension}
        return replace(self, spread=spread, windows=windows)

    def draw(self, normal: Floats) -> Floats:
        return self.complete(np.full((1, len(self.centre)), np.nan), normal).squeeze(0)

    def complete(self, parts: Floats, normal: Floats) -> Floats:
        """Draw the dimensions that are NaN in all the parts. The axes are part, draw, dimension."""
        from scipy.special import ndtr, stdtrit

        lacking = np.isnan(parts[0])
        known = ~lacking & (self.spread > 0)
        r = self.correlation
        slopes = np.linalg.solve(r[np.ix_(known, known)], r[np.ix_(known, lacking)])
        conditional = r[np.ix_(lacking, lacking)] - r[np.ix_(lacking, known)] @ slopes
        scatter = normal.copy()
        for n, samples in self.estimated.items():
            if lacking[n]:
                scatter[:, n] = stdtrit(samples - 1, ndtr(normal[:, n])) * np.sqrt(1 + 1 / samples)
        expected = (parts - self.centre)[:, known] / self.spread[known] @ slopes
        z = expected[:, None] + scatter[:, lacking] @ np.linalg.cholesky(conditional).T
        x = np.repeat(parts[:, None], len(normal), axis=1)
        x[..., lacking] = self.centre[lacking] + self.spread[lacking] * z
        for n, (low, high) in self.windows.items():
            if lacking[n]:
                x[..., n] = low + (high - low) * ndtr(normal[:, n])
        for n, values in self.choices.items():
            if lacking[n]:
                x[..., n] = values[(ndtr(normal[:, n]) * len(values)).astype(int)]
        return x


def read_process(
    table: VariableTable, data: TrainingData, nominal: str, spread: str, window: str
) -> Process:
    """Start from the process that the table shows, and apply what the parameters state."""
    measured = Process.measured(data.x, data.category_counts)
    positions = [each.position for each in data.inputs]
    centres, spreads, windows = measured.centre.copy(), measured.spread.copy(), {}

    def stated(field: str, text: str, form: str) -> Iterator[tuple[int, Variable, str]]:
        for name, value in entries.assignments(text, field, form).items():
            if (position := table.position(name, field)) not in positions:
                raise InputError(fields={field: f"{name} is not an input that varies in the table"})
            if (each := data.inputs[n := positions.index(position)]).levels:
                raise InputError(fields={field: f"{name} has categories, not sizes"})
            yield n, each, value

    for n, each, text in stated("nominal", nominal, "NAME=VALUE"):
        centres[n] = each.parse(text, "nominal")
    for n, each, text in stated("spread", spread, "NAME=DEVIATION"):
        if text.endswith("%") and each.unit != "%":
            spreads[n] = abs(centres[n]) * entries.number(text, "fraction", "spread")
        else:
            spreads[n] = each.parse(text, "spread")
        measured.estimated.pop(n, None)
        if spreads[n] < 0:
            raise InputError(fields={"spread": f"that of {each.name} cannot be negative"})
    for n, each, text in stated("window", window, "NAME=LOW..HIGH"):
        if spreads[n] != measured.spread[n]:
            raise InputError(fields={"window": f"{each.name} has a spread too: give one of them"})
        low, high = windows[n] = entries.span(text, each.unit, "window")
        if not np.isfinite(high - low):
            raise InputError(fields={"window": f"that of {each.name} needs both ends"})
        centres[n], spreads[n] = (low + high) / 2, (high - low) / np.sqrt(12)
    return replace(measured, centre=centres, spread=spreads, windows=windows)


def read_limits(spec: dict[str, str], data: TrainingData, notes: list[str]) -> Floats:
    """Give the least and the most that each response may be."""
    pairs = zip(spec.values(), data.responses, strict=True)
    limits = np.array([entries.span(text, each.unit, "spec") for text, each in pairs])
    for each, (least, most) in zip(data.responses, limits, strict=True):
        low, high = np.nanmin(each.values), np.nanmax(each.values)
        if high < least or low > most:
            notes.append(
                f"The limits of {each.name} lie beyond all its values, {low:.4g} to {high:.4g}. "
                "Are they in the table's unit?"
            )
    return limits
