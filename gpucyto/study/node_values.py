"""The numbers that colour and size a tree, for the figures and the page alike."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.options import Default
from gpucyto.plotting.layout import radii_of, room_for
from gpucyto.plotting.trees import TreeShape
from gpucyto.populations.hierarchy import Grouping
from gpucyto.stats.summary import Statistics, weighted_mean
from gpucyto.study.run import Run

MOST_NAMED = 16  # groups on a drawn tree, unless they have no lineages
TINY_PERCENT = 0.5
NARROWEST_SCALE = 0.25  # of the widest marker's, so that a marker that no cell has does not look bright


class NodeValues(NamedTuple):
    """Of one marker."""

    by_sample: Array  # [sample, node]; NaN for an empty node, or a sample with no reference
    pooled: Array  # [node]: the mean of the samples' values, weighted by their events
    limits: Array  # the two ends of one colour scale for all samples

    def of_sample(self, row: int | None) -> Array:
        """A value for each node, of one sample or of all together."""
        return self.pooled if row is None else self.by_sample[row].copy()  # a view would hold every row


def node_medians(result: Run, marker: str) -> NodeValues:
    """The scale reaches the brightest node, however rare its cells are."""
    values = result.node_statistics.medians_of(marker).astype(np.float32, copy=False)
    weights = result.counts.to_numpy().T
    pooled = weighted_mean(values, weights)
    low, high = _limits(values, weights, pooled, fewest=1)
    return NodeValues(values, pooled, np.array([low, max(high, low + narrowest_scale(result))]))


def node_folds(result: Run, marker: str, table: Statistics | None = None) -> NodeValues:
    """A fold change weighs as much as the smaller of its two sides, and its limits are symmetric about 0.

    `table` may be that of the groups, in place of the nodes'.
    """
    table = table or result.node_statistics
    pairs = result.reference_pairs()
    weights = np.zeros_like(table.by_sample("count"))
    values = np.full(weights.shape, np.nan, np.float32)
    values[pairs.own], weights[pairs.own] = pairs.folds(table, marker, Default.least_events)
    pooled = weighted_mean(values, weights)
    reach = np.abs(_limits(values, weights, pooled, fewest=Default.least_events)).max()
    return NodeValues(values, pooled, max(reach, narrowest_scale(result) / 2) * np.array([-1, 1]))


def _limits(values: Array, weights: Array, pooled: Array, fewest: int) -> tuple[float, float]:
    """Of the samples' values that rest on enough events, and of the pooled ones that rest on `fewest`."""
    trusted = np.concatenate([values[weights >= Default.least_events], pooled[weights.sum(axis=0) >= fewest]])
    known = trusted[np.isfinite(trusted)]
    return (known.min(), known.max()) if len(known) else (0.0, 0.0)


def narrowest_scale(result: Run) -> float:
    return NARROWEST_SCALE * float(np.ptp(result.centers, axis=0).max()) or 1.0


def node_radii(result: Run) -> Array:
    """[sample, node], and a last row for all samples together, in which no nodes overlap. All rows have one scale."""
    counts = np.vstack([result.counts.to_numpy().T, result.counts.sum(axis=1)])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    radii = radii_of(shares / shares[-1].max())
    return radii * room_for(result.graph.positions, result.edges, radii[-1])


def tree_shape(result: Run, row: int | None) -> TreeShape:
    return TreeShape(
        result.graph.positions, node_radii(result)[-1 if row is None else row], result.edges, result.support
    )


def named_groups(result: Run, grouping: Grouping) -> pd.Series:
    """Each node's name on a drawn tree."""
    return grouping.coarse(result.counts.sum(axis=1), MOST_NAMED)


def population_limits(result: Run, medians: Array, percents: Array) -> tuple[Array, Array]:
    """Each marker's colour scale for [population, marker]. Doublets and other tiny populations do not stretch it."""
    counted = medians[percents >= min(TINY_PERCENT, percents.max())]
    low = np.fmin.reduce(counted, initial=result.graph.background)
    return low, np.fmax(np.fmax.reduce(counted), low + narrowest_scale(result))
