"""Populations as pieces of the tree, for any number of them, and how stable each is. All are numbered from 0.

Each edge has a rank, and cutting the n - 1 edges of lowest rank leaves n populations, so the numbers nest. The ranks
come from closing the edges one at a time, each time the one that adds least to the spread of the cells (Ward's cost).
Edges inside the populations that the cells voted for are all closed first, which makes those one of the cuts.

Stability is Hennig's: the Jaccard index of a population with the group most like it, averaged over the groupings of
random partitions. It is low for a population that those often split, join to another, or bound differently. So it is
also low for most pieces of a cut that is much finer or coarser than the automatic one.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpucyto.engine.arrays import Array
from gpucyto.engine.ward import number_by_first
from gpucyto.errors import check_integer
from gpucyto.populations.clusters import cross_table, jaccard

FEWEST_CELLS = 8  # linked cells, below which a piece of the tree is a crumb; about half of what one cell links to


def cut_tree(edges: Array, ranks: Array, count: int) -> Array:
    """Each node's population when there are `count`, numbered in the order of their first nodes."""
    k = len(edges) + 1
    kept = edges[ranks >= check_integer("the number of groups", count, 1, k) - 1]
    graph = coo_array((np.ones(len(kept)), (kept[:, 0], kept[:, 1])), (k, k))
    return number_by_first(connected_components(graph, directed=False)[1])


def population_stability(populations: Array, node_groups: Array, sizes: Array, *, are_parents: bool = False) -> Array:
    """From 0 to 1 for each population. `node_groups` has a row for each grouping, and `sizes` are the nodes'.

    A parent is compared with all the groups that lie mostly in it, taken together.
    """
    total = np.zeros(populations.max() + 1)
    for groups in node_groups:
        shared = cross_table(populations, groups, (len(total), int(groups.max()) + 1), sizes)
        if are_parents:
            shared = shared @ (shared.argmax(axis=0)[:, None] == np.arange(len(total)))
        total += jaccard(shared).max(axis=1)
    return total / len(node_groups)


def rank_edges(edges: Array, centers: Array, sizes: Array, voted: Array) -> tuple[Array, int]:
    """Each edge's rank, and the automatic number of populations.

    `voted` is each node's population by the vote. One that the tree leaves in several pieces becomes several, and
    a piece that is a crumb joins a neighbour.
    """
    merging = _Merging(edges, centers, sizes)
    inside = voted[edges[:, 0]] == voted[edges[:, 1]]
    for _ in range(inside.sum()):
        merging.close_cheapest(inside)
    while (to_crumb := merging.is_open & (merging.sizes[merging.ends].min(axis=1) < FEWEST_CELLS)).any():
        merging.close_cheapest(to_crumb)
    automatic = int(merging.is_open.sum()) + 1
    while merging.is_open.any():
        merging.close_cheapest(merging.is_open)
    return merging.ranks, automatic


class _Merging:
    """Ward's clustering along the edges of a tree. A piece goes by the number of one of its nodes."""

    def __init__(self, edges: Array, centers: Array, sizes: Array) -> None:
        self.ends = edges.copy()  # the two pieces that each edge joins
        self.means = centers.astype(np.float64)
        self.sizes = sizes.astype(np.float64)
        self.is_open = np.ones(len(edges), bool)
        self.ranks = np.zeros(len(edges), np.int32)
        self.costs = self._costs(self.ends)

    def close_cheapest(self, among: Array) -> None:
        choices = np.flatnonzero(among & self.is_open)
        edge = choices[self.costs[choices].argmin()]
        self.is_open[edge] = False
        self.ranks[edge] = self.is_open.sum()

        stay, go = self.ends[edge]
        self.sizes[stay] += self.sizes[go]
        self.means[stay] += (self.means[go] - self.means[stay]) * (self.sizes[go] / self.sizes[stay])
        self.ends[self.ends == go] = stay
        changed = self.is_open & ((self.ends[:, 0] == stay) | (self.ends[:, 1] == stay))
        self.costs[changed] = self._costs(self.ends[changed])

    def _costs(self, ends: Array) -> Array:
        first, second = ends.T
        squares = np.square(self.means[first] - self.means[second]).sum(axis=1)
        return squares * self.sizes[first] * self.sizes[second] / (self.sizes[first] + self.sizes[second])
