"""Points regrouped for SIMD: blocks of 64, marker by marker, in float32 and as 16-bit codes.

The codes filter Manhattan distances. On a grid of equal steps, |a - b| summed over markers is
sum(a) + sum(b) - 2 sum(min(a, b)): two integer instructions for twice as many lanes as float32 takes in three.
Each point's rounding error is kept, so the estimate has rigorous bounds, and any pair that the bounds do not
settle is computed by the contract. Data that the grid fits badly (a far outlier) is only slower.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.simd import (
    LANES,
    TILE,
    absolute,
    inline,
    kernel,
    load,
    load_row,
    minimum,
    multiply_add,
    splat,
    splat_lane,
    transpose_tile,
)

CODE_CEILING = 65535  # above every estimate


class Grid(NamedTuple):
    low: Array
    high: Array
    scale: float  # steps per unit


class Blocks(NamedTuple):
    size: int
    points: Array  # float32 [block, marker, lane]; the last point fills the spare lanes
    codes: Array  # uint16 [block, marker, lane]
    code_sums: Array  # uint16 [block, lane]
    rounding: Array  # float64 [block, lane]: distance from the point to its code, in steps
    outside: Array  # float64 [block, lane]: distance from the point to the grid's box


def grid_over(low: Array, high: Array) -> Grid:
    """The finest grid on which the box's diagonal, with half a step of rounding per marker, fits 16 bits."""
    diagonal = float((high.astype(np.float64) - low).sum())
    return Grid(low, high, (CODE_CEILING - 1 - len(low)) / diagonal if diagonal else 1.0)


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 63, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def gather(points: Array, order: Array, multiple: int = 1) -> Array:
    """The points in `order`, as a multiple of `multiple` blocks."""
    count = -(-len(order) // (LANES * multiple)) * multiple
    out = aligned((count, points.shape[1], LANES), np.float32)
    padded = np.concatenate([order, np.full(count * LANES - len(order), order[-1])])
    _gather(read_only(np.ascontiguousarray(points)), padded, out)
    return out


def encode(points: Array, size: int, grid: Grid | None) -> Blocks:
    """Gathered points with their codes on the grid. With no grid there are no codes, and no filter."""
    count = len(points) if grid else 0
    codes = aligned((count, *points.shape[1:]), np.uint16)
    sums = (np.zeros((count, LANES), dtype) for dtype in (np.uint16, np.float64, np.float64))
    blocks = Blocks(size, points, codes, *sums)
    if grid:
        _encode(blocks, grid)
    return blocks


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
def fill_block(points: Array, rows: Array, block: Array) -> None:
    """Gather the points of the first 64 rows."""
    if len(block) < TILE:
        for lane in range(LANES):
            for marker in range(len(block)):
                block[marker, lane] = points[rows[lane], marker]
        return
    for lane in range(0, LANES, TILE):
        for marker in range(0, len(block), TILE):
            transpose_tile(points, rows, min(marker, len(block) - TILE), block, lane)  # the last tile may overlap


@kernel
def _encode(blocks: Blocks, grid: Grid) -> None:
    for block in range(len(blocks.points)):
        sums, rounding, outside = blocks.code_sums[block], blocks.rounding[block], blocks.outside[block]
        for marker in range(len(grid.low)):
            low, high = np.float64(grid.low[marker]), np.float64(grid.high[marker])
            values, codes = blocks.points[block, marker], blocks.codes[block, marker]
            for lane in range(len(values)):
                inside = min(max(np.float64(values[lane]), low), high)
                steps = (inside - low) * grid.scale
                code = np.int32(steps + 0.5)
                codes[lane] = code
                sums[lane] += code
                rounding[lane] += abs(steps - code)
                outside[lane] += abs(values[lane] - inside)


@inline
def real_lanes(blocks: Blocks, block: int) -> int:
    """A bit for each lane that is not padding."""
    count = max(blocks.size - block * LANES, 0)
    return -1 if count >= LANES else ~(-1 << count)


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


@inline
def estimates(queries: Blocks, packet: int, lane: int, refs: Blocks, block: int) -> tuple[Any, Any]:
    """Distances in steps from one query to two adjacent blocks. The sums wrap around, and the result fits."""
    own, left, right = queries.codes[packet], refs.codes[block], refs.codes[block + 1]
    first = second = splat(np.uint16(0))
    for marker in range(len(own)):
        code = splat_lane(own, marker, lane)
        first = first + minimum(load_row(left, marker), code)
        second = second + minimum(load_row(right, marker), code)
    own_sum = queries.code_sums[packet, lane]
    return (
        load(refs.code_sums[block]) + own_sum - first - first,
        load(refs.code_sums[block + 1]) + own_sum - second - second,
    )


@inline
def estimate_bounds(
    queries: Blocks, packet: int, lane: int, limit: float, scale: float, ref_rounding: float
) -> tuple[Any, Any]:
    """An estimate below the first is surely under the limit. One not below the second is surely over it."""
    float_error = (queries.points.shape[1] + 2) * 2.0**-23
    slack = queries.rounding[packet, lane] + ref_rounding + 0.01
    outside = queries.outside[packet, lane]
    under = (limit * (1 - float_error) - outside) * scale - slack
    over = (limit * (1 + float_error) - outside) * scale + slack + 1
    return np.uint16(min(max(under, 0), CODE_CEILING)), np.uint16(min(max(over, 0), CODE_CEILING))
