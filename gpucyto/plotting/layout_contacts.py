"""What is close to each node of a drawn tree, and how far nodes can move without passing through anything.

A contact pairs a node with an edge that is not its own, or with another node, which is treated as an edge of no length.
Contacts come from k-d trees, so their cost follows the number of close pairs. A line fits between the two sides of each
contact. While both stay on their own side of it, no edges can cross. Points are complex numbers, and nodes count from
0, with each parent before its children and the root as its own parent.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gpucyto.engine.arrays import Array

SAFE_SHARE = 0.4  # of their distance, that either side may close in one step: under a half, so that they never meet


class Contacts(NamedTuple):
    node: Array
    start: Array  # the two ends of the edge, or the other node twice
    end: Array
    touching: Array  # the distance at which they touch


def find_contacts(points: Array, parents: Array, radii: Array, gap: float) -> Contacts:
    """All that is within `gap` of a node's rim."""
    spans = points[parents] - points
    # One circle holds a node and the edge to its parent, so one search finds both kinds of contact.
    node, other = _close_circles(points, radii + gap, points + spans / 2, np.abs(spans) / 2 + radii)
    to_node = node < other
    to_edge = (node != other) & (node != parents[other]) & (other > 0)
    node = np.concatenate([node[to_node], node[to_edge]])
    start = np.concatenate([other[to_node], parents[other[to_edge]]])
    end = np.concatenate([other[to_node], other[to_edge]])
    found = Contacts(node, start, end, touching=radii[node] + np.where(start == end, radii[end], 0))
    away, _ = separation(points, found)
    close = np.abs(away) <= found.touching + gap
    return Contacts(*(column[close] for column in found))


def separation(points: Array, contacts: Contacts) -> tuple[Array, Array]:
    """The vector to each contact's node from the nearest point of the edge, and how far along the edge that is."""
    starts = points[contacts.start]
    spans = points[contacts.end] - starts
    offsets = points[contacts.node] - starts
    along = np.clip((offsets / np.where(spans == 0, 1, spans)).real, 0, 1)
    return offsets - along * spans, along


def safe_moves(moves: Array, contacts: Contacts, away: Array) -> Array:
    """The moves, shortened so that each node stays on its own side of every contact. `away` is their separation."""
    excess = np.ones(len(moves))
    for nodes, towards in ((contacts.node, -away), (contacts.start, away), (contacts.end, away)):
        share_closed = (moves[nodes] / towards).real
        np.maximum.at(excess, nodes, share_closed / SAFE_SHARE)
    return moves / excess


def free_shares(points: Array, parents: Array, radii: Array) -> Array:
    """The share of its radius, at most 1, at which each node is clear of other nodes and their edges."""
    contacts = find_contacts(points, parents, radii, gap=0)
    away, _ = separation(points, contacts)
    ratios = np.abs(away) / contacts.touching
    between_nodes = contacts.start == contacts.end
    shares = np.ones(len(points))
    np.minimum.at(shares, contacts.node, ratios)
    np.minimum.at(shares, contacts.end[between_nodes], ratios[between_nodes])
    return shares


def count_hops(contacts: Contacts, parents: Array, most: int) -> Array:
    """The number of edges, up to `most`, from each contact's node to the nearer end of its edge."""
    first = contacts.node
    second = np.stack([contacts.start, contacts.end])
    hops = np.zeros(second.shape, int)
    for _ in range(most):
        apart = first != second
        hops += apart
        later = np.maximum(first, second)  # it cannot be the other's ancestor, so it is the one to climb
        first = np.minimum(first, second)
        second = np.where(apart, parents[later], later)
    return hops.min(axis=0)


def as_columns(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


def _close_circles(centers: Array, radii: Array, other_centers: Array, other_radii: Array) -> Array:
    """Two rows of indices, which hold all pairs of circles that overlap, and some that nearly do."""
    found = []
    sizes = np.floor(2 * np.log2(radii / radii.min()))  # searched apart, so one large circle does not slow them all
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        tree = KDTree(as_columns(centers[rows]))
        near = tree.query_ball_point(as_columns(other_centers), other_radii + radii[rows].max(), return_sorted=True)
        others = np.repeat(np.arange(len(near)), [len(each) for each in near])
        found.append([rows[np.fromiter(chain.from_iterable(near), int)], others])
    return np.hstack(found)
