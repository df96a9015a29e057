"""How sure a match is, from 0 to 1.

A match has two rivals. One is to have no partner at all, which is the only rival when the true partner is absent. The
margin over it is the share of the refusal rule's limits that the match leaves unused, less a standard error. The other
is the next best partner of either side. The margin over that is the chance that noise in the scores would give a
smaller lead: 0 for a tie, and 1 for a clear lead. The confidence is the product of the two.
"""

import math

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.closeness import Closeness
from gpucyto.qfmatch.steps.distance import DIGITS, QuadraticForm
from gpucyto.qfmatch.steps.matching import Matching, Pairing
from gpucyto.qfmatch.steps.populations import Populations, concatenate

DOUBTFUL_BELOW = 0.5  # most false matches between adjoining subsets are below this, and most right ones above
SCORE_ERROR = 0.25  # of a score: what the two samples differ by could as well have favoured the rival


def confidences(matching: Matching, form: QuadraticForm, populations: Populations, closeness: Closeness) -> list[float]:
    """Of each pairing."""
    # A histogram's product with itself is the mean distance between its events. Over their number, that is what
    # sampling adds to a squared score. A cluster of one bin has no such distance, so the usual one is the least.
    spreads = form.products.diagonal()
    spreads = np.maximum(spreads, np.median(spreads))
    found = []
    for pairing in matching.pairings:
        sides = concatenate([populations.union(members) for members in pairing.sides])
        leaders = [members[0] for members in pairing.sides]
        noise = float(np.sqrt((spreads[leaders] / sides.events).sum()))
        found.append(
            _margin_over_no_partner(sides, closeness) * _margin_over_next_best(pairing, matching.scores, noise)
        )
    return found


def _margin_over_next_best(pairing: Pairing, scores: Array, noise: float) -> float:
    rows = np.array(pairing.sides[0])
    columns = np.array(pairing.sides[1]) - len(scores)
    other_columns = np.delete(scores[rows[0]], columns)
    other_rows = np.delete(scores[:, columns[0]], rows)
    next_best = float(np.concatenate([other_columns, other_rows]).min(initial=np.inf))
    error = max(float(np.hypot(noise, SCORE_ERROR * pairing.score)), 10.0**-DIGITS)
    return max(math.erf((next_best - pairing.score) / error / math.sqrt(2)), 0)


def _margin_over_no_partner(sides: Populations, closeness: Closeness) -> float:
    """The share of the default rule's limits that the worst marker leaves unused, whatever rule is in force."""
    gaps, sds, errors = closeness.gaps(sides, 0, 1)
    limits = closeness.default_limits(sds)
    return max(1 - float(((gaps + errors) / limits).max()), 0)
