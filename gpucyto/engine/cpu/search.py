"""The two searches of the k-d tree: counting the references within a radius, and keeping the k nearest.

Queries come in packets of 64 that lie near each other, one in each SIMD lane. Every query has a limit: the radius,
or the distance of the k-th best reference so far. A packet walks the tree together, outwards from its home leaf,
and `next_leaf` skips each box that lies beyond the limits of all 64. At a leaf it returns a bit mask, `reaching`,
of the queries whose limits reach that box. Each of those is then compared with the leaf's 128 references, a block
of 64 at a time, now with one reference in each lane.

A comparison starts with an estimate of each distance from 16-bit codes (see `codes.py`). A block whose
estimates are all surely inside or surely outside the limit is settled by them. Any other is computed as the
distance contract says. So neither the boxes nor the estimates can change an answer: they only save work.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Metric
from gpucyto.engine.cpu.blocks import exact_sums
from gpucyto.engine.cpu.codes import Blocks, estimate_bounds, has_codes, lanes_within, real_lanes
from gpucyto.engine.cpu.simd import LANES, first_lane, inline, kernel, lane_count, load, splat, sqrt, store
from gpucyto.engine.cpu.tree import Tree, next_leaf, select

MANHATTAN, EUCLIDEAN, WARD = (int(metric) for metric in Metric)
INDEX_BITS = 2**32 - 1
NO_KEY = 0x7F800000 << 32 | INDEX_BITS  # an infinite score, after every index
LONGEST_IN_ORDER = 24


class Scratch(NamedTuple):
    """One packet's working values, a lane for each query."""

    limits: Array  # float32: no larger sum matters to the query
    under: Array  # uint32: the limits as bounds on estimates
    over: Array
    scores: Array  # float32, a lane for each reference of a block

    @classmethod
    def allocate(cls) -> Self:
        return cls(*(np.zeros(LANES, dtype) for dtype in (np.float32, np.uint32, np.uint32, np.float32)))


class Best(NamedTuple):
    """Each query's best so far, as keys: a score's bits above a reference's index.

    A short list is kept in order. A long one has room for 2k, and is cut back to its best k whenever it is full.
    """

    k: int
    keys: Array  # int64 [query, room]
    bounds: Array  # [query]: no key from this on is among the k best
    counts: Array  # [query], of a long list
    spare: Array  # [room]

    @classmethod
    def allocate(cls, queries: int, k: int) -> Self:
        room = k if k <= LONGEST_IN_ORDER else 2 * k
        keys = np.full((queries, room), NO_KEY)
        return cls(k, keys, np.full(queries, NO_KEY), np.zeros(queries, np.int64), np.empty(room, np.int32))

    def in_order(self) -> tuple[Array, Array]:
        """The indices and the scores."""
        keys = self.keys if self.keys.shape[1] == self.k else np.sort(self.keys, axis=1)[:, : self.k]
        return keys & INDEX_BITS, (keys >> 32).astype(np.int32).view(np.float32)


class WardSizes(NamedTuple):
    refs: Array  # float32 [block, lane]
    smallest: float
    queries: Array  # float32 [query]
    own_index: Array  # int64 [query]: a cluster is not its own partner


@inline
def _set_limit(tree: Tree, queries: Blocks, packet: int, lane: int, limit: float, scratch: Scratch) -> None:
    scratch.limits[lane] = limit
    if has_codes(queries):
        bounds = estimate_bounds(queries, packet, lane, limit, tree.grid, tree.rounding)
        scratch.under[lane], scratch.over[lane] = bounds


@inline
def _start_packet(tree: Tree, queries: Blocks, packet: int, limit: float, scratch: Scratch) -> int:
    count = min(LANES, queries.size - packet * LANES)
    for lane in range(LANES):
        _set_limit(tree, queries, packet, lane, limit if lane < count else -1.0, scratch)
    return count


