"""Ranks candidates with the Feature Mask, and keeps those that lower the held-out error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from labctl.core.arrays import Flags, Floats, Integers

from .comparison import FOLDS
from .feature_mask import mask_scores
from .problem import Problem
from .subsets import SubsetNetworks
from .surrogate import Say, quiet

_MOST_SCORED = 40_000
_SUBSETS_SHOWN = 4096
# A gain must be this share of the error without any candidate, and of the target's variance.
_LEAST_GAIN, _LEAST_GAIN_OF_VARIANCE = 2e-3, 3e-4
# A copy of a variable tells nothing new, yet makes a network's fit a little better.
_IF_IMPLIED = 50
_EXHAUSTIVE_ROWS, _EXHAUSTIVE_NETWORKS = 1000, 20

Subset = frozenset[int]


@dataclass(frozen=True)
class Selection:
    """Candidates are numbered. Errors are held-out shares of the targets' variance."""

    ranking: list[int]
    """The selected, then the others, each by their mean score."""
    selected: list[int]
    scores: Floats
    """By seed and candidate."""
    stability: Floats
    """The share of the seeds that select each."""
    curve: Floats
    """The error with the first 0, 1, 2... of the ranking."""
    curve_error: Floats
    rows: Integers
    predicted: Floats
    """For `rows`, each from a subset that was chosen without its fold."""
    predicted_from_given: Floats


@dataclass(frozen=True)
class _Folds:
    training: Flags
    scored: Integers
    """By fold. Short folds are filled up with repeats, which are not `real`."""
    real: Flags

    @classmethod
    def draw(cls, problem: Problem, rng: np.random.Generator) -> "_Folds":
        """Repeats of a device share a fold and are scored once, or they vouch for each other."""
        first, device = problem.devices()
        order, fold = rng.permutation(len(first)), np.empty(len(first), np.int8)
        fold[order] = np.arange(len(first)) % FOLDS
        own, fold = [first[order[:_MOST_SCORED][n::FOLDS]] for n in range(FOLDS)], fold[device]
        real = np.arange(len(own[0])) < np.array([len(each) for each in own])[:, None]
        scored = np.array([np.resize(each, len(own[0])) for each in own])
        return cls(fold != np.arange(FOLDS)[:, None], scored, real)


def steps_for(rows: int) -> int:
    return int(np.clip(8 * math.sqrt(rows), 400, 5000))


def select(
    problem: Problem,
    rng: np.random.Generator,
    most: int = 30,
    keep: int | None = None,
    steps: int | None = None,
    say: Say = quiet,
) -> Selection:
    """Each seed has a fold of its own. `most` are tried, and with `keep`, just so many stay."""
    folds, steps = _Folds.draw(problem, rng), steps or steps_for(len(problem))
    say(f"Ranking {problem.candidates.count} candidates, with {FOLDS} seeds.")
    rest, restore = problem.beyond_given()
    scores = mask_scores(rest, folds.training, steps, rng, say)
    order: list[int] = np.argsort(-scores.mean(axis=0)).tolist()
    shortlist = order[:most]
    say("Measuring the held-out error of subsets.")
    shown = _subsets_to_show(scores[:, shortlist], rng)
    networks = SubsetNetworks(rest, shortlist, folds.training, shown, 2 * steps, rng, say)

    def predict(subset: Subset) -> Floats:
        say("")
        return networks.predict(folds.scored, np.isin(shortlist, list(subset)))

    @cache
    def losses(subset: Subset) -> Floats:
        return rest.errors(predict(subset), folds.scored)

    def whole(subset: Subset) -> Floats:
        return restore(predict(subset), folds.scored)

    implied = cache(problem.is_implied)

    def chosen(by: Floats, rows: Flags) -> Subset:
        weakest_first = sorted(shortlist, key=lambda candidate: by[candidate])
        return _eliminate(weakest_first, lambda kept: losses(kept)[rows], implied, len(order), keep)

    selected = chosen(scores.mean(axis=0), folds.real)
    others = np.arange(FOLDS)[:, None]
    by_seed = [chosen(scores[seed], folds.real & (others != seed)) for seed in range(FOLDS)]
    ranking = sorted(order, key=lambda candidate: candidate not in selected)
    leading = (whole(Subset(ranking[:n])) for n in range(len(shortlist) + 1))
    curve = np.array([problem.errors(each, folds.scored)[folds.real] for each in leading])
    return Selection(
        ranking,
        ranking[: len(selected)],
        scores,
        np.mean([[n in subset for n in range(len(order))] for subset in by_seed], axis=0),
        curve.mean(axis=1, dtype=float),
        curve.std(axis=1, dtype=float) / math.sqrt(curve.shape[1]),
        folds.scored[folds.real],
        np.array([whole(subset)[seed] for seed, subset in enumerate(by_seed)])[folds.real],
        whole(Subset())[folds.real],
    )


