"""A k-d tree whose leaves are two blocks, walked by 64 nearby queries at a time.

Node 1 is the root, node n has the children 2n and 2n + 1, and every leaf but the last is full. The distance to
a node's box is computed as the contract computes any other, and rounding is monotonic, so it never exceeds the
distance to a point inside: skipping a node cannot change an answer.
"""

from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.blocks import add_part, gather, read_only, zeros_in_parts
from gpucyto.engine.cpu.codes import Blocks, Grid, encode
from gpucyto.engine.cpu.simd import (
    LANES,
    TILE,
    absolute,
    first_lane,
    inline,
    kernel,
    load,
    load_part,
    load_row,
    maximum,
    minimum,
    splat,
    to_float64,
)
from gpucyto.engine.host import VARIANCE_TIE

LEAF = 2 * LANES
SPREAD_SAMPLE = 48  # points that choose a node's marker


class Tree(NamedTuple):
    blocks: Blocks
    rows: Array  # int64 [block, lane]: each point's row in the input
    low: Array  # float32 [node, marker]; above `high` for a node past the last leaf
    high: Array
    marker: Array  # [inner node]: points above `cut` in this marker are on the right
    cut: Array
    grid: Grid
    rounding: float  # the largest of the points'


def build_tree(points: Array, *, sort: bool, filtered: bool, squared: bool) -> Tree:
    """Sorting the points into leaves costs as much as a few hundred queries, so it is optional."""
    points = read_only(np.ascontiguousarray(points))
    leaves = -(-len(points) // LEAF)
    width = 1 << (leaves - 1).bit_length()
    order = np.arange(len(points))
    marker, cut = np.zeros(width, np.int64), np.full(width, np.inf, np.float32)
    if sort:
        _sort(points, order, marker, cut, np.empty(len(points), np.float32), moments_for(points))
    gathered = gather(points, order, LEAF // LANES)
    low = np.full((2 * width, points.shape[1]), np.inf, np.float32)
    high = -low
    _fit_boxes(gathered, low, high)
    grid = Grid.over(low[1], high[1], squared)
    blocks = encode(gathered, len(points), grid if filtered else None)
    index = np.concatenate([order, np.zeros(leaves * LEAF - len(order), np.int64)]).reshape(-1, LANES)
    return Tree(blocks, index, low, high, marker, cut, grid, float(blocks.rounding.max(initial=0)))


@kernel
def _sort(points: Array, order: Array, marker: Array, cut: Array, keys: Array, moments: Array) -> None:
    span, first_node = len(marker) * LEAF, 1
    while span > LEAF:
        for start in range(0, len(order) - span // 2, span):
            node, rows = first_node + start // span, order[start : start + span]
            marker[node] = widest = widest_marker(points, rows, len(rows) // SPREAD_SAMPLE, moments)
            for position in range(len(rows)):
                keys[position] = points[rows[position], widest]
            cut[node] = select(keys, rows, len(rows), span // 2)
        span, first_node = span // 2, first_node * 2


def moments_for(points: Array) -> Array:
    """What `widest_marker` adds in."""
    return zeros_in_parts((2,), points.shape[1])


@inline
def widest_marker(points: Array, rows: Array, stride: int, moments: Array) -> int:
    """The marker of largest variance over every `stride`-th row, and the first of them on a tie."""
    sums, spreads, origin = moments[0], moments[1], points[rows[0]]
    for marker in range(len(origin)):
        sums[marker] = spreads[marker] = 0
    count = -(-len(rows) // stride)
    for first in range(0, count, LANES):  # so many rows stay in the cache for all of their markers
        for start in range(0, len(origin), TILE):
            zero = to_float64(load_part(origin[start:]))
            total = squares = zero - zero
            for at in range(first, min(first + LANES, count)):
                gaps = to_float64(load_part(points[np.uint64(rows[np.uint64(at * stride)]), start:])) - zero
                total = total + gaps
                squares = squares + gaps * gaps
            add_part(sums[start:], total)
            add_part(spreads[start:], squares)
    most = 0.0
    for marker in range(len(origin)):
        spreads[marker] -= sums[marker] * sums[marker] / count
        most = max(most, spreads[marker])
    for marker in range(len(origin)):
        if spreads[marker] >= most * VARIANCE_TIE:
            return marker
    return 0


@inline
def select(keys: Array, rows: Array, count: int, rank: int) -> float:
    """Quickselect: reorder the first `count` keys and rows around the key of that rank, and return it."""
    start, stop, state = 0, count, 1
    while True:
        state = state * 48271 % 2147483647  # pivots that no pattern in the data can defeat
        size = stop - start
        a, b, c = keys[start + state % size], keys[start + size // 2], keys[start + (state >> 8) % size]
        pivot = max(min(a, b), min(max(a, b), c))
        below = _move_to_front(keys, rows, start, stop, pivot, False)
        if rank < below:
            stop = below
        elif below - start > size // 8:
            start = below
        else:  # little progress: the pivot is probably a much repeated value
            start = _move_to_front(keys, rows, below, stop, pivot, True)
            if rank < start:
                return pivot


@inline
def _move_to_front(keys: Array, rows: Array, start: int, stop: int, pivot: float, or_equal: bool) -> int:
    """Partition without a branch, which would be mispredicted half of the time."""
    end = np.uint64(start)
    for position in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[position], rows[position]
        keys[position], rows[position] = keys[end], rows[end]
        keys[end], rows[end] = key, row
        end += np.uint64(key <= pivot if or_equal else key < pivot)
    return int(np.int64(end))


@kernel
def _fit_boxes(points: Array, low: Array, high: Array) -> None:
    width = len(low) // 2
    for block in range(len(points)):
        node = width + block // 2
        for lane in range(LANES):
            for marker in range(points.shape[1]):
                low[node, marker] = min(low[node, marker], points[block, marker, lane])
                high[node, marker] = max(high[node, marker], points[block, marker, lane])
    for node in range(width - 1, 0, -1):
        for marker in range(points.shape[1]):
            low[node, marker] = min(low[2 * node, marker], low[2 * node + 1, marker])
            high[node, marker] = max(high[2 * node, marker], high[2 * node + 1, marker])


@kernel
def find_homes(queries: Array, marker: Array, cut: Array, homes: Array) -> None:
    """The leaf that each query falls in."""
    for row in range(len(queries)):
        node = 1
        while node < len(marker):
            node = 2 * node + (queries[row, marker[node]] > cut[node])
        homes[row] = node - len(marker)


@inline
def next_leaf(tree: Tree, packet: Array, limits: Array, squared: bool, home: int, step: int) -> tuple[int, int]:
    """From `step` on, the first step whose leaf is within some query's limit, and a bit for each such query.

    Step s visits leaf s XOR home: the home leaf, then its sibling, then its cousins, and so on outwards.
    """
    width = len(tree.marker)
    while step < width:
        for level in range(first_lane(step | width), -1, -1):  # the subtrees that start here, largest first
            reaching = _within_reach(tree, (width + (step ^ home)) >> level, packet, limits, squared)
            if not reaching:
                step += 1 << level
                break
            if level == 0:
                return step, reaching
    return step, 0


@inline
def _within_reach(tree: Tree, node: int, packet: Array, limits: Array, squared: bool) -> int:
    low, high = tree.low[node], tree.high[node]
    if low[0] > high[0]:
        return 0
    total = splat(np.float32(0))
    for marker in range(len(low)):
        values = load_row(packet, marker)
        gap = values - minimum(maximum(values, low[marker]), high[marker])
        total = total + (gap * gap if squared else absolute(gap))
    return total <= load(limits)
