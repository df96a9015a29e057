"""Drift: the move in each marker that the populations of a sample share, as after a change of stain or instrument.

Populations whose means are each other's nearest are paired, with no limit on how far apart they lie. The median move of
the pairs is a marker's drift. That is taken out, and the populations are paired again until the pairs stay the same.
So a shift in one population is not drift, and neither is a population's absence: shares play no part.

A drift as large as the gap between adjoining subsets pairs each with its neighbour. So the search is run again with
the two samples' centres lined up, and that answer is taken if it makes as many pairs, and clearly closer ones.

In a batch with no reference, each sample is compared with a typical one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.populations import Populations, concatenate

MOST_ROUNDS = 10
STANDARD_ERRORS = 4  # a smaller move may be sampling noise, in one of dozens of markers
SWITCH_SDS = 4  # a marker that moves by so many SDs more than its populations differ has gone from off to on
FEWEST_CENTRED_PAIRS = 4  # fewer unrelated populations can be brought into line by chance
CLEARLY_CLOSER = 0.75
CANDIDATES = 16  # samples, among which the typical one is looked for


def drift_between(a: Populations, b: Populations) -> Array:
    """How much higher each marker is in b than in a, in all populations alike."""
    a = a.well_measured()
    b = b.well_measured()
    none = np.zeros(a.means.shape[1])
    if not len(a) or not len(b):
        return none
    plain = _fit(a, b, start=none)
    centred = _fit(a, b, start=b.means.mean(axis=0) - a.means.mean(axis=0))
    is_better = centred.pairs >= max(plain.pairs, FEWEST_CENTRED_PAIRS) and centred.miss < CLEARLY_CLOSER * plain.miss
    return centred.drift if is_better else plain.drift


def drifts_in_batch(samples: Sequence[Populations], reference: int | None) -> Array:
    """A row per sample: its drift from the reference or, with none, from the median sample of each marker."""
    if reference is not None:
        return np.array([drift_between(samples[reference], sample) for sample in samples])
    candidates = [sample.well_measured() for sample in samples if len(sample)][:CANDIDATES]
    everything = concatenate(candidates).means
    costs = [np.sqrt(_squared_distances(sample.means, everything).min(axis=0)).sum() for sample in candidates]
    typical = candidates[int(np.round(costs, 6).argmin())]
    drifts = np.array([drift_between(typical, sample) for sample in samples])
    has_clusters = np.array([len(sample) > 0 for sample in samples])
    drifts[has_clusters] -= np.median(drifts[has_clusters], axis=0)
    return drifts


class _Fit(NamedTuple):
    drift: Array
    pairs: int
    miss: float  # the median distance within a pair, with the drift taken out


def _fit(a: Populations, b: Populations, start: Array) -> _Fit:
    drift = start
    for _ in range(MOST_ROUNDS):
        in_a, in_b = _nearest_pairs(a.means, b.means - drift)
        earlier = drift
        drift = _shared_move(a.take(in_a), b.take(in_b))
        if np.array_equal(drift, earlier):
            break
    misses = np.linalg.norm(b.means[in_b] - drift - a.means[in_a], axis=1)
    return _Fit(drift, len(in_a), float(np.median(misses)))


def _shared_move(a: Populations, b: Populations) -> Array:
    """The drift that some pairs of populations show. Row i of a is paired with row i of b."""
    moves = b.means - a.means
    pairs = len(moves)
    none = np.zeros(moves.shape[1])
    if pairs < 2:
        return none
    # Of two middle values, the one nearer to 0: a shift in only half of the populations is not shared.
    lower, upper = np.sort(moves, axis=0)[[(pairs - 1) // 2, pairs // 2]]
    median = np.clip(0, lower, upper)

    squared_errors = a.variances / a.events[:, None] + b.variances / b.events[:, None]
    is_shared = np.abs(median) > STANDARD_ERRORS * np.sqrt(np.median(squared_errors, axis=0) / pairs)
    sds = np.sqrt(np.median((a.variances + b.variances) / 2, axis=0))
    drift = np.where(is_shared, median, 0)

    # CD4 subsets against CD8 subsets also move alike. They give themselves away: one marker goes on and another off.
    spread = np.maximum(np.ptp(a.means, axis=0), np.ptp(b.means, axis=0))
    switches = drift[np.abs(drift) > spread + SWITCH_SDS * sds]
    is_other_lineage = (switches > 0).any() and (switches < 0).any()
    is_unsupported = pairs == 2 and len(switches) > 0
    return none if is_other_lineage or is_unsupported else drift


def _nearest_pairs(a: Array, b: Array) -> tuple[Array, Array]:
    """The rows of a and of b that are each other's nearest."""
    distances = _squared_distances(a, b)
    partners = distances.argmin(axis=1)
    mutual = np.flatnonzero(distances.argmin(axis=0)[partners] == np.arange(len(a)))
    return mutual, partners[mutual]


def _squared_distances(a: Array, b: Array) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(a, b, "sqeuclidean"))