def search_exhaustively(
    problem: Problem,
    size: int,
    rng: np.random.Generator,
    steps: int | None = None,
    say: Say = quiet,
) -> dict[tuple[int, ...], float]:
    """The held-out error of each subset of this size, from networks trained on it alone."""
    folds, everything = _Folds.draw(problem, rng), list(range(problem.candidates.count))
    used = min(FOLDS, math.ceil(_EXHAUSTIVE_ROWS / folds.scored.shape[1]))
    rest, restore = problem.beyond_given()
    subsets, errors = list(combinations(everything, size)), {}
    for start in range(0, len(subsets), together := _EXHAUSTIVE_NETWORKS // used):
        say(f"Trying subset {start + 1} of {len(subsets)}.")
        some = subsets[start : start + together]
        shown = np.repeat([np.isin(everything, subset) for subset in some], used, axis=0)
        fold = np.tile(np.arange(used), len(some))
        steps = steps or steps_for(len(problem))
        networks = SubsetNetworks(
            rest, everything, folds.training[fold], shown[:, None], steps, rng, say
        )
        rows = folds.scored[fold]
        losses = problem.errors(restore(networks.predict(rows, shown), rows), rows)
        for subset, own in zip(some, np.split(losses, len(some)), strict=True):
            errors[subset] = float(own[folds.real[:used]].mean())
    return errors


def _subsets_to_show(scores: Floats, rng: np.random.Generator) -> Flags:
    """Half are the best few of a seed with some missing, as elimination will ask for."""
    seeds, count = scores.shape
    ranks = np.argsort(np.argsort(-scores))[:, None]
    leading = ranks < rng.integers(count + 1, size=(seeds, _SUBSETS_SHOWN, 1))
    share = np.sqrt(rng.random((seeds, _SUBSETS_SHOWN, 1)))
    chance = np.where(np.arange(_SUBSETS_SHOWN)[:, None] % 2, np.where(leading, 0.9, 0.05), share)
    return np.asarray(rng.random(chance.shape) < chance)


def _eliminate(
    weakest_first: Sequence[int],
    losses: Callable[[Subset], Floats],
    is_implied: Callable[[int, Subset], bool],
    tried: int,
    keep: int | None,
) -> Subset:
    """Drops each candidate that the others can do without. So of two duplicates, one stays."""
    at_stake = float(losses(Subset()).mean())
    least = max(_LEAST_GAIN * at_stake, _LEAST_GAIN_OF_VARIANCE)
    # A held-out gain has half the t of its slope. This lets through one in 100 sets of noise.
    sureness = math.sqrt(2 * math.log(100 * tried)) / 2

    def helps(more: Subset, fewer: Subset) -> bool:
        gain = losses(fewer) - losses(more)
        if gain.mean() <= max(least, sureness * gain.std() / math.sqrt(len(gain))):
            return False
        is_large = gain.mean() > _IF_IMPLIED * least
        return bool(is_large) or not all(is_implied(each, fewer) for each in more - fewer)

    kept, before = Subset(weakest_first), None
    while kept != before:
        before = kept
        for candidate in weakest_first:
            if (
                candidate in kept
                and len(kept) > (keep or 0)
                and not helps(kept, kept - {candidate})
            ):
                kept -= {candidate}
    while keep and len(kept) > keep:
        kept = min((kept - {each} for each in sorted(kept)), key=lambda less: losses(less).mean())
    return kept if keep or helps(kept, Subset()) else Subset()
