"""Derringer and Suich's desirability: each goal scores 0 to 1, and D is their geometric mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.core import entries
from labctl.core.arrays import Flags, Floats
from labctl.core.errors import InputError
from labctl.surrogates.variables import Variable, VariableTable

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

    def score(self, y: Floats) -> Floats:
        """Give the score before it is cut off at 0 and 1."""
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
    """There is a goal for each response, which is the last axis of `y`."""

    each: Sequence[Goal]

    def scores(self, y: Floats) -> Floats:
        """Give the unclipped scores of the goals that are more than a limit."""
        return np.stack([g.score(y[..., n]) for n, g in enumerate(self.each) if g.weight], axis=-1)

    def within_limits(self, y: Floats) -> Flags:
        return np.asarray(self._excess(y) == 0)

    def desirability(self, y: Floats) -> Floats:
        weights = np.array([goal.weight for goal in self.each if goal.weight])
        weighted = self.scores(y).clip(0, 1) ** (weights / weights.sum())
        return np.asarray(weighted.prod(axis=-1) * self.within_limits(y))

    def search_objective(self, y: Floats) -> Floats:
        """Give the desirability a slope where it is flat at 0 or 1, for a search to follow."""
        scores, excess = self.scores(y), self._excess(y)
        shortfall = np.where(excess > 0, 1 + excess, np.tanh(-scores.clip(max=0).sum(axis=-1)))
        surplus = np.arcsinh((scores - 1).clip(0).sum(axis=-1)) * (shortfall == 0)
        return np.asarray(self.desirability(y) - shortfall + _TIE_BREAK * surplus)

    def _excess(self, y: Floats) -> Floats:
        return np.asarray(sum(goal.excess(y[..., n]) for n, goal in enumerate(self.each)))


@dataclass(frozen=True)
class StatedGoals:
    """These are the goals as the parameters state them. Each key is a column's position."""

    responses: list[Variable]
    aims: dict[int, Aim]
    targets: dict[int, float]
    weights: dict[int, float]
    limits: dict[int, entries.Range]

    @classmethod
    def read(
        cls, table: VariableTable, maximize: str, minimize: str, hit: str, weights: str, limits: str
    ) -> "StatedGoals":
        def assigned(text: str, field: str, form: str) -> list[tuple[Variable, str]]:
            values = entries.assignments(text, field, form)
            return list(zip(table.named(values, field), values.values(), strict=True))

        found = cls([], {}, {}, {}, {})
        targets = assigned(hit, "hit", "NAME=VALUE")
        found._add("maximize", table.named(entries.names(maximize), "maximize"))
        found._add("minimize", table.named(entries.names(minimize), "minimize"))
        found._add("hit", [each for each, _ in targets])
        if not found.aims:
            reason = f"name a response here, or in minimize or hit. {table.contents()}"
            raise InputError(fields={"maximize": reason})
        found.targets.update({each.position: each.parse(text, "hit") for each, text in targets})
        for each, text in assigned(weights, "weights", "NAME=WEIGHT"):
            weight = found.weights[each.position] = entries.number(text, "", "weights")
            if each.position not in found.aims:
                raise InputError(fields={"weights": f"{each.name} has no goal"})
            if weight <= 0:
                raise InputError(fields={"weights": f"that of {each.name} must be above 0"})
        for each, text in assigned(limits, "limits", "NAME=LOW..HIGH"):
            least, most = found.limits[each.position] = entries.span(text, each.unit, "limits")
            if least == most or not least <= found.targets.get(each.position, least) <= most:
                raise InputError(fields={"limits": f"they leave {each.name} no room for its goal"})
            if each.position not in found.aims:
                found._add("limit", [each])
        return found

    def goals(self, responses: Sequence[Variable]) -> Goals:
        """Put each goal on the scale of its response's values in the training data."""

        def goal(values: Floats, n: int) -> Goal:
            target, limits = self.targets.get(n, np.nan), self.limits.get(n, (-np.inf, np.inf))
            return Goal.over(values, self.aims[n], target, self.weights.get(n, 1), limits)

        return Goals([goal(each.values, each.position) for each in responses])

    def _add(self, aim: Aim, responses: list[Variable]) -> None:
        for each in responses:
            if each.position in self.aims:
                raise InputError(fields={aim: f"{each.name} has another goal already"})
            self.aims[each.position] = aim
            self.responses.append(each)
