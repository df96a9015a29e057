"""Steps 3 to 5 of QFMatch: scores, matches and splits. Populations are indices: the first sample's come first."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.closeness import Gap, RefusalRule, widest_gap
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.populations import Populations

MOST_CANDIDATES = 8  # for one side of one match: every combination of the closest so many is tried


@dataclass(frozen=True)
class Pairing:
    sides: tuple[tuple[int, ...], tuple[int, ...]]  # each starts with the member of the mutually best pair
    score: float


@dataclass(frozen=True)
class Refusal:
    pair: tuple[int, int]
    step: str  # "match" or "merge"
    gap: Gap


@dataclass(frozen=True, eq=False)
class Matching:
    scores: Array  # [first sample's population, second's]
    pairings: list[Pairing]
    refusals: list[Refusal]


def match(
    form: QuadraticForm, populations: Populations, first_count: int, ranges: Array, rule: RefusalRule | None
) -> Matching:
    scores = form.distances(slice(first_count), slice(first_count, None))
    if not scores.size:
        return Matching(scores, [], [])
    first, second = np.split(populations.means, [first_count])
    best = np.concatenate(
        [first_count + _best_partners(scores, first, second), _best_partners(scores.T, second, first)]
    )
    best_score = np.concatenate([scores.min(axis=1), scores.min(axis=0)])
    mutual = best[best] == np.arange(len(best))
    refusals = []

    def close_enough(member: int, step: str) -> bool:
        pair = (min(member, int(best[member])), max(member, int(best[member])))
        if gap := widest_gap(populations, *pair, ranges, rule):
            refusals.append(Refusal(pair, step, gap))
        return gap is None

    def with_split(pairing: Pairing, side: int) -> Pairing:
        """Merge in the unmatched populations of one side that share its best partner, if that lowers the score."""
        unmatched = np.flatnonzero(~mutual & (best == pairing.sides[1 - side][0]))
        candidates = unmatched[best_score[unmatched].argsort(kind="stable")][:MOST_CANDIDATES].tolist()
        while True:
            merged = _best_merge(form, populations.shares, pairing, side, candidates)
            too_far = [member for member in merged.sides[side][1:] if not close_enough(member, "merge")]
            if not too_far:
                return merged
            candidates = [member for member in candidates if member not in too_far]

    pairings = []
    for member in np.flatnonzero(mutual[:first_count]).tolist():
        if close_enough(member, "match"):
            pair = Pairing(((member,), (int(best[member]),)), float(best_score[member]))
            splits = [with_split(pair, side) for side in (0, 1)]
            side = int(splits[1].score < splits[0].score)
            pairings.append(with_split(splits[side], 1 - side))
    return Matching(scores, pairings, list(dict.fromkeys(refusals)))


def _best_partners(scores: Array, own_means: Array, other_means: Array) -> Array:
    """Each row's lowest column. Small populations that share their bins tie, and then the nearest mean wins."""
    best = scores.argmin(axis=1)
    lowest = scores == scores.min(axis=1, keepdims=True)
    for row in np.flatnonzero(lowest.sum(axis=1) > 1):
        tied = np.flatnonzero(lowest[row])
        best[row] = tied[np.abs(other_means[tied] - own_means[row]).sum(axis=1).argmin()]
    return best


def _best_merge(form: QuadraticForm, shares: Array, pairing: Pairing, side: int, candidates: list[int]) -> Pairing:
    if not candidates:
        return pairing
    own = np.array([*pairing.sides[side], *candidates])
    other = np.array(pairing.sides[1 - side])
    chosen = np.array([(1, *choice) for choice in product((0, 1), repeat=len(candidates))], bool)
    weights = chosen * shares[own]
    against = np.tile(shares[other] / shares[other].sum(), (len(chosen), 1))
    scores = form.lengths(
        np.concatenate([own, other]), np.hstack([weights / weights.sum(axis=1, keepdims=True), -against])
    )
    best = int(scores.argmin())  # the first combination is no merge
    merged = tuple(own[chosen[best]].tolist())
    sides = (merged, pairing.sides[1]) if side == 0 else (pairing.sides[0], merged)
    return replace(pairing, sides=sides, score=float(scores[best]))
