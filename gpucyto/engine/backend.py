"""What a backend computes, written as the plain NumPy that defines it.

The distance contract: coordinates are float32, and a distance is the float32 sum of |a - b| (or of (a - b)^2,
then the root) added in marker order with no fused multiply-add. Ties go to the lowest index. The other
backends override these methods and must return the same bits.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices, to_host
from gpucyto.options import BackendName

PAIRS_PER_CHUNK = 1 << 16  # a chunk of distances stays in the L2 cache


class Metric(IntEnum):
    MANHATTAN = 0
    EUCLIDEAN = 1
    WARD = 2  # the squared Euclidean distance times n1 n2 / (n1 + n2)


class Backend:
    """Methods take arrays that `as_points` has passed, with at least one row."""

    name: BackendName = "numpy"
    device = "CPU, one thread"
    takes_device_arrays = False
    xp: Any = np
    chunk_values = 1 << 22

    def thread_starter(self) -> Callable[[], None] | None:
        """What a new thread must call first, to compute where the calling one does."""
        return None

    def pairwise(self, a: Array, b: Array, metric: Metric) -> Array:
        out = np.empty((len(a), len(b)), np.float32)
        for rows, distances in _distances(a, b, metric):
            out[rows] = distances
        return out

    def count_within(self, queries: Array, refs: Array, radius: float, metric: Metric) -> Array:
        chunks = _distances(queries, refs, metric)
        return np.concatenate([(distances < np.float32(radius)).sum(axis=1) for _, distances in chunks])

    def kneighbors(self, queries: Array, refs: Array, k: int, metric: Metric) -> tuple[Array, Array]:
        """Indices and distances of each query's k nearest references, nearest first."""
        return _smallest(_distances(queries, refs, metric), len(queries), k)

    def ward_partners(self, centroids: Array, sizes: Array, asking: Array) -> tuple[Array, Array]:
        """For each cluster in `asking`, the other cluster that costs least to join, and that cost."""

        def costs() -> Iterator[tuple[slice, Array]]:
            for rows, squares in _distances(centroids[asking], centroids, Metric.WARD):
                own = sizes[asking[rows], None]
                squares *= own * sizes / (own + sizes)
                squares[np.arange(len(squares)), asking[rows]] = np.inf
                yield rows, squares

        partners, least = _smallest(costs(), len(asking), 1)
        return partners[:, 0], least[:, 0]

    def quadratic_form(self, centers: Array, weights: Array) -> tuple[Array, float]:
        """W' d W in float64, and the largest entry of d, the Euclidean distances between the centres.

        W has a row per centre. d is formed a strip at a time, and only on one side of its diagonal.
        """
        centers, weights = self.xp.asarray(centers), self.xp.asarray(weights)
        half, largest = self.xp.zeros((weights.shape[1],) * 2), 0.0
        for rows in slices(len(centers), self.chunk_values // (2 * len(centers))):
            strip = self.pairwise(centers[rows], centers[rows.start :], Metric.EUCLIDEAN).astype(np.float64)
            largest = max(largest, float(strip.max()))
            strip[:, : len(strip)] *= 0.5
            half += weights[rows].T @ (strip @ weights[rows.start :])
        return to_host(half + half.T), largest


def sum_limit(radius: float, metric: Metric) -> np.float32:
    """The float32 that a pair's sum is below exactly when its distance is below the radius."""
    radius32 = np.float32(radius)
    if metric == Metric.MANHATTAN:
        return radius32
    with np.errstate(over="ignore"):
        limit = radius32 * radius32
        while np.sqrt(limit) < radius32:
            limit = np.nextafter(limit, np.float32(np.inf))
    while limit > 0 and np.sqrt(below := np.nextafter(limit, np.float32(0))) >= radius32:
        limit = below
    return limit


def contract_distances(a: Array, columns: Array, metric: Metric) -> Array:
    """From the rows of `a` to points given marker by marker: the same points for all rows, or each row's own."""
    term = np.abs if metric == Metric.MANHATTAN else np.square
    total = np.zeros((len(a), columns.shape[-1]), np.float32)
    gap = np.empty_like(total)
    with np.errstate(over="ignore"):
        for marker, column in enumerate(columns):
            total += term(np.subtract(a[:, marker, None], column, out=gap), out=gap)
    return np.sqrt(total) if metric == Metric.EUCLIDEAN else total


def _distances(a: Array, b: Array, metric: Metric) -> Iterator[tuple[slice, Array]]:
    columns = np.ascontiguousarray(b.T)
    return ((rows, contract_distances(a[rows], columns, metric)) for rows in slices(len(a), PAIRS_PER_CHUNK // len(b)))


def lowest_columns(scores: Array, k: int) -> Array:
    """The columns of each row's k lowest scores, in order, with ties to the lowest column. No score is negative.

    Such floats sort as their bits do, so a score and its column make one integer key.
    """
    keys = scores.view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= np.arange(scores.shape[1])
    keys.partition(k - 1, axis=1)
    return np.sort(keys[:, :k], axis=1) & 0xFFFFFFFF


def _smallest(chunks: Iterator[tuple[slice, Array]], queries: int, k: int) -> tuple[Array, Array]:
    indices, smallest = np.empty((queries, k), np.int64), np.empty((queries, k), np.float32)
    for rows, scores in chunks:
        ranked = scores.argmin(axis=1)[:, None] if k == 1 else lowest_columns(scores, k)
        indices[rows], smallest[rows] = ranked, np.take_along_axis(scores, ranked, axis=1)
    return indices, smallest
