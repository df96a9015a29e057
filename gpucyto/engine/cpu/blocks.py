"""Points regrouped for SIMD, in blocks of 64, marker by marker, and the contract's sums over a block."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.simd import (
    LANES,
    TILE,
    absolute,
    inline,
    kernel,
    load_like,
    load_row,
    multiply_add,
    splat,
    splat_lane,
    store,
    transpose_tile,
)


class Workspace(NamedTuple):
    """For a loop that takes its queries a packet at a time."""

    queries: Array  # float32 [marker, lane]
    others: Array  # the same, of a point for each query
    rows: Array  # int64 [lane]
    values: Array  # float32 [lane]

    @classmethod
    def allocate(cls, markers: int) -> Self:
        queries, others = aligned((2, markers, LANES), np.float32)
        return cls(queries, others, np.empty(LANES, np.int64), aligned((LANES,), np.float32))


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 63, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def zeros_in_parts(shape: tuple[int, ...], columns: int) -> Array:
    """Float64 sums, with room after the last column for the whole of what `load_part` returns."""
    zeros = aligned((*shape, -(-columns // TILE) * TILE), np.float64)
    zeros[:] = 0
    return zeros


@inline
def add_part(sums: Array, part: Any) -> None:
    store(sums, load_like(sums, part) + part)


def gather(points: Array, order: Array, multiple: int = 1) -> Array:
    """The points in `order`, as a multiple of `multiple` blocks."""
    padded = pad_rows(order, LANES * multiple)
    out = aligned((len(padded) // LANES, points.shape[1], LANES), np.float32)
    _gather(read_only(np.ascontiguousarray(points)), padded, out)
    return out


def pad_rows(rows: Array, multiple: int) -> Array:
    """With the last one repeated, up to a multiple of `multiple`."""
    return np.concatenate([rows, np.full(-len(rows) % multiple, rows[-1])])


def read_only(array: Array) -> Array:
    """Numba compiles for writable and read-only arrays separately, so a caller's array is passed as one."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _gather(points: Array, order: Array, out: Array) -> None:
    for block in range(len(out)):
        fill_block(points, order[block * LANES :], out[block])


@inline
def fill_block(points: Array, rows: Array, block: Array, first_marker: int = 0) -> None:
    """Gather the points of the first 64 rows, in as many markers as the block has."""
    if len(block) < TILE:
        for lane in range(LANES):
            for marker in range(len(block)):
                block[marker, lane] = points[rows[lane], first_marker + marker]
        return
    for lane in range(0, LANES, TILE):
        for start in range(0, len(block), TILE):
            marker = min(start, len(block) - TILE)  # the last tile may overlap the one before
            transpose_tile(points, rows, first_marker + marker, block[marker:], lane)


@inline
def take_packet(queries: Array, first_row: int, work: Workspace) -> None:
    """Gather the next 64 queries. The last one fills any spare lanes."""
    for lane in range(LANES):
        work.rows[lane] = min(first_row + lane, len(queries) - 1)
    fill_block(queries, work.rows, work.queries)


@inline
def exact_sums(packet: Array, lane: int, block: Array, squared: bool) -> Any:
    """The contract's sums from one point of a packet to the 64 points of a block.

    Many CPUs have separate units for sums and for products, and two of a marker's three operations are sums. So every
    other gap is taken as point + (-1) x block, on the idler unit. That product is exact, so the bits are the same.
    """
    minus_one = splat(packet[0, lane] * np.float32(0) - np.float32(1))  # a constant would be simplified away
    total = splat(np.float32(0))
    for pair in range(len(block) // 2):
        first = load_row(block, 2 * pair) - splat_lane(packet, 2 * pair, lane)
        second = multiply_add(minus_one, load_row(block, 2 * pair + 1), splat_lane(packet, 2 * pair + 1, lane))
        total = total + _term(first, squared) + _term(second, squared)
    if len(block) % 2:
        total = total + _term(load_row(block, len(block) - 1) - splat_lane(packet, len(block) - 1, lane), squared)
    return total


@inline
def _term(gap: Any, squared: bool) -> Any:
    return gap * gap if squared else absolute(gap)
