"""Small operations on clusters that several steps share. Clusters are numbered from 0."""

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import host_loops


def nearest_center(cells: Array, centers: Array, engine: Backend) -> tuple[Array, Array]:
    """Each cell's nearest centre, and the Euclidean distance to it."""
    nearest, distances = engine.kneighbors(cells, centers, 1, Metric.EUCLIDEAN)
    return nearest[:, 0], distances[:, 0]


def cluster_sums(values: Array, clusters: Array, count: int, engine: Backend) -> Array:
    """Float64 column sums of the rows of each cluster."""
    return host_loops(engine).group_sums(values, clusters, count)


def move_to_means(centers: Array, cells: Array, clusters: Array, engine: Backend) -> Array:
    """Each centre moved to the mean of its cells. A centre with no cell stays."""
    sizes = np.bincount(clusters, minlength=len(centers))[:, None]
    means = cluster_sums(cells, clusters, len(centers), engine) / np.maximum(sizes, 1)
    return np.where(sizes > 0, means, centers).astype(np.float32)


def weighted_means(values: Array, clusters: Array, weights: Array) -> Array:
    """Float64 column means of the rows of each cluster. Every cluster has some weight."""
    sums = np.column_stack([np.bincount(clusters, weights * column) for column in values.T.astype(np.float64)])
    return sums / np.bincount(clusters, weights)[:, None]


def cross_table(rows: Array, columns: Array, shape: tuple[int, int], weights: Array | None = None) -> Array:
    """How many items, or how much weight, each pair of a row label and a column label has."""
    pairs = rows.astype(np.int64) * shape[1] + columns
    return np.bincount(pairs.ravel(), weights, shape[0] * shape[1]).reshape(shape)


def jaccard(shared: Array) -> Array:
    """From a cross table: for each row and column, the items in both as a share of those in either."""
    return shared / np.maximum(shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared, 1)


def commonest(clusters: Array, labels: Array, count: int) -> Array:
    """The label that most cells of each cluster have. Ties go to the lowest."""
    return cross_table(clusters, labels, (count, int(labels.max()) + 1)).argmax(axis=1)


def renumber(labels: Array) -> Array:
    """The same groups in the same order, numbered from 0 with no gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
