"""The numbers that colour and size a tree, for the figures and the page alike."""

from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.spade.tables import SpadeTables

SMALLEST_RADIUS = 0.16  # in edge lengths
LARGEST_RADIUS = 0.55
NARROWEST_SCALE = 1e-3


class NodeValues(NamedTuple):
    by_sample: Array  # [marker, sample, node]; NaN for an empty node, or a sample with no reference
    pooled: Array  # [marker, node]: the mean of the samples' values, weighted by their events
    limits: Array  # [marker, 2]: the 5th and 95th percentiles over all samples and nodes

    def of_sample(self, row: int | None) -> Array:
        """[marker, node], of one sample or of all together."""
        return self.pooled if row is None else self.by_sample[:, row]


def node_medians(result: SpadeTables, markers: list[str]) -> NodeValues:
    medians = result.nodes[[f"median_{name}" for name in markers]].to_numpy(np.float32)
    values = medians.T.reshape(len(markers), len(result.samples), result.k)
    limits = _limits(values)
    limits[:, 1] = np.maximum(limits[:, 1], limits[:, 0] + NARROWEST_SCALE)
    return NodeValues(values, _pooled(values, result.counts.to_numpy().T), limits)


def node_folds(result: SpadeTables, markers: list[str]) -> NodeValues:
    """A fold change weighs as much as the smaller of its two sides, and its limits are symmetric about 0."""
    table = result.fold_changes()
    own = result.counts.columns.get_indexer(table["sample"][:: result.k])
    reference = result.counts.columns.get_indexer(table["reference"][:: result.k])
    folds = table[[f"fold_{name}" for name in markers]].to_numpy()
    values = np.full((len(markers), len(result.samples), result.k), np.nan, np.float32)
    values[:, own] = folds.T.reshape(len(markers), len(own), result.k)

    weights = result.counts.to_numpy(copy=True).T
    weights[own] = np.minimum(weights[own], weights[reference])
    reach = np.maximum(np.abs(_limits(values)).max(axis=1, keepdims=True), NARROWEST_SCALE)
    return NodeValues(values, _pooled(values, weights), reach * [-1, 1])


def _pooled(values: Array, weights: Array) -> Array:
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (np.where(known, values, 0) * weights).sum(axis=1) / (known * weights).sum(axis=1)


def _limits(values: Array) -> Array:
    known = [each[np.isfinite(each)] for each in values]
    return np.array([np.percentile(each, [5, 95]) if len(each) else [0, 0] for each in known], float)


def node_radii(result: SpadeTables) -> Array:
    """[sample, node], and a last row for all samples. Area follows a node's share, on one scale for all rows."""
    counts = np.vstack([result.counts.to_numpy().T, result.counts.sum(axis=1)])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    full = np.percentile(shares[shares > 0], 98)
    return SMALLEST_RADIUS + (LARGEST_RADIUS - SMALLEST_RADIUS) * np.sqrt(np.minimum(shares / full, 1))
