"""Reads what a design should achieve from the parameters that say so."""

from dataclasses import dataclass

import numpy as np

from labctl import InputError
from labctl.core import entries
from labctl.surrogates import Aim, Goal

from .variables import Sheet, Variable


@dataclass(frozen=True)
class Wishes:
    """Each dict is by the position of a response's column."""

    responses: list[Variable]
    aims: dict[int, Aim]
    targets: dict[int, float]
    weights: dict[int, float]
    limits: dict[int, entries.Range]

    @classmethod
    def read(
        cls, sheet: Sheet, maximize: str, minimize: str, hit: str, weights: str, limits: str
    ) -> "Wishes":
        def assigned(text: str, field: str, form: str) -> list[tuple[Variable, str]]:
            values = entries.assignments(text, field, form)
            return list(zip(sheet.named(values, field), values.values(), strict=True))

        found = cls([], {}, {}, {}, {})
        targets = assigned(hit, "hit", "NAME=VALUE")
        found._add("maximize", sheet.named(entries.names(maximize), "maximize"))
        found._add("minimize", sheet.named(entries.names(minimize), "minimize"))
        found._add("hit", [each for each, _ in targets])
        if not found.aims:
            reason = f"name a response here, or in minimize or hit. {sheet.contents()}"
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

    def goal(self, response: Variable) -> Goal:
        n = response.position
        return Goal.over(
            response.values,
            self.aims[n],
            self.targets.get(n, np.nan),
            self.weights.get(n, 1),
            self.limits.get(n, (-np.inf, np.inf)),
        )

    def _add(self, aim: Aim, responses: list[Variable]) -> None:
        for each in responses:
            if each.position in self.aims:
                raise InputError(fields={aim: f"{each.name} has another goal already"})
            self.aims[each.position] = aim
            self.responses.append(each)