@kernel
def count_below(
    tree: Tree, queries: Blocks, homes: Array, metric: int, limit: float, scratch: Scratch, counts: Array
) -> None:
    """Add to `counts` the references whose sums are below the limit."""
    refs, squared = tree.blocks, metric != MANHATTAN
    for packet in range(len(queries.points)):
        points, first_row = queries.points[packet], packet * LANES
        home = homes[first_row + _start_packet(tree, queries, packet, limit, scratch) // 2]
        step = -1
        while True:
            step, reaching = next_leaf(tree, points, scratch.limits, squared, home, step + 1)
            if not reaching:
                break
            block = 2 * (step ^ home)
            unsettled = _count_by_estimates(queries, packet, reaching, refs, block, scratch, counts[first_row:])
            for half in range(2):
                lanes, real = unsettled[half], real_lanes(refs, block + half)
                while lanes:
                    lane = first_lane(lanes)
                    lanes ^= 1 << lane
                    inside = exact_sums(points, lane, refs.points[block + half], squared) < limit
                    counts[first_row + lane] += lane_count(inside & real)


@inline
def _count_by_estimates(
    queries: Blocks, packet: int, reaching: int, refs: Blocks, block: int, scratch: Scratch, counts: Array
) -> tuple[int, int]:
    """Returns, for each of a leaf's blocks, the queries that it could not count. No branch waits for an estimate."""
    first_real, second_real = real_lanes(refs, block), real_lanes(refs, block + 1)
    first = second = 0
    while reaching:
        lane = first_lane(reaching)
        reaching ^= 1 << lane
        sure, possible = lanes_within(queries, packet, lane, refs, block, scratch.under[lane], scratch.over[lane])
        counts[lane] += lane_count(sure[0] & first_real) * (sure[0] == possible[0])
        counts[lane] += lane_count(sure[1] & second_real) * (sure[1] == possible[1])
        first |= (sure[0] != possible[0]) << lane
        second |= (sure[1] != possible[1]) << lane
    return first, second


@kernel
def keep_smallest(
    tree: Tree, queries: Blocks, homes: Array, metric: int, sizes: WardSizes, scratch: Scratch, best: Best
) -> None:
    """Fill `best`. Each query tries its own leaf first, which gives it a tight limit for the walk."""
    refs, squared = tree.blocks, metric != MANHATTAN
    for packet in range(len(queries.points)):
        points, first_row = queries.points[packet], packet * LANES
        count = _start_packet(tree, queries, packet, np.inf, scratch)
        home, own_homes = homes[first_row + count // 2], homes[first_row:]
        step, unseeded = -1, real_lanes(queries, packet)
        while True:
            if unseeded:
                leaf = own_homes[first_lane(unseeded)]
                reaching = unseeded & ~(load(own_homes) != leaf)
                unseeded ^= reaching
            else:
                step, reaching = next_leaf(tree, points, scratch.limits, squared, home, step + 1)
                if not reaching:
                    break
                leaf = step ^ home
                reaching &= load(own_homes) != leaf
            hopeful = _hopeful_queries(queries, packet, reaching, refs, 2 * leaf, scratch)
            for half in range(2):
                lanes = hopeful[half]
                while lanes:
                    lane = first_lane(lanes)
                    lanes ^= 1 << lane
                    _try_block(tree, queries, packet, lane, 2 * leaf + half, metric, sizes, scratch, best)


@inline
def _hopeful_queries(
    queries: Blocks, packet: int, reaching: int, refs: Blocks, block: int, scratch: Scratch
) -> tuple[int, int]:
    """For each of a leaf's blocks, the queries with an estimate that may be within their limit."""
    first = second = 0
    while reaching:
        lane = first_lane(reaching)
        reaching ^= 1 << lane
        possible = lanes_within(queries, packet, lane, refs, block, 0, scratch.over[lane])[1]
        first |= (possible[0] != 0) << lane
        second |= (possible[1] != 0) << lane
    return first, second


@inline
def _try_block(
    tree: Tree,
    queries: Blocks,
    packet: int,
    lane: int,
    block: int,
    metric: int,
    sizes: WardSizes,
    scratch: Scratch,
    best: Best,
) -> None:
    scores = exact_sums(queries.points[packet], lane, tree.blocks.points[block], metric != MANHATTAN)
    if not scores <= scratch.limits[lane]:
        return
    row, index = packet * LANES + lane, tree.rows[block]
    better = real_lanes(tree.blocks, block)
    if metric == EUCLIDEAN:
        scores = sqrt(scores)
    elif metric == WARD:
        own, other = splat(sizes.queries[row]), load(sizes.refs[block])
        scores = scores * (own * other / (own + other))
        better &= load(index) != sizes.own_index[row]
    store(scratch.scores, scores)
    bound = best.bounds[row]
    better &= _lanes_below(scores, index, bound)
    while better:
        other_lane = first_lane(better)
        better ^= 1 << other_lane
        key = _key_of(scratch.scores[other_lane], tree.rows[block, other_lane])
        bound = min(bound, _keep(best, row, key))
        better &= _lanes_below(scores, index, bound)
    if bound == best.bounds[row]:
        return
    best.bounds[row] = bound

    # Back from a score to a sum, rounded generously upwards.
    limit = np.float64(_score_of(bound))
    if metric == EUCLIDEAN:
        limit = limit * limit * 1.000001 + 1e-44
    elif metric == WARD:
        limit = (limit + 1e-44) * (1 / np.float64(sizes.queries[row]) + 1 / sizes.smallest) * 1.000001
    _set_limit(tree, queries, packet, lane, limit, scratch)


@inline
def _key_of(score: float, index: int) -> Any:
    return np.int64(np.float32(score).view(np.int32)) << 32 | index


@inline
def _score_of(key: int) -> Any:
    return np.int32(key >> 32).view(np.float32)


@inline
def _lanes_below(scores: Any, index: Array, key: int) -> Any:
    """The lanes whose keys are lower. Cytometry's zeros make ties common, so those are settled here too."""
    score = _score_of(key)
    below = scores < score
    tied = (scores <= score) ^ below
    if tied:
        below |= tied & (load(index) < np.uint32(key & INDEX_BITS))
    return below


@inline
def _keep(best: Best, row: int, key: int) -> int:
    """Add a key to a query's list. Returns its k-th best, if that is known now."""
    keys = best.keys[row]
    if len(keys) == best.k:
        place = best.k - 1
        while place and key < keys[place - 1]:
            keys[place] = keys[place - 1]
            place -= 1
        keys[place] = key
        return keys[-1]
    keys[best.counts[row]] = key
    best.counts[row] += 1
    if best.counts[row] < len(keys):
        return NO_KEY
    best.counts[row] = best.k
    return select(keys, best.spare, len(keys), best.k - 1)
