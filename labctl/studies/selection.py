"""Ranks candidates with the Feature Mask, and keeps those that lower the held-out error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from labctl.core.arrays import Flags, Floats, Integers
from labctl.core.errors import InputError
from labctl.surrogates.cross_validation import FOLDS
from labctl.surrogates.models import NO_CALLBACKS, Callbacks
from labctl.surrogates.variables import counted, listed

from .selection_data import SelectionData
from .selection_networks import SubsetNetworks, mask_scores

_FEW_ROWS, _MOST_SUBSETS = 100, 1000
_MOST_SCORED = 40_000
_SUBSETS_SHOWN = 4096
# A gain must be this share of the error without any candidate, and of the target's variance.
_LEAST_GAIN, _LEAST_GAIN_OF_VARIANCE = 2e-3, 3e-4
# A copy of a variable tells nothing new, yet makes a network's fit a little better.
_FACTOR_IF_REDUNDANT = 50
_EXHAUSTIVE_ROWS, _EXHAUSTIVE_NETWORKS = 1000, 20

Subset = frozenset[int]


@dataclass(frozen=True)
class Selection:
    """Candidates are numbered. Errors are held-out shares of the targets' variance."""

    ranking: list[int]
    """The selected come first, and each group is sorted by its mean score."""
    selected: list[int]
    scores: Floats
    """The scores are indexed by seed and candidate."""
    stability: Floats
    """This is the share of the seeds that select each candidate."""
    curve: Floats
    """This is the error with the first 0, 1, 2 and more candidates of the ranking."""
    curve_error: Floats
    rows: Integers
    predicted: Floats
    """Each of `rows` is predicted from a subset that was chosen without its fold."""
    predicted_from_given: Floats

    def warnings(self, names: Sequence[str], rows: int) -> list[str]:
        found, kept, measured = [], self.selected, len(self.curve) - 1
        if not kept:
            found.append("No candidate lowers the held-out error by more than chance would.")
        if rows < _FEW_ROWS:
            found.append(f"With {rows} rows, only strong effects can be found.")
        if len(names) > measured:
            advice = " Most were selected, so raise shortlist." * (len(kept) > 0.7 * measured)
            found.append(f"Only the {measured} best-ranked candidates were measured.{advice}")
        if shaky := [names[n] for n, s in enumerate(self.stability) if abs(s - (n in kept)) > 0.3]:
            found.append(f"The seeds disagree about {listed(shaky)}.")
        return found


@dataclass(frozen=True)
class _Folds:
    training: Flags
    scored: Integers
    """These are each fold's rows. A short fold is padded with repeats, which are not `real`."""
    real: Flags

    @classmethod
    def draw(cls, data: SelectionData, rng: np.random.Generator) -> "_Folds":
        """Repeats of a device share a fold and are scored once, or they vouch for each other."""
        first, device = data.devices()
        order, fold = rng.permutation(len(first)), np.empty(len(first), np.int8)
        fold[order] = np.arange(len(first)) % FOLDS
        own, fold = [first[order[:_MOST_SCORED][n::FOLDS]] for n in range(FOLDS)], fold[device]
        real = np.arange(len(own[0])) < np.array([len(each) for each in own])[:, None]
        scored = np.array([np.resize(each, len(own[0])) for each in own])
        return cls(fold != np.arange(FOLDS)[:, None], scored, real)


def steps_for(rows: int) -> int:
    return int(np.clip(8 * math.sqrt(rows), 400, 5000))


