"""The numbers that colour and size a tree, for the figures and the page alike."""

from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.workflows.result import SpadeResult

SMALLEST_RADIUS, LARGEST_RADIUS = 0.16, 0.55  # in edge lengths


class NodeValues(NamedTuple):
    by_sample: Array  # [marker, sample, node]; NaN for an empty node, or a sample with no reference
    pooled: Array  # [marker, node]: the mean of the samples' values, weighted by their events
    limits: Array  # [marker, 2]: the 5th and 95th percentiles over all samples and nodes


def node_values(result: SpadeResult, markers: list[str], *, fold: bool) -> NodeValues:
    """Medians, or fold changes, whose limits are made symmetric about 0."""
    shape, weights = (len(markers), len(result.samples), result.k), result.counts.to_numpy(float, copy=True).T
    if fold:
        table, values = result.fold_changes(), np.full(shape, np.nan, np.float32)
        own, base = (result.counts.columns.get_indexer(table[name][:: result.k]) for name in ("sample", "reference"))
        values[:, own] = (
            table[[f"fold_{name}" for name in markers]].to_numpy().T.reshape(len(markers), len(own), result.k)
        )
        weights[own] = np.minimum(weights[own], weights[base])
    else:
        values = result.nodes[[f"median_{name}" for name in markers]].to_numpy(np.float32).T.reshape(shape)
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        pooled = (np.where(known, values, 0) * weights).sum(axis=1) / (known * weights).sum(axis=1)
    limits = np.array(
        [
            np.percentile(each[some], [5, 95]) if some.any() else [0, 0]
            for each, some in zip(values, known, strict=True)
        ],
        float,
    )
    if fold:
        limits = np.maximum(np.abs(limits).max(axis=1, keepdims=True), 1e-3) * [-1, 1]
    limits[:, 1] = np.maximum(limits[:, 1], limits[:, 0] + 1e-3)
    return NodeValues(values, pooled, limits)


def node_radii(result: SpadeResult) -> Array:
    """[sample, node], and a last row for all samples. Area follows a node's share, on one scale for all rows."""
    counts = np.vstack([result.counts.to_numpy().T, result.counts.sum(axis=1)])
    shares = counts / counts.sum(axis=1, keepdims=True)
    full = np.percentile(shares[shares > 0], 98)
    return SMALLEST_RADIUS + (LARGEST_RADIUS - SMALLEST_RADIUS) * np.sqrt(np.minimum(shares / full, 1))
