"""Step 3 as published: agglomerative clustering in rounds that about halve the number of clusters."""

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.ward import number_by_first

DROP_SINGLES_AFTER = 5  # rounds
CANDIDATES = 8  # neighbours fetched at once; a cluster that owns them all is searched in full


def cluster_in_rounds(cells: Array, k: int, engine: Backend) -> Array:
    """A label from 1 to k for each of the distinct cells, or 0 for one that stayed single and was dropped."""
    labels = np.zeros(len(cells), np.int64)
    members = np.arange(len(cells))
    rounds = 0
    clusters = np.arange(len(cells))
    while clusters.max() >= k:
        clusters = number_by_first(_join_round(cells[members], clusters, k, engine))
        rounds += 1
        if rounds == DROP_SINGLES_AFTER:
            singles = np.flatnonzero(np.bincount(clusters)[clusters] == 1)[: clusters.max() + 1 - k]
            members = np.delete(members, singles)
            clusters = number_by_first(np.delete(clusters, singles))
    labels[members] = clusters + 1
    return labels


def _join_round(cells: Array, clusters: Array, k: int, engine: Backend) -> Array:
    """Each cluster, smallest first, joins the one with the nearest cell to its median, if both are free."""
    sizes = np.bincount(clusters)
    targets = _nearest_other_cluster(_medians(cells, clusters, sizes), cells, clusters, engine).tolist()
    joined_to = np.arange(len(sizes))
    taken = [False] * len(sizes)
    left = len(sizes)
    for cluster in np.argsort(sizes, kind="stable").tolist():
        target = targets[cluster]
        if left > k and not taken[cluster] and not taken[target]:
            joined_to[cluster] = target
            taken[cluster] = True
            taken[target] = True
            left = left - 1
    return joined_to[clusters]


def _medians(cells: Array, clusters: Array, sizes: Array) -> Array:
    starts = np.cumsum(sizes) - sizes
    ordered = np.column_stack([column[np.lexsort((column, clusters))] for column in cells.T])
    return ordered[starts + (sizes - 1) // 2] / 2 + ordered[starts + sizes // 2] / 2


def _nearest_other_cluster(medians: Array, cells: Array, clusters: Array, engine: Backend) -> Array:
    own = np.arange(len(medians))
    near = clusters[engine.kneighbors(medians, cells, min(CANDIDATES, len(cells)), Metric.MANHATTAN)[0]]
    targets = near[own, (near != own[:, None]).argmax(axis=1)]
    unsettled = np.flatnonzero(targets == own)
    for run in slices(len(unsettled), (1 << 24) // len(cells)):
        distances = engine.pairwise(medians[unsettled[run]], cells, Metric.MANHATTAN)
        distances[unsettled[run, None] == clusters] = np.inf
        targets[unsettled[run]] = clusters[distances.argmin(axis=1)]
    return targets
