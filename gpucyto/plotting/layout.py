"""Positions for the nodes of a tree, such that no nodes overlap, no edges cross and no edge runs through a node.

The tree is simplified again and again, by folding small leaves and links of chains into their parents, until one large
disc is left. It is then unfolded a level at a time, so each branch opens in room that its disc has kept for it. After
each unfolding, edges pull, close nodes push, and a weak pull to the middle packs the picture into an ellipse. Nodes
want more room the further apart they are along the tree, which leaves lanes between branches. No move takes a node
across an edge, so edges never cross, and enlarging the picture at the end removes any overlap that is left. Nothing is
random. Points are complex numbers, and nodes count from 0, with the root as its own parent.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from gpucyto.engine.arrays import Array
from gpucyto.plotting.layout_contacts import (
    Contacts,
    as_columns,
    count_hops,
    find_contacts,
    free_shares,
    safe_moves,
    separation,
)

PAGE_ASPECT = 4 / 3
SMALLEST_RADIUS = 0.16  # of an empty node, in the lengths of a plain edge
LARGEST_RADIUS = 1.2
LEAST_ROOM = 0.4  # nodes that would have to shrink further are left to touch, since they could not be seen
LEAST_MARGIN = 0.03  # that every node is sure to have around it, so that rims do not merge in print
MARGIN = 0.06  # that a node aims for, so that a stretch of every edge shows
MARGIN_SHARE = 0.15  # of its radius on top, so that large nodes stand further apart
GAP_BY_HOPS = np.array([0, 1, 1, 2, 3.2, 4.4, 5.6, 6.8, 8])  # in median radii; the widest lanes can hold a name
RING_SHARE = 0.8  # a hub's leaves can stand staggered, on a smaller ring than they need side by side

# Forces, where an edge has a stiffness of 1.
GAP_STIFFNESS = 0.2  # soft, so that lanes close where room is short
OVERLAP_STIFFNESS = 16.0  # where an overlap starts. It must outweigh all else, and it grows steeply with depth.
GRAVITY = 0.3  # enough to fold long branches in, and too little to close the lanes
VERTICAL_GRAVITY = 2.0  # as a multiple: about the square of the aspect that it gives
MOMENTUM = 0.9  # lets a whole branch swing round in few steps

STEPS = 8  # in a round, which shares one search for contacts among them
ROUNDS = 4  # at each simplified level, which need only be roughly right
LAST_ROUNDS = 14  # for the whole tree, where any overlap that is left enlarges the picture
MOST_CONTACTS = 2_000_000  # over a level's rounds, which bounds the time for large trees and crowded hubs


class Level(NamedTuple):
    """The tree at one level of simplification. Parents come before their children."""

    nodes: Array  # their numbers in the whole tree
    parents: Array
    radii: Array


def radii_of(sizes: Array) -> Array:
    """Radii for nodes whose sizes are shares of the largest, so that area follows size."""
    return SMALLEST_RADIUS + (LARGEST_RADIUS - SMALLEST_RADIUS) * np.sqrt(sizes)


def room_for(positions: Array, edges: Array, radii: Array) -> float:
    """The share of these radii, at most 1, at which nothing overlaps in a layout that was made for others."""
    return max(float(free_shares(positions @ [1, 1j], _parents(edges), radii).min()), LEAST_ROOM)


def tree_layout(edges: Array, radii: Array) -> Array:
    """(x, y) of each node, with edges between small nodes about 1 long.

    edges: k - 1 pairs (parent, child), numbered depth first from 1.
    radii: the drawn radius of each node.
    """
    parents = _parents(edges)
    whole = Level(np.arange(len(radii)), parents, radii * (1 + MARGIN_SHARE) + MARGIN)
    points: Array = np.zeros(1, complex)
    for coarse, fine in pairwise(reversed(_simplify(whole))):
        points = _unfold(points, coarse, fine)
        points = _relax(points, fine, LAST_ROUNDS if fine is whole else ROUNDS)
    points /= free_shares(points, parents, radii + LEAST_MARGIN).min()
    return as_columns(_turn_to_page(points - points.mean()))


def _parents(edges: Array) -> Array:
    parents = np.zeros(len(edges) + 1, int)
    parents[edges[:, 1] - 1] = edges[:, 0] - 1
    return parents


def _simplify(level: Level) -> list[Level]:
    """Ever simpler trees, down to the root alone. The largest area that may be folded doubles each time."""
    levels = [level]
    largest_area = np.median(level.radii**2)
    while len(level.nodes) > 1:
        largest_area *= 2
        count = len(level.nodes)
        parents = level.parents
        areas = level.radii**2
        graph = coo_array((np.ones(count), (parents, np.arange(count))), shape=(count, count))
        depths = csgraph.dijkstra(graph, indices=0, unweighted=True)
        children = np.bincount(parents[1:], minlength=count)
        leaves = (areas <= largest_area) & (children == 0)
        links = (areas <= largest_area) & (children == 1) & (depths % 2 == 1)  # every other, so its neighbours stay
        links[parents[leaves]] = False
        kept = ~(leaves | links)
        if kept.all():
            continue
        areas += np.bincount(parents[~kept], areas[~kept], count)
        radii = np.maximum(np.sqrt(areas), _ring_radii(parents, leaves * level.radii))
        parents = np.where(links[parents], parents[parents], parents)
        new_numbers = np.cumsum(kept) - 1
        level = Level(level.nodes[kept], new_numbers[parents[kept]], radii[kept])
        levels.append(level)
    return levels


def _ring_radii(parents: Array, radii: Array) -> Array:
    """The radius of a ring around each node on which its children fit side by side."""
    return np.bincount(parents[1:], radii[1:], len(parents)) / np.pi


def _unfold(coarse_points: Array, coarse: Level, fine: Level) -> Array:
    """Put links back in the middle of their edges, and leaves on a ring just inside their parent's free room."""
    placed = np.isin(fine.nodes, coarse.nodes)
    points = np.zeros(len(placed), complex)
    points[placed] = coarse_points
    rings = np.zeros(len(placed))
    rings[placed] = 0.9 * coarse.radii * free_shares(coarse_points, coarse.parents, coarse.radii)

    below_links = np.flatnonzero(~placed[fine.parents])
    links = fine.parents[below_links]
    points[links] = (points[below_links] + points[fine.parents[links]]) / 2
    placed[links] = True

    for parent in np.unique(fine.parents[~placed]):
        is_child = fine.parents == parent
        leaves = np.flatnonzero(is_child & ~placed)
        neighbours = np.append(np.flatnonzero(is_child & placed), fine.parents[parent])
        taken = np.angle(points[neighbours[neighbours != parent]] - points[parent])
        points[leaves] = points[parent] + rings[parent] * np.exp(1j * _free_angles(taken, len(leaves)))
    return points


