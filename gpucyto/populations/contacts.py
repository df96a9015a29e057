"""Contacts: how many nearest-neighbour links run between two clusters.

Links are made among the uniformly drawn cells, so few cross a valley of density. A rare population has too few of
those cells to keep its links to itself, so wherever the draw is thin, pooled cells are added to it.
"""

from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend, Metric
from gpucyto.populations.clusters import cross_table, nearest_center
from gpucyto.populations.partitions import Chance, Pooled, random_centers

NEIGHBOURS = 15  # links from each cell
ENOUGH_CELLS = 2 * NEIGHBOURS  # for a distinct cluster's links to stay inside it
TOP_UPS = 4  # random partitions in which thin clusters are looked for; one often misses a rare population
STRAY_SHARE = 0.01  # of the values at either end are left out of a range
MEASURED_CELLS = 5000  # whose links are measured
SHORTEST_LINK = 0.005  # of the range; among tied values links have no length at all


@dataclass(frozen=True, eq=False)
class CellGraph:
    cells: Array  # the uniform draw, and then the pool
    linked: Array  # indices of the cells that have links
    linked_cells: Array
    neighbours: Array  # for each of those, the places in `linked` of its nearest others
    marker_range: float  # from negative to bright, in the units of the data
    link_length: float  # the mean step of a link in the marker where that is longest, as a share of the range


def link_cells(pooled: Pooled, rng: np.random.Generator, engine: Backend) -> CellGraph:
    cells = np.concatenate([pooled.uniform, pooled.pool])
    copy_of = distinct_rows(cells)[1]
    linked = np.arange(len(pooled.uniform))
    for _ in range(TOP_UPS):
        linked = _topped_up(linked, cells, copy_of, random_centers(pooled, Chance.draw(pooled, rng), engine), engine)

    # Equal cells have the same neighbours, and many ties are slow to search.
    _, first, copy = np.unique(copy_of[linked], return_index=True, return_inverse=True)
    points = cells[linked]
    nearest = engine.kneighbors(points[first], points, min(NEIGHBOURS + 1, len(points)), Metric.EUCLIDEAN)[0]
    neighbours = nearest[copy, 1:] if len(points) > 1 else nearest  # the nearest is the cell itself, or its copy

    span = marker_range(pooled.uniform)
    link_length = max(_longest_step(points, neighbours) / span, SHORTEST_LINK)
    return CellGraph(cells, linked, points, neighbours, span, link_length)


def count_contacts(graph: CellGraph, clusters: Array, count: int) -> Array:
    """[a, b] is the number of links between two clusters, in either direction. `clusters` labels `graph.cells`."""
    own = clusters[graph.linked]
    links = cross_table(own[:, None], own.take(graph.neighbours), (count, count)).astype(np.int32)
    return links + links.T


def marker_range(cells: Array) -> float:
    """The second widest marker's range. The widest is often one with a long tail, or a very bright one."""
    low = np.quantile(cells, STRAY_SHARE, axis=0, method="higher")
    high = np.quantile(cells, 1 - STRAY_SHARE, axis=0, method="lower")
    widest = np.sort(np.maximum(high.astype(np.float64) - low, 0))[-2:]
    span = max(widest[0], widest[-1] / 4)  # in case one marker alone varies
    return float(span or np.ptp(cells.astype(np.float64), axis=0).max() or 1)


def _topped_up(linked: Array, cells: Array, copy_of: Array, centers: Array, engine: Backend) -> Array:
    """The linked cells, and others unlike any of them that bring each cluster of these centres to `ENOUGH_CELLS`."""
    spare = np.flatnonzero(~np.isin(copy_of, copy_of[linked]))
    if not len(spare):
        return linked
    clusters = nearest_center(cells, centers, engine)[0]
    lacking = ENOUGH_CELLS - np.bincount(clusters[linked], minlength=len(centers))
    spare = spare[np.argsort(clusters[spare], kind="stable")]
    place_in_cluster = np.arange(len(spare)) - np.searchsorted(clusters[spare], clusters[spare])
    return np.concatenate([linked, spare[place_in_cluster < lacking[clusters[spare]]]])


def _longest_step(points: Array, neighbours: Array) -> float:
    """The mean step from a cell to its neighbours, in the marker where that is longest."""
    measured = neighbours[:MEASURED_CELLS]
    own = points[: len(measured)].astype(np.float64)
    steps = sum(np.abs(own - points[others]) for others in measured.T) / measured.shape[1]
    usual = np.quantile(steps, 1 - STRAY_SHARE, axis=0, method="lower")  # a stray event has very long links
    return float(np.minimum(steps, usual).mean(axis=0).max())
