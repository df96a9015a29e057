"""Steps 3 to 5 of QFMatch: scores, matches and splits. Populations are indices, and the first sample's come first.

As published, two populations match if each is the other's best partner. One that is left over may be a piece of a
population that its sample has split. It is merged into the match of its best partner if that lowers the score.

The default differs in two ways. A small cluster's noise raises all of its scores, so that its true partner may prefer
a large neighbour. Small clusters therefore get a second round, among the populations that are still free. And a piece
that lies inside its partner is merged whatever the score, since the nearer half of a population that has moved can
score better than the whole. Any other piece is merged only if the score falls clearly.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.closeness import Closeness, Gap
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.populations import Populations

MOST_CANDIDATES = 8  # for one side of one match: every combination of the closest so many is tried
SMALL_EVENTS = 30  # the noise in the scores of fewer is about as large as the score between adjoining subsets
CLEAR_FALL = 0.75  # a small neighbour lowers a score a little whenever the match has moved away from it


@dataclass(frozen=True)
class Pairing:
    sides: tuple[tuple[int, ...], tuple[int, ...]]  # each starts with the member that was matched first
    score: float

    def joined_by(self, pieces: list[int], side: int, score: float) -> "Pairing":
        sides = list(self.sides)
        sides[side] += tuple(pieces)
        return Pairing((sides[0], sides[1]), score)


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


def match(form: QuadraticForm, populations: Populations, first_count: int, closeness: Closeness) -> Matching:
    """`form` is of the populations' histograms, of which `first_count` are the first sample's."""
    scores = form.distances(slice(first_count), slice(first_count, None))
    if not scores.size:
        return Matching(scores, [], [])
    matcher = _Matcher(form, populations, scores, closeness)
    pairings = matcher.mutual_pairs()
    if not closeness.as_published:
        pairings += matcher.pairs_of_small_clusters()
    pairings = [matcher.with_pieces(pairing) for pairing in pairings]
    pairings.sort(key=lambda pairing: pairing.sides[0][0])
    return Matching(scores, pairings, matcher.standing_refusals())


class _Matcher:
    """Keeps track of which populations are still free, and of what has been refused."""

    def __init__(self, form: QuadraticForm, populations: Populations, scores: Array, closeness: Closeness) -> None:
        self.form = form
        self.populations = populations
        self.scores = scores
        self.closeness = closeness
        self.is_free = np.ones(len(populations), bool)
        self.refusals: list[Refusal] = []
        self.best = self._best_partners()
        self.best_score = np.concatenate([scores.min(axis=1), scores.min(axis=0)])

    def mutual_pairs(self) -> list[Pairing]:
        return self._pair_up(_mutual(self.best))

    def pairs_of_small_clusters(self) -> list[Pairing]:
        is_small = self.populations.events < SMALL_EVENTS
        if not (is_small & self.is_free).any():
            return []
        pairs = [pair for pair in _mutual(self._best_partners()) if is_small[list(pair)].any()]
        return self._pair_up([pair for pair in pairs if not self.closeness.too_far(self.populations, *pair)])

    def with_pieces(self, pairing: Pairing) -> Pairing:
        """The match with the pieces of its splits. The side that gains more from them goes first."""
        options = [self._with_pieces_on(pairing, side) for side in (0, 1)]
        side = int(options[1].score < options[0].score)
        if options[side].sides == pairing.sides:
            side = 1 - side
        merged = self._with_pieces_on(options[side], 1 - side)
        self.is_free[[*merged.sides[0], *merged.sides[1]]] = False
        return merged

    def standing_refusals(self) -> list[Refusal]:
        """Each once, and only while one of the two is left without a partner."""
        return [refusal for refusal in dict.fromkeys(self.refusals) if self.is_free[list(refusal.pair)].any()]

    def _best_partners(self) -> Array:
        """Each free population's best free partner. One that has none is given itself."""
        best = np.arange(len(self.populations))
        first_count = len(self.scores)
        first = np.flatnonzero(self.is_free[:first_count])
        second = first_count + np.flatnonzero(self.is_free[first_count:])
        if len(first) and len(second):
            scores = self.scores[np.ix_(first, second - first_count)]
            means = self.populations.means
            best[first] = second[_lowest_columns(scores, means[first], means[second])]
            best[second] = first[_lowest_columns(scores.T, means[second], means[first])]
        return best

    def _pair_up(self, pairs: list[tuple[int, int]]) -> list[Pairing]:
        """Match the pairs that are close enough."""
        pairings = []
        for first, second in pairs:
            if gap := self.closeness.too_far(self.populations, first, second):
                self.refusals.append(Refusal((first, second), "match", gap))
            else:
                self.is_free[[first, second]] = False
                pairings.append(Pairing(((first,), (second,)), float(self.scores[first, second - len(self.scores)])))
        return pairings

    def _with_pieces_on(self, pairing: Pairing, side: int) -> Pairing:
        """Merge in free populations of one side whose best partner is the match's own on the other side."""
        sibling = pairing.sides[side][0]
        whole = pairing.sides[1 - side][0]
        unmatched = np.flatnonzero(self.is_free & (self.best == whole))
        candidates = unmatched[self.best_score[unmatched].argsort(kind="stable")].tolist()
        if not self.closeness.as_published:
            inside = [
                piece
                for piece in candidates
                if self.closeness.lies_inside(self.populations, piece, sibling, whole)
                and not self.closeness.too_far(self.populations, *sorted((piece, whole)))
            ]
            if inside:
                [score] = self._merged_scores(pairing, side, inside, np.ones((1, len(inside)), bool))
                pairing = pairing.joined_by(inside, side, float(score))
                candidates = [piece for piece in candidates if piece not in inside]

        candidates = candidates[:MOST_CANDIDATES]
        while candidates:
            choices = np.array(list(product((False, True), repeat=len(candidates))))
            scores = self._merged_scores(pairing, side, candidates, choices)
            choice = int(scores.argmin())  # the first is to merge none
            pieces = np.compress(choices[choice], candidates).tolist()
            if refused := [piece for piece in pieces if self._refuses_merge(piece, whole)]:
                candidates = [piece for piece in candidates if piece not in refused]
            elif self.closeness.as_published or scores[choice] < CLEAR_FALL * scores[0]:
                return pairing.joined_by(pieces, side, float(scores[choice]))
            else:
                break
        return pairing

    def _refuses_merge(self, piece: int, whole: int) -> bool:
        first, second = sorted((piece, whole))
        if gap := self.closeness.too_far(self.populations, first, second):
            self.refusals.append(Refusal((first, second), "merge", gap))
        return gap is not None

    def _merged_scores(self, pairing: Pairing, side: int, candidates: list[int], choices: Array) -> Array:
        """The match's score for each row of `choices`, which says which candidates are merged into one side."""
        shares = self.populations.shares
        own = np.array([*pairing.sides[side], *candidates])
        other = np.array(pairing.sides[1 - side])
        always = np.ones((len(choices), len(pairing.sides[side])), bool)
        weights = np.hstack([always, choices]) * shares[own]
        weights /= weights.sum(axis=1, keepdims=True)
        against = np.tile(shares[other] / shares[other].sum(), (len(choices), 1))
        return self.form.lengths(np.concatenate([own, other]), np.hstack([weights, -against]))


def _mutual(best: Array) -> list[tuple[int, int]]:
    """The pairs in which each is the other's best partner."""
    every = np.arange(len(best))
    firsts = every[(best[best] == every) & (every < best)]
    return list(zip(firsts.tolist(), best[firsts].tolist(), strict=True))


def _lowest_columns(scores: Array, row_means: Array, column_means: Array) -> Array:
    """Each row's lowest column. Small populations that share their bins tie, and then the nearest mean wins."""
    best = scores.argmin(axis=1)
    lowest = scores == scores.min(axis=1, keepdims=True)
    for row in np.flatnonzero(lowest.sum(axis=1) > 1):
        tied = np.flatnonzero(lowest[row])
        best[row] = tied[np.abs(column_means[tied] - row_means[row]).sum(axis=1).argmin()]
    return best
