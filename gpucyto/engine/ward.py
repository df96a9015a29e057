"""Ward clustering with no distance matrix.

Joining two clusters costs n1 n2 / (n1 + n2) times the squared distance between their centroids. A join never
brings a cluster closer to a third, so all pairs that are each other's cheapest partner can join at once, and
only clusters whose partner has changed need to search again.
"""

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array, array_module, as_points, distinct_rows, to_host
from gpucyto.engine.backend import Backend
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_integer
from gpucyto.options import BackendName

MAX_POINTS = 1 << 24  # cluster sizes are exact in float32 up to here


@documented
def ward_clusters(points: ArrayLike, k: int, *, backend: BackendName | Backend = "auto") -> Array:
    """Cluster points by Ward's linkage, in memory that grows only with their number.

    Parameters
    ----------
    points
        A NumPy or CuPy array, with a row per event.
    k
        The number of clusters.
    {backend}

    Returns
    -------
    array
        A label from 1 to k for each point. Clusters are numbered in the order of their first points.

    Examples
    --------
    >>> gc.ward_clusters([[0], [9], [1], [8]], k=2).tolist()
    [1, 2, 1, 2]
    """
    k = check_integer("k", k, 1)
    like_input = array_module(points).asarray
    points = to_host(as_points(points, "points"))
    if len(points) > MAX_POINTS:
        raise InputError(f"Ward clustering takes at most {MAX_POINTS:,} points, not {len(points):,}.")
    first, copy_of = distinct_rows(points)
    if k > len(first):
        raise InputError(f"{k:,} clusters cannot be made of {len(first):,} distinct points. Lower k.")
    joined_to, height = _join_all(points[first], np.bincount(copy_of), get_backend(backend))
    return like_input(number_by_first(_cut(joined_to, height, k)[copy_of]) + 1)


def number_by_first(labels: Array) -> Array:
    """The same groups, numbered from 0 in the order of their first members."""
    _, first, group = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[group]


def _join_all(points: Array, counts: Array, engine: Backend) -> tuple[Array, Array]:
    """The whole dendrogram: the lower-numbered cluster that each one joined, and at what cost."""
    joined_to, height = np.arange(len(points)), np.full(len(points), np.inf)
    centroids = _normalised(points)
    searched, sizes = centroids.astype(np.float32), counts.astype(np.float32)
    names, formed_at = np.arange(len(points)), np.zeros(len(points))
    partner, cost = np.zeros(len(points), np.int64), np.zeros(len(points), np.float32)
    stale = np.ones(len(points), bool)
    while len(names) > 1:
        asking = np.flatnonzero(stale)
        partner[asking], cost[asking] = engine.ward_partners(searched, sizes, asking)
        stay, go = _mutual_pairs(partner, cost)
        if not len(stay):  # rounding has left a cycle of remembered partners; a fresh search has none
            stale[:] = True
            continue

        total = sizes[stay] + sizes[go].astype(np.float64)
        step, share = centroids[go] - centroids[stay], sizes[go] / total
        # The float64 cost decides the cut. It may not fall below that of the joins beneath it.
        exact_cost = sum(column * column for column in step.T) * sizes[stay] * share
        formed_at[stay] = np.maximum(exact_cost, np.maximum(formed_at[stay], formed_at[go]))
        joined_to[names[go]], height[names[go]] = names[stay], formed_at[stay]
        centroids[stay] += step * share[:, None]
        searched[stay], sizes[stay] = centroids[stay], total

        changed, left = np.zeros(len(names), bool), np.ones(len(names), bool)
        changed[stay], changed[go], left[go] = True, True, False
        stale = (changed | changed[partner])[left]
        partner = (np.cumsum(left) - 1)[partner[left]]
        centroids, searched, sizes = centroids[left], searched[left], sizes[left]
        names, formed_at, cost = names[left], formed_at[left], cost[left]
    return joined_to, height


def _normalised(points: Array) -> Array:
    """Centred, and scaled by a power of two, so that float32 costs neither overflow nor lose digits."""
    centred = points.astype(np.float64) - np.median(points[:: max(1, len(points) // 256)], axis=0)
    return np.ldexp(centred, 32 - np.frexp(np.abs(centred).max())[1])


def _mutual_pairs(partner: Array, cost: Array) -> tuple[Array, Array]:
    """Disjoint pairs, lower index first, in which neither cluster has a cheaper partner."""
    own = np.arange(len(partner))
    mutual = partner[partner] == own
    first = np.flatnonzero(mutual & (own < partner))
    # On evenly spaced points every tie points to the lower index, and one pair a round would be mutual.
    taken, tied = mutual.copy(), []
    for cluster in np.flatnonzero(~mutual & ~mutual[partner] & (cost == cost[partner])):
        if not taken[cluster] and not taken[partner[cluster]]:
            taken[cluster] = taken[partner[cluster]] = True
            tied.append(cluster)
    first = np.concatenate([first, np.array(tied, np.int64)])
    return np.minimum(first, partner[first]), np.maximum(first, partner[first])


def _cut(joined_to: Array, height: Array, k: int) -> Array:
    """Undo the k - 1 costliest merges, and return each point's root."""
    roots = np.argsort(-height, kind="stable")[:k]  # the first is the cluster that joined no other
    root = joined_to.copy()
    root[roots] = roots
    while ((above := root[root]) != root).any():
        root = above
    return root
