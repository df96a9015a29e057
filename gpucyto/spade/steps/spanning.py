"""Step 5: joining the nodes in a tree. Nodes are numbered from 0 here, and a tree is each node's parent.

The published tree is the minimum spanning tree of the centres, which runs through whichever small nodes happen to
lie between the large ones. The tree of contacts joins the nodes whose cells touch most, in two stages, so that each
population is one piece.

Inside a population, many trees have nearly the most contacts, and their long paths wander with the seed. So the tree
grows from the node that touches the others most, and contacts count for less with each edge away from it. A lineage
that touches only along its length still becomes a chain.

Which populations are joined is decided by all their contacts and by the distance of their means, which vary far less
than those of one pair of nodes. The edge then goes where they touch most. Distance breaks ties, and joins what does
not touch.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend, Metric
from gpucyto.populations.clusters import renumber, weighted_means

DISCOUNT = 0.5  # of contacts, for each edge from a population's hub; 0.4 to 0.6 did as well


def distance_tree(centers: Array, root: int, engine: Backend) -> Array:
    """The Manhattan minimum spanning tree."""
    return cheapest_tree(engine.pairwise(centers, centers, Metric.MANHATTAN), root)


def contact_tree(centers: Array, contacts: Array, levels: Array, root: int, engine: Backend) -> Array:
    """The tree of contacts. One marker gives a chain.

    `levels` is [depth, node]: each node's group, from the lineages down to the populations. Every group is one piece.
    """
    if centers.shape[1] == 1:
        return _chain(centers[:, 0], root)
    return _parents(
        np.array(_edges_of(np.arange(len(centers)), levels, centers, contacts, engine), np.int64).reshape(-1, 2), root
    )


def _edges_of(nodes: Array, levels: Array, centers: Array, contacts: Array, engine: Backend) -> list[tuple[int, int]]:
    """Of the tree of some nodes: those inside each of their groups at the first level, and those between the groups."""
    inside = contacts[np.ix_(nodes, nodes)]
    if not len(levels):
        hub = int((inside.sum(axis=1) - inside.diagonal()).argmax())
        parents = cheapest_tree(_edge_costs(centers[nodes], centers[nodes], inside, engine), hub, DISCOUNT)
        return [(nodes[child], nodes[parent]) for child, parent in enumerate(parents) if parent >= 0]
    groups = renumber(levels[0, nodes])
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    edges = [edge for own in members for edge in _edges_of(nodes[own], levels[1:], centers, contacts, engine)]
    for group, other in enumerate(_population_tree(centers[nodes], inside, groups, members, engine)):
        if other >= 0:
            ours = nodes[members[group]]
            theirs = nodes[members[other]]
            costs = _edge_costs(centers[ours], centers[theirs], contacts[np.ix_(ours, theirs)], engine)
            row, column = divmod(int(costs.argmin()), len(theirs))
            edges.append((ours[row], theirs[column]))
    return edges


def cheapest_tree(costs: Array, root: int, discount: float = 1.0) -> Array:
    """The minimum spanning tree of a symmetric table, by Prim's algorithm. The root's parent is -1.

    Negative costs are multiplied by `discount` for each edge between the root and the parent.
    """
    parents = np.full(len(costs), root)
    parents[root] = -1
    weights = np.ones(len(costs))
    reach = costs[root].astype(np.float64)
    outside = parents >= 0
    for _ in range(len(costs) - 1):
        nearest = np.flatnonzero(outside)[reach[outside].argmin()]
        outside[nearest] = False
        weights[nearest] = weights[parents[nearest]] * discount
        offers = costs[nearest] * np.where(costs[nearest] < 0, weights[nearest], 1)
        closer = outside & (offers < reach)
        parents[closer] = nearest
        reach[closer] = offers[closer]
    return parents


def depth_first(parents: Array) -> Array:
    """The nodes from the root on, each followed by its branches in the order of their numbers."""
    order = []
    stack = [int(parents.argmin())]
    while stack:
        order.append(stack.pop())
        stack.extend(np.flatnonzero(parents == order[-1])[::-1])
    return np.array(order)


def edge_support(contacts: Array, edges: Array) -> Array:
    """Of the links of whichever end has fewer, the share that run to the other end: 0 if the two do not touch."""
    first, second = edges.T
    links = contacts.sum(axis=1)
    return contacts[first, second] / np.maximum(np.minimum(links[first], links[second]), 1)


def _edge_costs(ours: Array, theirs: Array, contacts: Array, engine: Backend) -> Array:
    """Minus the contacts, plus the distance of the centres scaled to less than one contact."""
    costs = np.minimum(engine.pairwise(ours, theirs, Metric.EUCLIDEAN), np.finfo(np.float32).max)
    costs /= costs.max() or 1
    costs /= 2
    costs -= contacts
    return costs


def _population_tree(
    centers: Array, contacts: Array, populations: Array, members: list[Array], engine: Backend
) -> Array:
    """Each population's parent, where an edge costs distance^6 x sqrt(1 / size + 1 / size) / contacts.

    On contacts alone near ties were common, and without the sizes, paths ran through tiny populations. Powers from
    4 to 10 did about as well.
    """
    links = contacts.sum(axis=1) + 1  # in proportion to each node's cells
    means = weighted_means(centers, populations, links).astype(np.float32)
    squares = np.square(engine.pairwise(means, means, Metric.EUCLIDEAN).astype(np.float64))
    smallness = 1 / np.bincount(populations, links)
    to_nodes = np.array([contacts[nodes].sum(axis=0) for nodes in members])
    between = np.array([to_nodes[:, nodes].sum(axis=1) for nodes in members])
    return cheapest_tree(squares * squares * squares * np.sqrt(smallness + smallness[:, None]) / (between + 1), 0)


def _chain(values: Array, root: int) -> Array:
    """The nodes in the order of their one marker, in which only neighbours can touch."""
    order = np.argsort(values, kind="stable")
    return _parents(np.column_stack([order[:-1], order[1:]]), root)


def _parents(edges: Array, root: int) -> Array:
    graph = coo_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), (len(edges) + 1,) * 2).tocsr()
    return np.maximum(breadth_first_order(graph, root, directed=False)[1], -1)
