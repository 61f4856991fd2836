"""How the dimensions of parts scatter, as a source of quasi-random parts."""

from dataclasses import dataclass, field

import numpy as np

from labctl.core.arrays import Floats

from .forecaster import shrunk_correlation


def normal_draws(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """From a scrambled Sobol sequence, which needs far fewer draws than chance does."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    uniform = qmc.Sobol(columns, seed=rng).random_base2((count - 1).bit_length())[:count]
    return np.asarray(ndtri(uniform.clip(1e-9, 1 - 1e-9)))


@dataclass(frozen=True)
class Process:
    """Jointly normal, but a dimension with a `window` is uniform in it, and a category is drawn
    from its `choices`.
    """

    centre: Floats
    spread: Floats
    correlation: Floats
    windows: dict[int, tuple[float, float]]
    choices: dict[int, Floats]
    estimated: dict[int, int] = field(default_factory=dict)
    """Dimensions whose centre and spread are uncertain too, with the samples that gave them."""

    @classmethod
    def measured(cls, x: Floats, levels: list[int]) -> "Process":
        numeric = np.array(levels) == 0
        correlation = np.eye(x.shape[1])
        correlation[np.ix_(numeric, numeric)] = shrunk_correlation(x[:, numeric])
        choices = {n: np.sort(x[:, n]) for n, count in enumerate(levels) if count}
        estimated = dict.fromkeys(np.flatnonzero(numeric).tolist(), len(x))
        return cls(x.mean(axis=0), x.std(axis=0, ddof=1), correlation, {}, choices, estimated)

    def draw(self, normal: Floats) -> Floats:
        return self.complete(np.full((1, len(self.centre)), np.nan), normal).squeeze(0)

    def complete(self, parts: Floats, normal: Floats) -> Floats:
        """By part, draw and dimension. All the parts lack the same dimensions, which are NaN."""
        from scipy.special import ndtr, stdtrit

        lacking = np.isnan(parts[0])
        told = ~lacking & (self.spread > 0)
        r = self.correlation
        slopes = np.linalg.solve(r[np.ix_(told, told)], r[np.ix_(told, lacking)])
        left = r[np.ix_(lacking, lacking)] - r[np.ix_(lacking, told)] @ slopes
        scatter = normal.copy()
        for n, samples in self.estimated.items():
            if lacking[n]:
                scatter[:, n] = stdtrit(samples - 1, ndtr(normal[:, n])) * np.sqrt(1 + 1 / samples)
        expected = (parts - self.centre)[:, told] / self.spread[told] @ slopes
        z = expected[:, None] + scatter[:, lacking] @ np.linalg.cholesky(left).T
        x = np.repeat(parts[:, None], len(normal), axis=1)
        x[..., lacking] = self.centre[lacking] + self.spread[lacking] * z
        for n, (low, high) in self.windows.items():
            if lacking[n]:
                x[..., n] = low + (high - low) * ndtr(normal[:, n])
        for n, values in self.choices.items():
            if lacking[n]:
                x[..., n] = values[(ndtr(normal[:, n]) * len(values)).astype(int)]
        return x
