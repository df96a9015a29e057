"""The Euclidean nearest of a few references, such as a tree's centres, where boxes would prune little.

The squared distance is |q|^2 + |r|^2 - 2 q.r, so the references can be ranked with one multiply-add for each marker,
where the contract takes three operations. That ranking is rounded otherwise, by a known most. A query whose best
reference leads by more than that has its answer, and only its distance is computed by the contract. Any other query is
compared with every reference by the contract.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.blocks import Workspace, exact_sums, fill_block, gather, take_packet
from gpucyto.engine.cpu.simd import (
    HAS_WIDE_REGISTERS,
    LANES,
    LINE_VALUES,
    inline,
    kernel,
    load_row,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    sqrt,
    store,
    where_less,
)

TOGETHER = 4  # references that share each load of the queries, where the registers can hold their scores


class Centers(NamedTuple):
    points: Array
    blocks: Array  # the same, gathered
    doubled: Array  # -2 r, padded to a multiple of TOGETHER
    squares: Array  # |r|^2, and infinite in the padding
    largest_square: np.float32

    @classmethod
    def of(cls, points: Array) -> Self:
        padded = -(-len(points) // TOGETHER) * TOGETHER
        doubled = np.zeros((padded, points.shape[1]), np.float32)
        squares = np.full(padded, np.inf, np.float32)
        with np.errstate(over="ignore"):
            doubled[: len(points)] = -2 * points
            squares[: len(points)] = np.einsum("ij,ij->i", points, points, dtype=np.float64)
        return cls(
            points.copy(), gather(points, np.arange(len(points))), doubled, squares, squares[: len(points)].max()
        )


@kernel
def find_nearest(queries: Array, centers: Centers, work: Workspace, indices: Array, distances: Array) -> None:
    for first_row in range(0, len(queries), LANES):
        take_packet(queries, first_row, work)
        winners, is_clear = _rank(work.queries, centers, queries[first_row + LANES :])

        store(work.values, winners)
        for lane in range(LANES):
            work.rows[lane] = work.values[lane]
        fill_block(centers.points, work.rows, work.others)
        store(work.values, _distances_by_lane(work.queries, work.others))

        own_indices = indices[first_row : first_row + LANES]
        own_distances = distances[first_row : first_row + LANES]
        for lane in range(len(own_indices)):
            own_indices[lane] = work.rows[lane]
            own_distances[lane] = work.values[lane]
        for lane in range(len(own_indices)):
            if not is_clear >> lane & 1:
                own_indices[lane], own_distances[lane] = _by_contract(work.queries, lane, centers, work.values)


@inline
def _rank(packet: Array, centers: Centers, coming: Array) -> tuple[Any, int]:
    """Each query's best reference, and a bit for each query in which no rounding could make another the best.

    Meanwhile the `coming` queries are fetched from memory, a cache line for each reference.
    """
    best = second = splat(np.float32(np.inf))
    winners = splat(np.float32(0))
    for ref in range(0, len(centers.squares), TOGETHER if HAS_WIDE_REGISTERS else 1):
        for line in range(ref, ref + (TOGETHER if HAS_WIDE_REGISTERS else 1)):
            prefetch(coming, line * LINE_VALUES)
        if HAS_WIDE_REGISTERS:
            a, b, c, d = _four_scores(packet, centers.squares[ref:], centers.doubled[ref:])
            best, second, winners = _better(a, ref, best, second, winners)
            best, second, winners = _better(b, ref + 1, best, second, winners)
            best, second, winners = _better(c, ref + 2, best, second, winners)
            best, second, winners = _better(d, ref + 3, best, second, winners)
        else:
            scores = splat(centers.squares[ref])
            for marker in range(len(packet)):
                scores = multiply_add(load_row(packet, marker), splat(centers.doubled[ref, marker]), scores)
            best, second, winners = _better(scores, ref, best, second, winners)

    # Each of two scores, and each of the contract's two sums, is off by at most (markers + 3) roundings of
    # (|q| + |r|)^2. Two sums that share a root differ by four more. Where a sum could overflow, so does this bound.
    squares = splat(np.float32(centers.largest_square))
    for marker in range(len(packet)):
        squares = multiply_add(load_row(packet, marker), load_row(packet, marker), squares)
    doubt = squares * np.float32(4) * np.float32((len(packet) + 5) * 2.0**-23) + np.float32(1e-36)
    return winners, doubt < second - best


@inline
def _four_scores(packet: Array, squares: Array, factors: Array) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = splat(squares[0]), splat(squares[1]), splat(squares[2]), splat(squares[3])
    for marker in range(len(packet)):
        values = load_row(packet, marker)
        a = multiply_add(values, splat(factors[0, marker]), a)
        b = multiply_add(values, splat(factors[1, marker]), b)
        c = multiply_add(values, splat(factors[2, marker]), c)
        d = multiply_add(values, splat(factors[3, marker]), d)
    return a, b, c, d


@inline
def _better(scores: Any, ref: int, best: Any, second: Any, winners: Any) -> tuple[Any, Any, Any]:
    winners = where_less(scores, best, splat(np.float32(ref)), winners)
    return minimum(scores, best), minimum(maximum(scores, best), second), winners


@inline
def _distances_by_lane(packet: Array, others: Array) -> Any:
    total = splat(np.float32(0))
    for marker in range(len(packet)):
        gap = load_row(packet, marker) - load_row(others, marker)
        total = total + gap * gap
    return sqrt(total)


@inline
def _by_contract(packet: Array, lane: int, centers: Centers, spare: Array) -> tuple[int, Any]:
    """The spare lanes of the last block repeat the last reference, so they never win."""
    nearest = 0
    least = np.float32(np.inf)
    for block in range(len(centers.blocks)):
        store(spare, sqrt(exact_sums(packet, lane, centers.blocks[block], True)))
        for other in range(LANES):
            if spare[other] < least:
                nearest = block * LANES + other
                least = spare[other]
    return nearest, least
