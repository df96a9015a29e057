"""Putting the small clusters of one partition together into groups.

The groups are chosen to lower a cost with three terms:

    the spread inside each group                    low where a group's cells agree in every marker
  + LINK_COST x the contacts between groups         low where a border runs through a valley of density
  + GROUP_COST for each group                       so that a few stray cells are no group

A group's spread is its size times half the mean, over pairs of its cells, of the sum over markers of gap^4. A gap is
the difference of the two cells' cluster means, in halves of the marker range. The fourth power makes one marker that
is on in some cells and off in others count for much more than noise in many.

Longer links cross a border more often, so contacts are divided by the links' length, and by their number for each
cell. Noisy panels and small samples are then cut as clean and large ones are. The first two terms both grow with
a group's size, so large populations are not split for being large, nor rare ones joined for being rare.

Groups are merged greedily, and the cheapest stage on the way to one group is kept.
"""

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.populations.clusters import cluster_sums, renumber
from gpucyto.populations.contacts import CellGraph, count_contacts

LINK_COST = 1 / 7  # 1/8 to 1/5 did as well
GROUP_COST = 25.0  # what this many cells add to the spread of a large group if they differ by half the range
# In a large panel two subsets differ in several markers. In a small one they may differ in one or two dim ones, which
# the fourth power would make too little of.
FULL_PANEL = 14.5  # markers
SMALL_PANEL_WEIGHT = 2
NO_SPREAD = 1e-12  # stands for a merge that adds no spread, and so is made first


def group_clusters(graph: CellGraph, clusters: Array, engine: Backend) -> Array:
    """The group of each cluster. `clusters` labels `graph.cells`, and each cluster has a linked cell."""
    own = clusters[graph.linked]
    sizes = np.bincount(own).astype(np.float64)
    means = cluster_sums(graph.linked_cells, own, len(sizes), engine) / sizes[:, None]
    link_cost = LINK_COST / (graph.neighbours.shape[1] * graph.link_length)
    contacts = link_cost * count_contacts(graph, clusters, len(sizes))
    gaps = _quartic_gaps(means / (graph.marker_range / 2)) * sizes * sizes[:, None] / 2
    groups = merge_greedily(contacts, gaps, sizes)
    weight = min((FULL_PANEL / means.shape[1]) ** 2, SMALL_PANEL_WEIGHT)
    if weight <= 1 or not groups.any():  # the range of a single cloud is only its noise, in which nothing is dim
        return groups
    return merge_greedily(contacts, weight * gaps, sizes)


def merge_greedily(contacts: Array, gaps: Array, sizes: Array) -> Array:
    """Merge, each time, the two groups that save most for the spread that they add. Returns the cheapest stage.

    A group's spread is the sum of `gaps` over all pairs of its clusters, divided by its size.
    """
    contacts = contacts.copy()
    gaps = gaps.copy()
    sizes = sizes.copy()
    inside = gaps.diagonal()  # a view, so it follows the merges
    merged = np.zeros(len(sizes), bool)

    def added_spread(rows: Array | int) -> Array:
        together = (inside[rows] + inside + 2 * gaps[rows].squeeze()) / (sizes[rows] + sizes)
        return np.maximum(together - (inside[rows] / sizes[rows] + inside / sizes), NO_SPREAD)

    groups = np.arange(len(sizes))
    scores = (contacts + GROUP_COST) / added_spread(groups[:, None])
    np.fill_diagonal(scores, 0)
    cheapest = groups
    cost = least_cost = 0.0
    for _ in range(len(sizes) - 1):
        stay, go = divmod(int(scores.argmax()), len(sizes))
        saved = contacts[stay, go] + GROUP_COST
        cost += saved / scores[stay, go] - saved
        groups = np.where(groups == go, stay, groups)
        if cost < least_cost:
            cheapest = groups
            least_cost = cost

        for table in (contacts, gaps):
            table[stay] += table[go]
            table[:, stay] += table[:, go]
        sizes[stay] += sizes[go]
        merged[go] = True
        scores[stay] = scores[:, stay] = np.where(merged, 0, (contacts[stay] + GROUP_COST) / added_spread(stay))
        scores[go] = scores[:, go] = scores[stay, stay] = 0
    return renumber(cheapest)


def _quartic_gaps(means: Array) -> Array:
    total = np.zeros((len(means), len(means)))
    for column in means.T:
        total += np.square(np.square(column - column[:, None]))
    return total