def _free_angles(taken: Array, count: int) -> Array:
    """Angles for `count` new edges at a node, spread between those that are taken, the widest openings first."""
    if len(taken) == 0:
        return 2 * np.pi * np.arange(count) / count
    starts = np.sort(taken)
    widths = np.diff(starts, append=starts[0] + 2 * np.pi)
    counts = np.zeros(len(starts), int)
    for _ in range(count):
        counts[np.argmax(widths / (counts + 2))] += 1
    # A little off centre, since a straight chain would never bend.
    fans = [starts[at] + widths[at] * (np.arange(new) + 0.9) / (new + 1) for at, new in enumerate(counts)]
    return np.concatenate(fans)


def _relax(points: Array, level: Level, rounds: int) -> Array:
    """Move each node by its force over its stiffness, with momentum, slowing down in the last third of the effort."""
    gaps = np.median(level.radii) * GAP_BY_HOPS
    rings = RING_SHARE * _ring_radii(level.parents, level.radii)
    lengths = np.maximum(level.radii + gaps[1], rings) + np.maximum(level.radii, rings)[level.parents]
    degrees = np.bincount(level.parents[1:], minlength=len(points)) + 1
    longest_move = gaps[-1] / (3 * STEPS)  # so that what is not a contact cannot meet within the round
    moves = np.zeros(len(points), complex)
    effort_left = 1.0
    while effort_left > 0:
        pace = min(1, 3 * effort_left)
        contacts = find_contacts(points, level.parents, level.radii, gaps[-1])
        wanted = contacts.touching + gaps[count_hops(contacts, level.parents, len(gaps) - 1)]
        for _ in range(STEPS):
            away, along = separation(points, contacts)
            pushes, stiffness = _pushes(contacts, away, along, wanted, len(points))
            moves = MOMENTUM * moves + (_pulls(points, level, lengths) + pushes) / (degrees + stiffness)
            moves *= longest_move / np.maximum(np.abs(moves), longest_move)
            moves = safe_moves(moves, contacts, away)
            points = points + pace * moves
        effort_left -= max(1 / rounds, len(wanted) / MOST_CONTACTS)
    return points


def _pulls(points: Array, level: Level, lengths: Array) -> Array:
    """The force on each node from its edges, which want to have `lengths`, and from gravity."""
    spans = points[level.parents] - points
    tensions = spans - lengths * np.sign(spans)
    inwards = points.mean() - points
    weights = GRAVITY * level.radii**2 / np.sum(level.radii**2)
    gravity = weights * (inwards.real + 1j * VERTICAL_GRAVITY * inwards.imag)
    return gravity + tensions - _sum_by_node(level.parents, tensions, len(points))


def _pushes(contacts: Contacts, away: Array, along: Array, wanted: Array, count: int) -> tuple[Array, Array]:
    """The force on each node from its contacts, and their stiffness. An edge shares both between its ends."""
    distances = np.abs(away)
    overlaps = np.maximum(contacts.touching - distances, 0)
    hardness = OVERLAP_STIFFNESS * (overlaps > 0) * np.square(contacts.touching / distances) ** 2
    pushes = away / distances * (GAP_STIFFNESS * np.maximum(wanted - distances, 0) + hardness * overlaps)
    contact_stiffness = GAP_STIFFNESS * (distances < wanted) + hardness
    forces = np.zeros(count, complex)
    stiffness = np.zeros(count)
    for nodes, share in ((contacts.node, 1), (contacts.start, along - 1), (contacts.end, -along)):
        forces += _sum_by_node(nodes, share * pushes, count)
        stiffness += np.bincount(nodes, np.abs(share) * contact_stiffness, count)
    return forces, stiffness


def _sum_by_node(nodes: Array, values: Array, count: int) -> Array:
    return np.bincount(nodes, values.real, count) + 1j * np.bincount(nodes, values.imag, count)


def _turn_to_page(points: Array) -> Array:
    """Turned to the angle at which the picture is largest on the page."""
    turned = points[:, None] * np.exp(1j * np.radians(np.arange(0, 180, 5)))
    widths = np.maximum(np.ptp(turned.real, axis=0), PAGE_ASPECT * np.ptp(turned.imag, axis=0))
    return turned[:, widths.argmin()]
