"""Estimating drift from cells, with no control sample.

Matching each marker's quantiles is right only if two batches hold the same mixture of cells. So the cells of the common
scale are cut into clusters, and both sides are weighted until every cluster has the same share in each. A cluster that
either side lacks then counts for nothing, and one that lies elsewhere for little. The weighted quantiles give a curve,
the cells are moved along it and put into the clusters again, and that is repeated.

A quantile counts by how well it is known: in the valley between two peaks it says next to nothing. A marker whose
moves are within sampling noise is left as it is. Only exactly rounded operations are used, so machines agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import host_loops
from gpucyto.engine.ward import ward_clusters
from gpucyto.preprocess.scale.curves import Curves

CLUSTERS = 20  # with 10, other frequencies pass for drift; with 40, less of a true drift is found
CLUSTERED_CELLS = 3000
FEWEST_CELLS = 50  # for each cluster, and of a batch that is moved at all
ROUNDS = 6
KNOTS = 25
SMOOTHING = 1.5  # the width of the kernel, in knots
LEVELS = np.concatenate([[0.005, 0.01], np.arange(1, 40) / 40, [0.985, 0.992, 0.996]])  # of the quantiles
KEPT_LEVELS = (np.arange(100) + 0.5) / 100  # of those that stand for a cluster's cells
NOISE = 3.0  # the mean squared move, in standard errors, that sampling alone does not reach
LEAST_SLOPE = 0.1
MOST_CONSULTED = 8  # other batches, for the common scale


@dataclass(frozen=True, eq=False)
class CommonScale:
    """What batches are aligned to: some clusters, and each marker's distribution in them. It holds no events."""

    centers: Array
    sizes: Array
    quantiles: Array  # [cluster, level, marker]

    @classmethod
    def of(cls, cells: Array, engine: Backend) -> Self:
        some = cells[:: -(-len(cells) // CLUSTERED_CELLS)]
        count = min(CLUSTERS, max(len(distinct_rows(some)[0]) // FEWEST_CELLS, 1))
        centers = _means(some, ward_clusters(some, count, backend=engine) - 1, count).astype(np.float32)
        clusters = _nearest(cells, centers, engine)
        used, sizes = np.unique(clusters, return_counts=True)
        ordered = (np.sort(cells[clusters == cluster], axis=0) for cluster in used)
        return cls(centers[used], sizes, np.array([own[(KEPT_LEVELS * len(own)).astype(int)] for own in ordered]))

    @classmethod
    def between(cls, typical: Array, others: Sequence[Array], engine: Backend, *, are_alike: bool) -> Self:
        """The typical batch, moved to the median of all. So two batches meet halfway, and an odd one has no say."""
        curves = [estimate_curves(typical, cls.of(cells, engine), engine, are_alike=are_alike) for cells in others]
        if not curves:
            return cls.of(typical, engine)
        moves = np.median([np.zeros_like(curves[0].moves), *(each.moves for each in curves)], axis=0)
        return cls.of(replace(curves[0], moves=moves)(typical), engine)


def estimate_curves(cells: Array, scale: CommonScale, engine: Backend, *, are_alike: bool = False) -> Curves:
    """`are_alike` says that both sides hold the same mixture, as two tubes of one control do."""
    if len(cells) < FEWEST_CELLS:
        return Curves.level(np.zeros(cells.shape[1]), np.ones(cells.shape[1]), KNOTS)
    matcher = _QuantileMatcher(cells, scale)
    curves = matcher.curves(np.ones(len(cells)), scale.sizes, 1 / len(cells) + 1 / scale.sizes.sum())
    their_shares = scale.sizes / scale.sizes.sum()
    their_means = scale.quantiles.mean(axis=1, dtype=np.float64)
    for _ in range(0 if are_alike else ROUNDS):
        moved = curves(cells)
        clusters = _nearest(moved, scale.centers, engine)
        sizes = np.bincount(clusters, minlength=len(scale.sizes))
        own_shares = sizes / len(cells)
        # The root gives a small population more say than its size, since it alone shows its part of a curve.
        shares = np.sqrt(own_shares * their_shares / (own_shares + their_shares)) * np.minimum(sizes / 20, 1)
        misses = np.square(_means(moved, clusters, len(sizes)) - their_means).sum(axis=1)
        shares /= 1 + np.square(misses / (4 * np.median(misses[sizes > 0]) + 1e-12))
        shares /= shares.sum()
        sizes = np.maximum(sizes, 1)
        curves = matcher.curves((shares / sizes)[clusters], shares, (shares**2 * (1 / sizes + 1 / scale.sizes)).sum())
    return curves


class _QuantileMatcher:
    def __init__(self, cells: Array, scale: CommonScale) -> None:
        self.own = _Ordered(cells)
        self.theirs = _Ordered(scale.quantiles.reshape(-1, cells.shape[1]))
        low, high = self.own.values[:, [len(cells) // 500, -1 - len(cells) // 500]].T
        self.has_floor = (low == 0) & ((cells == 0).mean(axis=0) > 0.01)  # as counts have. It stays where it is.
        self.level = Curves.level(low, high, KNOTS)

    def curves(self, of_cells: Array, of_clusters: Array, variance: float) -> Curves:
        """From weights of the own cells and of the scale's clusters. `variance` is 1 / n of both sides, added."""
        margins = 2 * np.sqrt(LEVELS * (1 - LEVELS) * variance)
        levels = np.array([LEVELS, LEVELS - margins, LEVELS + margins])
        own, own_low, own_high = self.own.quantiles(of_cells, levels)
        theirs, their_low, their_high = self.theirs.quantiles(of_clusters.repeat(len(KEPT_LEVELS)), levels)
        steps = self.level.steps[:, None]
        errors = (own_high - own_low + their_high - their_low) / 8 + steps / 50
        precisions = np.where(self.has_floor[:, None] & (own <= 0), 0, 1 / np.square(errors))
        gaps = theirs - own

        nearness = 1 / (1 + np.square((self.level.knots[:, :, None] - own[:, None]) / (SMOOTHING * steps[:, :, None])))
        weights = nearness * nearness * nearness * (precisions * np.gradient(LEVELS))[:, None]
        moves = (weights * gaps[:, None]).sum(axis=2) / np.maximum(weights.sum(axis=2), 1e-300)
        moves[self.has_floor, 0] = 0
        is_real = (np.square(gaps) * precisions).sum(axis=1) > NOISE * np.count_nonzero(precisions, axis=1)
        falls = np.arange(KNOTS) * steps * (1 - LEAST_SLOPE)  # the most that a move may have fallen at each knot
        rising = np.maximum.accumulate(moves + falls, axis=1) - falls
        return replace(self.level, moves=np.where(is_real[:, None], rising, 0).astype(np.float32))


class _Ordered:
    """Each marker's values in order, so that quantiles under any weights take one sum."""

    def __init__(self, cells: Array) -> None:
        columns = np.ascontiguousarray(cells.T)
        self.order = np.argsort(columns, axis=1, kind="stable")
        self.values = np.take_along_axis(columns, self.order, axis=1).astype(np.float64)

    def quantiles(self, weights: Array, levels: Array) -> Array:
        """[row of levels, marker, level]"""
        sums = np.cumsum(weights[self.order], axis=1)
        levels = levels.clip(1e-9, 1 - 1e-9)
        found = [values[own.searchsorted(levels * own[-1])] for values, own in zip(self.values, sums, strict=True)]
        return np.stack(found, axis=1)


def _nearest(cells: Array, centers: Array, engine: Backend) -> Array:
    return engine.kneighbors(cells, centers, 1, Metric.EUCLIDEAN)[0][:, 0]


def _means(cells: Array, clusters: Array, count: int) -> Array:
    return host_loops().group_sums(cells, clusters, count) / np.bincount(clusters, minlength=count).clip(1)[:, None]
