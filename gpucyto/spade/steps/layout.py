"""Positions for the nodes of a tree, with no crossing edges and room around each node.

The tree grows outwards from its middle, a generation at a time. In between, nodes move so that distances on the
page follow distances along the tree, and no step is long enough to take a node across an edge. Nothing here is
random. Positions are complex numbers until the end.
"""

import numpy as np
from scipy.spatial import KDTree

from gpucyto.engine.arrays import Array

GROWING_STEPS = 400
SETTLING_STEPS = 150
FULL_EFFORT_NODES = 1500  # a step is quadratic, so larger trees take fewer
REACH = 1.0  # in edge lengths: nodes push away the edges that are nearer than this
LONGEST_PULL = 0.2  # so that crowding always outweighs stress


def tree_layout(edges: Array) -> Array:
    """(x, y) of each node, with edges about 1 long. `edges` are (parent, child), numbered depth first from 1."""
    if len(edges) < 2:
        return np.column_stack([np.arange(len(edges) + 1.0), np.zeros(len(edges) + 1)])
    hops = path_lengths(edges, np.ones(len(edges))).astype(np.float32)
    order = np.argsort(hops[hops.sum(axis=1).argmin()], kind="stable")
    hops = hops[np.ix_(order, order)]
    parents = (hops == 1).argmax(axis=1)
    effort = min(1, FULL_EFFORT_NODES / len(hops)) ** 2
    generations = np.cumsum(np.bincount(hops[0].astype(int)))[1:]
    positions = np.zeros(1, complex)
    for stop in generations:
        positions = _sprout(positions, parents, stop)
        steps = max(4, effort * GROWING_STEPS / len(generations)) + effort * SETTLING_STEPS * (stop == len(hops))
        positions = _relax(positions, parents[:stop], hops[:stop, :stop], int(steps))
    return _level(positions[order.argsort()])


def path_lengths(edges: Array, lengths: Array) -> Array:
    """Distances along the tree between all of its nodes."""
    paths = np.zeros((len(edges) + 1,) * 2)
    for (parent, node), length in zip(edges - 1, lengths, strict=True):
        paths[node, :node] = paths[:node, node] = paths[parent, :node] + length
    return paths


def _sprout(positions: Array, parents: Array, stop: int) -> Array:
    """Add the nodes up to `stop` in a fan at each parent, within its free room, the largest branch straight on."""
    if len(positions) == 1:
        return np.concatenate([positions, np.exp(2j * np.pi * np.arange(1, stop) / (stop - 1))])
    sizes = np.ones(len(parents))
    for node in range(len(parents) - 1, len(positions) - 1, -1):
        sizes[parents[node]] += sizes[node]
    room = _edge_forces(positions, parents[: len(positions)])[1]
    grown = np.resize(positions, stop)
    for parent in np.unique(parents[len(positions) : stop]):
        children = len(positions) + np.flatnonzero(parents[len(positions) : stop] == parent)
        angles = np.linspace(-2, 2, len(children) + 2)[1:-1] + 0.01  # a straight chain would never bend
        angles = angles[np.argsort(np.abs(angles), kind="stable")]
        heading = np.angle(positions[parent] - positions[parents[parent]])
        children = children[np.argsort(-sizes[children], kind="stable")]
        grown[children] = positions[parent] + 0.45 * room[parent] * np.exp(1j * (heading + angles))
    return grown


def _relax(positions: Array, parents: Array, hops: Array, steps: int) -> Array:
    """Stress majorisation: each node moves towards the weighted mean of where the others would put it."""
    weights = np.where(hops > 0, np.maximum(hops, 1) ** -2, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    lengths = weights * hops
    for step in range(steps):
        x, y = positions.real.astype(np.float32), positions.imag.astype(np.float32)
        stretch = lengths / np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + np.float32(1e-12))
        mixing = weights - stretch
        pull = mixing @ x + 1j * (mixing @ y) + positions * (stretch.sum(axis=1) - 1)
        push, room = _edge_forces(positions, parents)
        damping = 1 - step / steps if steps >= SETTLING_STEPS else 1
        positions = positions + _at_most(damping * (_at_most(pull, LONGEST_PULL) + push), 0.45 * room)
    return positions


def _at_most(moves: Array, length: Array | float) -> Array:
    return moves * np.minimum(1, length / np.maximum(np.abs(moves), 1e-12))


def _edge_forces(positions: Array, parents: Array) -> tuple[Array, Array]:
    """The push between nodes and nearby edges, and each node's least gap in any such pair."""
    starts = positions[1:]
    spans = positions[parents[1:]] - positions[1:]
    nodes, middles = (KDTree(np.column_stack([z.real, z.imag])) for z in (positions, starts + spans / 2))
    near = nodes.sparse_distance_matrix(middles, REACH + np.abs(spans).max() / 2, output_type="ndarray")
    near = near[(near["i"] != near["j"] + 1) & (near["i"] != parents[near["j"] + 1])]
    node = near["i"]
    edge = near["j"]
    along = np.clip(((positions[node] - starts[edge]) / spans[edge]).real, 0, 1)
    away = positions[node] - starts[edge] - along * spans[edge]
    gap = np.maximum(np.abs(away), 1e-9)
    force = away / gap * 0.2 * np.maximum(REACH - gap, 0) ** 2 / gap

    push = np.zeros(len(positions), complex)
    room = np.full(len(positions), REACH)
    for ends, share in ((node, 1), (edge + 1, along - 1), (parents[edge + 1], -along)):
        np.add.at(push, ends, force * share)
        np.minimum.at(room, ends, gap)
    return push, room


def _level(positions: Array) -> Array:
    """Centred, and turned so that the long axis is horizontal."""
    centred = positions - positions.mean()
    turned = centred * np.exp(-0.5j * np.angle((centred**2).sum()))
    return np.column_stack([turned.real, turned.imag])
