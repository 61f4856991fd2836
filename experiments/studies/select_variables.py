"""Finds the variables that predict a target, beyond those that an expert has chosen already."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field

from labctl import Advanced, Axis, Bars, Fraction, InputError, Line, Plot, Points, Recording, Row
from labctl.core import entries
from labctl.core.arrays import Floats, Integers
from labctl.core.entries import Listed
from labctl.surrogates import Problem, Say
from labctl.surrogates.encoding import encode_inputs, encode_targets
from labctl.surrogates.warps import PLAIN, for_decades

from . import examples
from .modelling import Fractions
from .own_tables import short
from .study import Output, StudyResult, TableStudy
from .variables import EMPTY, Variable, counted, listed

if TYPE_CHECKING:
    from labctl.surrogates.selection import Selection

_FEWEST_ROWS, _FEW_ROWS = 20, 100
_MOST_COLUMNS, _MOST_VALUES, _MOST_SUBSETS = 5000, 500_000_000, 1000
_MOST_BARS = 20


class RankRow(Row):
    table: ClassVar[str] = "ranking"
    variable: str
    selected: bool
    score: float
    score_spread: float
    stability: Fraction
    unexplained: Fraction
    """With this variable and all those above it."""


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
    """For each target of classes."""
    accuracy_with_given: Fractions
    scores: dict[str, float]
    stability: Fractions
    exhaustive_best: list[str] = Field(default_factory=list)
    exhaustive_place: int | None = None
    """Of the selection, among all the subsets of its size."""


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
    """For which the ranking trains. Default: 400 to 5,000, by the number of rows."""

    def needs_torch(self) -> bool:
        return True

    def study(self, recording: Recording) -> Output:
        from labctl.surrogates.selection import select

        targets, given, candidates = self._variables()
        problem, names = _problem(targets, given, candidates), [each.name for each in candidates]
        if self.keep and self.keep > len(names):
            raise InputError(fields={"keep": f"there are only {counted(len(names), 'candidate')}"})
        if self.exhaustive and self.keep:
            _check_subsets(len(names), self.keep)
        most = max(self.shortlist, self.keep or 0)
        found = select(problem, self.rng(1), most, self.keep, self.steps, recording.say)
        self._warn(found, problem, names, most)
        rows = _rank_rows(found, names)
        yield from (row.model_copy(update={"variable": short(row.variable)}) for row in rows)
        self.write_csv([(key, [getattr(r, key) for r in rows]) for key in RankRow.model_fields])
        result = Selected(
            selected=[names[n] for n in found.selected],
            ranking=[names[n] for n in found.ranking],
            unexplained=problem.errors(found.predicted, found.rows).mean(),
            unexplained_with_given=found.curve[0],
            unexplained_with_all=found.curve[-1],
            accuracy=_accuracies(problem, targets, found.predicted, found.rows),
            accuracy_with_given=_accuracies(
                problem, targets, found.predicted_from_given, found.rows
            ),
            scores={row.variable: row.score for row in rows},
            stability={
                row.variable: row.stability for row in rows if row.stability or row.selected
            },
            figures=_plots(found, rows),
        )
        yield result
        if self.exhaustive and found.selected:
            yield from self._check(result, problem, found, names, recording.say)

    def _variables(self) -> tuple[list[Variable], list[Variable], list[Variable]]:
        sheet = self.sheet
        if not (targets := sheet.named(entries.names(self.or_example("target")), "target")):
            reason = f"name the column to predict. {sheet.contents()}"
            raise InputError(fields={"target": reason})
        named_given = self.given if self.target or self.candidates else self.or_example("given")
        given = sheet.named(entries.names(named_given), "given")
        candidates = sheet.named(entries.names(self.candidates), "candidates")
        for field, some, before in (
            ("given", given, targets),
            ("candidates", candidates, targets + given),
        ):
            if clash := [v.name for v in some if v.position in (b.position for b in before)]:
                raise InputError(fields={field: f"{clash[0]} has another role already"})
        candidates = candidates or sheet.others(targets + given)
        rows = np.ones(sheet.rows, bool)
        for each in targets:
            known = (
                each.values != each.levels.index(EMPTY)
                if EMPTY in each.levels
                else np.isfinite(each.values)
            )
            if (empty := rows & ~known).any():
                self.notes.append(f"{counted(empty.sum(), 'row')} without {each.name}: left out.")
                rows &= known
        if rows.sum() < _FEWEST_ROWS:
            raise InputError(
                f"a selection needs {_FEWEST_ROWS} rows with a target, not {rows.sum()}"
            )
        if not rows.all():
            targets, given, candidates = (
                [v.at(rows) for v in some] for some in (targets, given, candidates)
            )
        if constant := [each.name for each in targets if each.is_constant]:
            raise InputError(fields={"target": f"{constant[0]} is the same in every row"})
        varying = sheet.varying(targets + given + candidates)
        given, candidates = ([v for v in some if v in varying] for some in (given, candidates))
        if not candidates:
            raise InputError(
                f"the table has no candidate to select. {' '.join(self.notes)}".rstrip()
            )
        if gaps := [v.name for v in given + candidates if np.isnan(v.values).any()]:
            self.notes.append(f"An empty cell counts as a value of its own in {listed(gaps)}.")
        return list(map(self._on_its_scale, targets)), given, candidates

    def _on_its_scale(self, target: Variable) -> Variable:
        if target.levels or (warp := for_decades(target.values)) == PLAIN:
            return target
        self.notes.append(f"{target.name} spans decades, so its errors are on a log scale.")
        return replace(target, values=warp.forward(target.values))

    def _warn(self, found: "Selection", problem: Problem, names: list[str], most: int) -> None:
        if not found.selected:
            self.notes.append("No candidate lowers the held-out error by more than chance would.")
        if len(problem) < _FEW_ROWS:
            self.notes.append(f"With {len(problem)} rows, only strong effects can be found.")
        if len(names) > most:
            advice = " Most were selected, so raise shortlist." * (len(found.selected) > 0.7 * most)
            self.notes.append(f"Only the {most} best-ranked candidates were measured.{advice}")
        kept = found.selected
        if shaky := [names[n] for n, s in enumerate(found.stability) if abs(s - (n in kept)) > 0.3]:
            self.notes.append(f"The seeds disagree about {listed(shaky)}.")

    def _check(
        self, result: Selected, problem: Problem, found: "Selection", names: list[str], say: Say
    ) -> Output:
        from labctl.surrogates.selection import search_exhaustively

        try:
            _check_subsets(len(names), len(found.selected))
        except InputError as error:
            self.notes.append(f"There was no exhaustive search: {error.fields['exhaustive']}.")
            yield result
            return
        errors = search_exhaustively(problem, len(found.selected), self.rng(2), self.steps, say)
        ranked = sorted(errors, key=lambda subset: errors[subset])
        yield SubsetRow.many(
            subset=np.arange(1, len(ranked) + 1)[:, None],
            variable=np.array(list(map(short, names)))[np.array(ranked)],
            unexplained=[[errors[subset]] for subset in ranked],
        )
        place = ranked.index(tuple(sorted(found.selected))) + 1
        best = [names[n] for n in ranked[0]]
        yield result.model_copy(update={"exhaustive_best": best, "exhaustive_place": place})


def _check_subsets(candidates: int, size: int) -> None:
    if (subsets := math.comb(candidates, size)) > _MOST_SUBSETS:
        reason = (
            f"{size} of {candidates} makes {subsets:.6g} subsets, and the limit is {_MOST_SUBSETS}"
        )
        raise InputError(fields={"exhaustive": reason})


def _problem(targets: list[Variable], given: list[Variable], candidates: list[Variable]) -> Problem:
    def parts(some: list[Variable]) -> tuple[list[Floats], list[int]]:
        return [each.values for each in some], [len(each.levels) for each in some]

    rows = len(targets[0].values)
    columns = sum(len(each.levels) or 1 for each in targets + given + candidates)
    if columns > _MOST_COLUMNS or rows * columns > _MOST_VALUES:
        raise InputError(
            f"with a column for each category, {rows:,} rows of {columns:,} is more than the "
            f"limit of {_MOST_COLUMNS:,} columns and {_MOST_VALUES:,} values"
        )
    inputs = (encode_inputs(*parts(some), rows) for some in (candidates, given))
    return Problem(next(inputs), next(inputs), encode_targets(*parts(targets)))


def _accuracies(
    problem: Problem, targets: Sequence[Variable], predicted: Floats, rows: Integers
) -> dict[str, float]:
    found = {}
    for n, target in enumerate(targets):
        if target.levels:
            own = problem.targets.owners == n
            # Each class's column was centred, and its least value is where that class is absent.
            chances = predicted[:, own] - problem.targets.columns.min(axis=0)[own]
            found[target.name] = float(np.mean(chances.argmax(axis=1) == target.values[rows]))
    return found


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
