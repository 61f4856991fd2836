"""Derringer and Suich's desirability: each goal scores 0 to 1, and D is their geometric mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.core.arrays import Flags, Floats

Aim = Literal["maximize", "minimize", "hit", "limit"]
# Among designs that all score 1, this prefers the one that goes furthest.
_TIE_BREAK = 1e-4


@dataclass(frozen=True)
class Goal:
    """`low` and `high` are the ends of the scale. `least` and `most` must not be passed."""

    aim: Aim
    low: float
    high: float
    target: float = np.nan
    weight: float = 1.0
    least: float = -np.inf
    most: float = np.inf

    @classmethod
    def over(
        cls,
        values: Floats,
        aim: Aim,
        target: float = np.nan,
        weight: float = 1.0,
        limits: tuple[float, float] = (-np.inf, np.inf),
    ) -> "Goal":
        """The scale is the range of the table's values, or the limits where there are any."""
        (least, most), span = limits, float(np.nanmax(values) - np.nanmin(values))
        low = least if np.isfinite(least) else float(np.nanmin(values))
        high = most if np.isfinite(most) else float(np.nanmax(values))
        # A limit or a target may lie beyond all that the table has.
        if high <= low:
            low, high = (low, low + span) if np.isfinite(least) else (high - span, high)
        low, high = (
            target - span if target <= low else low,
            target + span if target >= high else high,
        )
        return cls(aim, low, high, target, weight * (aim != "limit"), least, most)

    def merit(self, y: Floats) -> Floats:
        """The score before it is cut off at 0 and 1."""
        if self.aim == "hit":
            rising = (y - self.low) / (self.target - self.low)
            return np.minimum(rising, (self.high - y) / (self.high - self.target))
        rising = (y - self.low) / (self.high - self.low)
        return 1 - rising if self.aim == "minimize" else rising

    def excess(self, y: Floats) -> Floats:
        return np.asarray(
            np.maximum(self.least - y, y - self.most).clip(0) / (self.high - self.low)
        )


@dataclass(frozen=True)
class Goals:
    """One for each response, which is the last axis of `y`."""

    each: Sequence[Goal]

    def merits(self, y: Floats) -> Floats:
        """Of the goals that are more than a limit."""
        return np.stack([g.merit(y[..., n]) for n, g in enumerate(self.each) if g.weight], axis=-1)

    def are_met(self, y: Floats) -> Flags:
        """Whether the limits are."""
        return np.asarray(self._excess(y) == 0)

    def desirability(self, y: Floats) -> Floats:
        weights = np.array([goal.weight for goal in self.each if goal.weight])
        scores = self.merits(y).clip(0, 1) ** (weights / weights.sum())
        return np.asarray(scores.prod(axis=-1) * self.are_met(y))

    def guide(self, y: Floats) -> Floats:
        """D, with a slope where it is flat at 0 or 1, for a search to follow."""
        merits, excess = self.merits(y), self._excess(y)
        shortfall = np.where(excess > 0, 1 + excess, np.tanh(-merits.clip(max=0).sum(axis=-1)))
        surplus = np.arcsinh((merits - 1).clip(0).sum(axis=-1)) * (shortfall == 0)
        return np.asarray(self.desirability(y) - shortfall + _TIE_BREAK * surplus)

    def _excess(self, y: Floats) -> Floats:
        return np.asarray(sum(goal.excess(y[..., n]) for n, goal in enumerate(self.each)))