def select(
    data: SelectionData,
    rng: np.random.Generator,
    most: int = 30,
    keep: int | None = None,
    steps: int | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> Selection:
    """Each seed has a fold of its own. The `most` best are tried, and `keep` says how many stay."""
    if keep and keep > (count := data.candidates.count):
        raise InputError(fields={"keep": f"there are only {counted(count, 'candidate')}"})
    folds, steps = _Folds.draw(data, rng), steps or steps_for(len(data))
    callbacks.report(f"Ranking {data.candidates.count} candidates, with {FOLDS} seeds.")
    residual, restore = data.without_given_plane()
    scores = mask_scores(residual, folds.training, steps, rng, callbacks)
    order: list[int] = np.argsort(-scores.mean(axis=0)).tolist()
    shortlist = order[:most]
    callbacks.report("Measuring the held-out error of subsets.")
    shown = _subsets_to_show(scores[:, shortlist], rng)
    networks = SubsetNetworks(residual, shortlist, folds.training, shown, 2 * steps, rng, callbacks)

    def predict(subset: Subset) -> Floats:
        callbacks.check_cancelled()
        return networks.predict(folds.scored, np.isin(shortlist, list(subset)))

    @cache
    def losses(subset: Subset) -> Floats:
        return residual.errors(predict(subset), folds.scored)

    def predict_target(subset: Subset) -> Floats:
        return restore(predict(subset), folds.scored)

    is_redundant = cache(data.is_redundant)

    def chosen(by: Floats, rows: Flags) -> Subset:
        weakest_first = sorted(shortlist, key=lambda candidate: by[candidate])
        return _eliminate(
            weakest_first, lambda kept: losses(kept)[rows], is_redundant, len(order), keep
        )

    selected = chosen(scores.mean(axis=0), folds.real)
    others = np.arange(FOLDS)[:, None]
    by_seed = [chosen(scores[seed], folds.real & (others != seed)) for seed in range(FOLDS)]
    ranking = sorted(order, key=lambda candidate: candidate not in selected)
    leading = (predict_target(Subset(ranking[:n])) for n in range(len(shortlist) + 1))
    curve = np.array([data.errors(each, folds.scored)[folds.real] for each in leading])
    return Selection(
        ranking,
        ranking[: len(selected)],
        scores,
        np.mean([[n in subset for n in range(len(order))] for subset in by_seed], axis=0),
        curve.mean(axis=1, dtype=float),
        curve.std(axis=1, dtype=float) / math.sqrt(curve.shape[1]),
        folds.scored[folds.real],
        np.array([predict_target(subset)[seed] for seed, subset in enumerate(by_seed)])[folds.real],
        predict_target(Subset())[folds.real],
    )


def search_exhaustively(
    data: SelectionData,
    size: int,
    rng: np.random.Generator,
    steps: int | None = None,
    callbacks: Callbacks = NO_CALLBACKS,
) -> dict[tuple[int, ...], float]:
    """Give the held-out error of each subset of this size, from networks trained on it alone."""
    check_subset_count(data.candidates.count, size)
    folds, everything = _Folds.draw(data, rng), list(range(data.candidates.count))
    used = min(FOLDS, math.ceil(_EXHAUSTIVE_ROWS / folds.scored.shape[1]))
    residual, restore = data.without_given_plane()
    subsets, errors = list(combinations(everything, size)), {}
    for start in range(0, len(subsets), together := _EXHAUSTIVE_NETWORKS // used):
        callbacks.report(f"Trying subset {start + 1} of {len(subsets)}.")
        some = subsets[start : start + together]
        shown = np.repeat([np.isin(everything, subset) for subset in some], used, axis=0)
        fold = np.tile(np.arange(used), len(some))
        steps = steps or steps_for(len(data))
        networks = SubsetNetworks(
            residual, everything, folds.training[fold], shown[:, None], steps, rng, callbacks
        )
        rows = folds.scored[fold]
        losses = data.errors(restore(networks.predict(rows, shown), rows), rows)
        for subset, own in zip(some, np.split(losses, len(some)), strict=True):
            errors[subset] = float(own[folds.real[:used]].mean())
    return errors


def check_subset_count(candidates: int, size: int) -> None:
    if (count := math.comb(candidates, size)) > _MOST_SUBSETS:
        why = f"{size} of {candidates} makes {count:.6g} subsets, and the limit is {_MOST_SUBSETS}"
        raise InputError(fields={"exhaustive": why})


def _subsets_to_show(scores: Floats, rng: np.random.Generator) -> Flags:
    """Half of the subsets are a seed's best few with some missing, as the elimination asks."""
    seeds, count = scores.shape
    ranks = np.argsort(np.argsort(-scores))[:, None]
    leading = ranks < rng.integers(count + 1, size=(seeds, _SUBSETS_SHOWN, 1))
    share = np.sqrt(rng.random((seeds, _SUBSETS_SHOWN, 1)))
    chance = np.where(np.arange(_SUBSETS_SHOWN)[:, None] % 2, np.where(leading, 0.9, 0.05), share)
    return np.asarray(rng.random(chance.shape) < chance)


def _eliminate(
    weakest_first: Sequence[int],
    losses: Callable[[Subset], Floats],
    is_redundant: Callable[[int, Subset], bool],
    tried: int,
    keep: int | None,
) -> Subset:
    """Drop each candidate that the others can do without. So of two duplicates, one stays."""
    baseline = float(losses(Subset()).mean())
    least = max(_LEAST_GAIN * baseline, _LEAST_GAIN_OF_VARIANCE)
    # A held-out gain has half the t of its slope. This lets through one in 100 sets of noise.
    least_t = math.sqrt(2 * math.log(100 * tried)) / 2

    def helps(more: Subset, fewer: Subset) -> bool:
        gain = losses(fewer) - losses(more)
        if gain.mean() <= max(least, least_t * gain.std() / math.sqrt(len(gain))):
            return False
        is_large = gain.mean() > _FACTOR_IF_REDUNDANT * least
        return bool(is_large) or not all(is_redundant(each, fewer) for each in more - fewer)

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
