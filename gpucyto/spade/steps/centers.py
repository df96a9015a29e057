"""Refining the centres, so that labelling by the nearest centre keeps populations apart.

Clustering the pool gives few, wide nodes to dense regions, and such a node can lie across the border of two
populations. Which side it then falls on is the seed's doing. So each node is given to the population of most of its
cells, and k-means steps follow in which a cell may take only the nodes of its own population.

Borders that are still out of place are then corrected by Kohonen's learning vector quantisation: a cell that is
nearest to another population's centre pushes that one away, and pulls its own population's nearest centre closer.
A centre therefore lies near the mean of its cells, but not exactly on it.
"""

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend
from gpucyto.engine.ward import ward_clusters
from gpucyto.errors import InputError
from gpucyto.populations.clusters import cluster_sums, commonest, move_to_means, nearest_center

KMEANS_STEPS = 8  # twice as many, of either kind, gain almost nothing
BORDER_STEPS = 10
CLUSTERED_CELLS = 5000  # of a type, which its first centres are made from


def refine_centers(
    centers: Array, cells: Array, populations: Array, engine: Backend, node_populations: Array | None = None
) -> Array:
    """Centres of which each is the nearest to at least one of the cells. `populations` are those of the cells."""
    k = len(centers)
    if node_populations is None:
        node_populations = commonest(nearest_center(cells, centers, engine)[0], populations, k)
    for _ in range(KMEANS_STEPS):
        _, rightful = _nearest_and_rightful(cells, populations, centers, node_populations, engine)
        centers = move_to_means(centers, cells, rightful, engine)
    for _ in range(BORDER_STEPS):
        nearest, rightful = _nearest_and_rightful(cells, populations, centers, node_populations, engine)
        misplaced = nearest != rightful
        pull = _sum_of_offsets(cells[misplaced], rightful[misplaced], centers, engine)
        push = _sum_of_offsets(cells[misplaced], nearest[misplaced], centers, engine)
        sizes = np.bincount(rightful, minlength=k) + np.bincount(nearest[misplaced], minlength=k)
        centers = (centers + (pull - push) / np.maximum(sizes, 1)[:, None]).astype(np.float32)
    return fill_empty_nodes(centers, cells, engine)


def centers_of_types(cells: Array, types: Array, k: int, engine: Backend) -> Array:
    """Each type gets a node, and more in proportion to the root of its size. Types are numbered from 0."""
    members = [cells[types == code][:CLUSTERED_CELLS] for code in range(types.max() + 1)]
    room = np.array([len(distinct_rows(own)[0]) for own in members])
    weights = np.sqrt(np.bincount(types))
    counts = np.ones(len(members), np.int64)
    while counts.sum() < k and (counts < room).any():
        counts[np.where(counts < room, weights / (counts + 0.5), 0).argmax()] += 1
    parts = []
    for own, count in zip(members, counts, strict=True):
        parts.append(move_to_means(own[:count], own, ward_clusters(own, int(count), backend=engine) - 1, engine))
    owners = np.repeat(np.arange(len(counts)), counts)
    centers = refine_centers(np.concatenate(parts), cells, types, engine, owners)
    return fill_empty_nodes(np.resize(centers, (k, cells.shape[1])), cells, engine)  # copies are moved to other cells


def fill_empty_nodes(centers: Array, cells: Array, engine: Backend) -> Array:
    """Move each centre that is nearest to no cell onto one of the cells that lie furthest from their centres."""
    centers = centers.copy()
    while True:  # each pass shortens some cell's distance and lengthens none
        nodes, distances = nearest_center(cells, centers, engine)
        empty = np.flatnonzero(np.bincount(nodes, minlength=len(centers)) == 0)
        if not len(empty):
            return centers
        if not distances.any():
            raise InputError(f"The events are too close together to make {len(centers):,} nodes. Lower k.")
        furthest_first = np.argsort(-distances, kind="stable")
        distinct = furthest_first[np.sort(distinct_rows(cells[furthest_first])[0])]
        centers[empty] = cells[distinct[: len(empty)]]


def _nearest_and_rightful(
    cells: Array, populations: Array, centers: Array, node_populations: Array, engine: Backend
) -> tuple[Array, Array]:
    """Each cell's nearest node, and the nearest of its own population's nodes, if that has any."""
    nearest = nearest_center(cells, centers, engine)[0]
    rightful = nearest.copy()
    misplaced = np.flatnonzero(node_populations[nearest] != populations)
    for population in np.intersect1d(populations[misplaced], node_populations):
        members = misplaced[populations[misplaced] == population]
        choices = np.flatnonzero(node_populations == population)
        rightful[members] = choices[nearest_center(cells[members], centers[choices], engine)[0]]
    return nearest, rightful


def _sum_of_offsets(cells: Array, nodes: Array, centers: Array, engine: Backend) -> Array:
    """For each node, the sum of the steps from its centre to its cells."""
    counts = np.bincount(nodes, minlength=len(centers))
    return cluster_sums(cells, nodes, len(centers), engine) - counts[:, None] * centers.astype(np.float64)
