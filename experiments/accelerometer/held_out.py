"""What an extractor made of parts that it did not learn from."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from labctl import Axis, Fraction, Line, Plot, Points, Result, Row, Rows
from labctl.uq import Trained
from labctl.uq.metrics import nrmse, scores

from .saved import Saved

_LEAST_R2, _CLEARLY = 0.5, 1.2
_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_MOST_POINTS, _MOST_PLOTS = 300, 6


class Score(Row):
    """`mae` and `maxae` are in the target's unit."""

    table: ClassVar[str] = "scores"
    target: str
    nrmse: float
    r2: float
    mae: float
    maxae: float
    cicp: Fraction
    nmciw: float
    nll: float


class HeldOutReport(Result):
    method: str
    held_out: int
    nrmse: float
    nrmse_linear: float
    """The baseline: a linear fit to the principal components."""
    coverage: Fraction
    target_nrmse: dict[str, float]
    undetermined: list[str]
    """Targets of whose variance it explains less than half."""
    warnings: list[str]

    targets: Any
    trained: Any
    scores: Any

    @classmethod
    def of(cls, saved: Saved, trained: Trained, told: list[str]) -> Self:
        transients, truth = trained.held_out
        found = scores(trained.prediction.mean, trained.deviation, truth)
        vague = [
            name for name, r2 in zip(saved.targets, found["r2"], strict=True) if not r2 > _LEAST_R2
        ]
        method = saved.extractor.options.method
        linear = nrmse(saved.extractor.baseline(transients), truth).mean()
        told = told + [
            f"From these transients, {method} does not determine {', '.join(vague)}: expect "
            "intervals nearly as wide as the lot."
        ] * bool(vague)
        if found["nrmse"].mean() > _CLEARLY * linear:
            told.append(
                f"{method} does worse than a linear fit. Try the default method, or more parts."
            )
        return cls(
            method=method,
            held_out=len(truth),
            nrmse=found["nrmse"].mean(),
            nrmse_linear=linear,
            coverage=found["cicp"].mean(),
            target_nrmse=dict(zip(saved.targets, found["nrmse"], strict=True)),
            undetermined=vague,
            warnings=told,
            targets=saved.targets,
            trained=trained,
            scores=found,
        )

    def rows(self) -> Rows:
        return Score.many(target=list(self.targets), **self.scores)

    def plots(self) -> Sequence[Plot]:
        from scipy.special import ndtri

        truth, deviation = self.trained.held_out.targets, self.trained.deviation
        errors, reaches = self.trained.prediction.mean - truth, ndtri(0.5 + _LEVELS / 2)
        curves, plots, shown = [Line([0, 1], [0, 1], guide=True)], [], slice(_MOST_POINTS)
        for n, (name, unit) in enumerate(list(self.targets.items())[:_MOST_PLOTS]):
            covered = np.mean(np.abs(errors[:, n, None]) <= reaches * deviation[:, n, None], axis=0)
            curves.append(Line(_LEVELS, covered, name))
            reach = reaches[-2] * np.median(deviation[:, n])
            ends = [truth[shown, n].min(), truth[shown, n].max()]
            bounds = [Line(ends, [side, side], guide=True) for side in (-reach, reach)]
            points = Points(truth[shown, n], errors[shown, n])
            plots.append(
                Plot(
                    f"{name}: held-out errors",
                    [points, *bounds],
                    Axis("True", unit),
                    Axis("", unit),
                )
            )
        stated, seen = Axis("Stated", "fraction"), Axis("Measured", "fraction")
        return [Plot("Coverage", curves, stated, seen), *plots]
