"""Finds the variables that predict a target, beyond those that an expert has chosen already."""

import math
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, Bars, Fraction, InputError, Line, Plot, Points, Row
from labctl.core import entries
from labctl.core.entries import Listed
from labctl.studies import examples
from labctl.studies.selection_data import SelectionData, usable_variables
from labctl.surrogates.models import Callbacks
from labctl.surrogates.variables import Variable

from .study import Fractions, Output, StudyResult, TableStudy, short

# Listing the experiments must not load torch.
if TYPE_CHECKING:
    from labctl.studies.selection import Selection

_MOST_BARS = 20


class RankRow(Row):
    table: ClassVar[str] = "ranking"
    variable: str
    selected: bool
    score: float
    score_spread: float
    stability: Fraction
    unexplained: Fraction
    """The share that is left with this variable and all those above it."""


class SubsetRow(Row):
    table: ClassVar[str] = "subsets"
    subset: int
    variable: str
    unexplained: Fraction


class Selected(StudyResult):
    selected: list[str]
    ranking: list[str]
    unexplained: Fraction
    """The held-out share of the target's variance that the given and selected variables leave."""
    unexplained_with_given: Fraction
    unexplained_with_all: Fraction
    accuracy: Fractions
    """The share of right answers for each target of classes."""
    accuracy_with_given: Fractions
    scores: dict[str, float]
    stability: Fractions
    exhaustive_best: list[str] = Field(default_factory=list)
    exhaustive_place: int | None = None
    """The rank of the selection among all the subsets of its size."""


class SelectVariables(TableStudy):
    """Find the few columns that predict a target, given those you keep anyway.

    A Feature Mask network ranks the candidates, and those that lower the held-out error are kept.
    """

    example = examples.SIX_OF_FIFTEEN
    tables = (RankRow, SubsetRow)

    target: Listed = ""
    """The columns to predict: numbers or classes."""
    given: Listed = ""
    """The columns that are kept anyway."""
    candidates: Listed = ""
    """The columns to choose from. Default: all the others."""
    keep: int | None = Field(None, ge=1, le=200)
    """Select just so many. Default: as many as help."""
    exhaustive: bool = False
    """Check the selection against every subset of its size, with a network for each."""
    shortlist: Annotated[int, Advanced] = Field(30, ge=1, le=200)
    """How many of the best-ranked candidates have their held-out error measured."""
    steps: Annotated[int | None, Advanced] = Field(None, ge=10, le=100_000)
    """The number of training steps. Default: 400 to 5,000, by the number of rows."""

    def needs_torch(self) -> bool:
        return True

    def study(self, callbacks: Callbacks) -> Output:
        from labctl.studies.selection import check_subset_count, select

        targets, given, candidates = self._roles()
        data = SelectionData.from_variables(targets, given, candidates)
        names, most = [each.name for each in candidates], max(self.shortlist, self.keep or 0)
        if self.exhaustive and self.keep:
            check_subset_count(len(names), self.keep)
        found = select(data, self.rng(1), most, self.keep, self.steps, callbacks)
        self.notes.extend(found.warnings(names, len(data)))
        rows = _rank_rows(found, names)
        yield from (row.model_copy(update={"variable": short(row.variable)}) for row in rows)
        self.write_csv([(key, [getattr(r, key) for r in rows]) for key in RankRow.model_fields])
        result = Selected(
            selected=[names[n] for n in found.selected],
            ranking=[names[n] for n in found.ranking],
            unexplained=data.errors(found.predicted, found.rows).mean(),
            unexplained_with_given=found.curve[0],
            unexplained_with_all=found.curve[-1],
            accuracy=data.accuracies(targets, found.predicted, found.rows),
            accuracy_with_given=data.accuracies(targets, found.predicted_from_given, found.rows),
            scores={row.variable: row.score for row in rows},
            stability={
                row.variable: row.stability for row in rows if row.stability or row.selected
            },
            figures=_plots(found, rows),
        )
        yield result
        if self.exhaustive and found.selected:
            yield from self._compare(result, data, found.selected, names, callbacks)

    def _roles(self) -> tuple[list[Variable], list[Variable], list[Variable]]:
        table = self.variables
        if not (targets := table.named(entries.names(self.or_example("target")), "target")):
            reason = f"name the column to predict. {table.contents()}"
            raise InputError(fields={"target": reason})
        named_given = self.given if self.target or self.candidates else self.or_example("given")
        given = table.named(entries.names(named_given), "given")
        candidates = table.named(entries.names(self.candidates), "candidates")
        return usable_variables(table, targets, given, candidates)

    def _compare(
        self,
        result: Selected,
        data: SelectionData,
        selected: list[int],
        names: list[str],
        callbacks: Callbacks,
    ) -> Output:
        from labctl.studies.selection import search_exhaustively

        try:
            errors = search_exhaustively(data, len(selected), self.rng(2), self.steps, callbacks)
        except InputError as error:
            self.notes.append(f"There was no exhaustive search: {error.fields['exhaustive']}.")
            yield result
            return
        ranked = sorted(errors, key=lambda subset: errors[subset])
        yield SubsetRow.many(
            subset=np.arange(1, len(ranked) + 1)[:, None],
            variable=np.array(list(map(short, names)))[np.array(ranked)],
            unexplained=[[errors[subset]] for subset in ranked],
        )
        place = ranked.index(tuple(sorted(selected))) + 1
        best = [names[n] for n in ranked[0]]
        yield result.model_copy(update={"exhaustive_best": best, "exhaustive_place": place})


def _rank_rows(found: "Selection", names: list[str]) -> list[RankRow]:
    return [
        RankRow(
            variable=names[n],
            selected=n in found.selected,
            score=found.scores[:, n].mean(),
            score_spread=found.scores[:, n].std(ddof=1),
            stability=found.stability[n],
            unexplained=found.curve[place] if place < len(found.curve) else math.nan,
        )
        for place, n in enumerate(found.ranking, 1)
    ]


def _plots(found: "Selection", rows: list[RankRow]) -> tuple[Plot, ...]:
    rows, kept = rows[:_MOST_BARS], len(found.selected)
    names, counts = [row.variable for row in rows], np.arange(len(found.curve))
    curve, error = 100 * found.curve, 100 * found.curve_error
    by_seed = found.scores[:, found.ranking[:_MOST_BARS]]
    return (
        Plot("Feature Mask scores", [Bars(names, [row.score for row in rows])], y=Axis("Score")),
        Plot(
            "Held-out error",
            [
                Points(counts, curve, "by rank", curve - error, curve + error),
                Line([kept, kept], [0, curve.max()], "selected", guide=True),
            ],
            Axis("Candidates kept"),
            Axis("Variance unexplained", "%"),
        ),
        Plot(
            "Selected by the seeds",
            [Bars(names, [100 * row.stability for row in rows])],
            y=Axis("Share of seeds", "%", (0, 100)),
        ),
        Plot(
            "Scores by seed",
            [Line(np.arange(1, len(own) + 1), own, str(n + 1)) for n, own in enumerate(by_seed)],
            Axis("Rank"),
            Axis("Score"),
        ),
    )
