"""The numbers that colour and size a tree, for the figures and the page alike."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.plotting.layout import radii_of, room_for
from gpucyto.spade.tables import SpadeTables
from gpucyto.stats.fold import LEAST_EVENTS

NARROWEST_SCALE = 0.25  # of the widest marker's, so that a marker that no cell has does not look bright


class NodeValues(NamedTuple):
    by_sample: Array  # [marker, sample, node]; NaN for an empty node, or a sample with no reference
    pooled: Array  # [marker, node]: the mean of the samples' values, weighted by their events
    limits: Array  # [marker, 2]: of one colour scale for all samples

    def of_sample(self, row: int | None) -> Array:
        """[marker, node], of one sample or of all together."""
        return self.pooled if row is None else self.by_sample[:, row]


def node_medians(result: SpadeTables, markers: list[str]) -> NodeValues:
    """The scale reaches the brightest node, however rare its cells are."""
    medians = np.array([result.nodes[f"median_{name}"] for name in markers], np.float32)
    values = medians.reshape(len(markers), len(result.samples), result.k)
    weights = result.counts.to_numpy().T
    pooled = weighted_mean(values, weights)
    limits = _limits(values, weights, pooled, fewest=1)
    limits[:, 1] = np.maximum(limits[:, 1], limits[:, 0] + narrowest_scale(result))
    return NodeValues(values, pooled, limits)


def node_folds(result: SpadeTables, markers: list[str]) -> NodeValues:
    """A fold change weighs as much as the smaller of its two sides, and its limits are symmetric about 0."""
    wanted = result.nodes[["sample", "node", "count", *(f"median_{name}" for name in markers)]]
    table = replace(result, nodes=wanted).fold_changes()
    own = result.counts.columns.get_indexer(table["sample"][:: result.k])
    reference = result.counts.columns.get_indexer(table["reference"][:: result.k])
    folds = table[[f"fold_{name}" for name in markers]].to_numpy()
    values = np.full((len(markers), len(result.samples), result.k), np.nan, np.float32)
    values[:, own] = folds.T.reshape(len(markers), len(own), result.k)

    counts = result.counts.to_numpy().T
    weights = np.zeros_like(counts)
    weights[own] = np.minimum(counts[own], counts[reference])
    pooled = weighted_mean(values, weights)
    reach = np.abs(_limits(values, weights, pooled, fewest=LEAST_EVENTS)).max(axis=1, keepdims=True)
    return NodeValues(values, pooled, np.maximum(reach, narrowest_scale(result) / 2) * [-1, 1])


def weighted_mean(values: Array, weights: Array) -> Array:
    """Over the second axis of `values`, leaving out those that are not known."""
    means = np.empty(values.shape[:1] + values.shape[2:])
    for marker, own in enumerate(values):  # one at a time, since thousands of samples make the products large
        known = np.isfinite(own)
        with np.errstate(invalid="ignore"):
            means[marker] = (np.where(known, own, 0) * weights).sum(axis=0) / (known * weights).sum(axis=0)
    return means


def _limits(values: Array, weights: Array, pooled: Array, fewest: int) -> Array:
    """Of the samples' values that rest on enough events, and of the pooled ones that rest on `fewest`."""
    trusted = np.hstack([values[:, weights >= LEAST_EVENTS], pooled[:, weights.sum(axis=0) >= fewest]])
    known = [each[np.isfinite(each)] for each in trusted]
    return np.array([[each.min(), each.max()] if len(each) else [0, 0] for each in known], float)


def narrowest_scale(result: SpadeTables) -> float:
    return NARROWEST_SCALE * float(np.ptp(result.centers, axis=0).max()) or 1.0


def node_radii(result: SpadeTables) -> Array:
    """[sample, node], and a last row for all samples together, in which no nodes overlap. All rows have one scale."""
    counts = np.vstack([result.counts.to_numpy().T, result.counts.sum(axis=1)])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    radii = radii_of(shares / shares[-1].max())
    return radii * room_for(result.model.positions, result.edges, radii[-1])
