"""Keeping a rare population in one piece across many samples.

Among hundreds of clusters of a few events each, some lie far out by chance. One of those starts a meta-cluster, which
then draws in others that lean its way. So the more samples a batch has, the more copies of a rare population it would
get. A copy gives itself away: the samples that have it lack the original. A small cluster is therefore moved to a
commoner meta-cluster that seldom shares a sample with its own, if sampling noise can explain the gap between them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.closeness import Closeness
from gpucyto.qfmatch.steps.matching import SMALL_EVENTS
from gpucyto.qfmatch.steps.populations import Populations, concatenate

SELDOM = 0.25  # of the samples
MOST_PASSES = 3  # a cluster may move to a copy that is itself being emptied


def may_be_copies(template: Populations, samples_with: Array) -> Array:
    """Whether each meta-cluster is made of small clusters, and is in few of the samples."""
    is_small = template.events < SMALL_EVENTS * samples_with
    return np.asarray(is_small & (samples_with <= SELDOM * samples_with.max()))


def without_copies(
    metas: Sequence[Array], samples: Sequence[Populations], template: Populations, closeness: Closeness
) -> list[Array]:
    """Each sample's meta-clusters, with the small clusters of copies moved to the originals."""
    # The largest of n normal errors is about sqrt(2 ln n) standard errors.
    gaps = len(samples) * template.means.shape[1]
    closeness = replace(closeness, noise_errors=max(closeness.noise_errors, math.sqrt(2 * math.log(gaps))))
    rows = [np.searchsorted(template.names, own) for own in metas]
    for _ in range(MOST_PASSES):
        originals = _possible_originals(rows, len(template))
        moved = [_moved(own, sample, template, originals, closeness) for own, sample in zip(rows, samples, strict=True)]
        if all(map(np.array_equal, moved, rows)):
            break
        rows = moved
    return [template.names[own] for own in rows]


def _possible_originals(rows: Sequence[Array], count: int) -> Array:
    """[copy, original]: whether the second meta-cluster is commoner than the first, and seldom beside it."""
    together = np.zeros((count, count), np.int32)
    for own in rows:
        together[np.ix_(own, own)] += 1  # an index that repeats counts once
    samples_with = together.diagonal()
    rank = np.argsort(-samples_with, kind="stable").argsort()
    return np.asarray((rank < rank[:, None]) & (together <= SELDOM * samples_with[:, None]))


def _moved(rows: Array, sample: Populations, template: Populations, originals: Array, closeness: Closeness) -> Array:
    rows = rows.copy()
    for cluster in np.flatnonzero(sample.events < SMALL_EVENTS).tolist():
        candidates = np.flatnonzero(originals[rows[cluster]])
        candidates = candidates[~np.isin(candidates, rows)]
        if len(candidates):
            nearest = candidates[np.square(template.means[candidates] - sample.means[cluster]).sum(axis=1).argmin()]
            pair = concatenate([template.take(np.array([nearest])), sample.take(np.array([cluster]))])
            if not closeness.too_far(pair, 0, 1):
                rows[cluster] = nearest
    return rows
