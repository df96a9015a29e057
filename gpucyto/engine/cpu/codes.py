"""Points as 16-bit codes on a grid of equal steps, from which distances are estimated in integers.

Manhattan: |a - b| summed over markers is sum(a) + sum(b) - 2 sum(min(a, b)). That is two instructions for twice as many
lanes as float32 takes in three. Euclidean: (a - b)^2 summed is sum(a^2) + sum(b^2) - 2 sum(a b), and most CPUs multiply
and add the codes of two markers in one or two instructions, where float32 takes six.

Each point's rounding error is kept, so an estimate has rigorous bounds, and any pair that the bounds do not settle is
computed by the contract. Data that the grid fits badly (a far outlier) is only slower.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.blocks import aligned
from gpucyto.engine.cpu.simd import LANES, inline, kernel, load, load_row, minimum, pair_products, splat, splat_lane

CEILING = 2**16 - 1  # above every Manhattan estimate
ROOT_CEILING = 2**15 - 1  # above the root of every squared one, since those codes are multiplied as signed numbers
LARGEST_FLOAT = float(np.finfo(np.float32).max)
SMALLEST_FLOAT = 2.0**-149


class Grid(NamedTuple):
    low: Array
    high: Array
    scale: float  # steps per unit
    squared: bool  # whether it serves sums of squares, or else Manhattan distances

    @classmethod
    def over(cls, low: Array, high: Array, squared: bool) -> Self:
        """The finest on which the box's diagonal, with half a step of rounding per marker, stays under the ceiling."""
        diagonal = float(np.linalg.norm(high.astype(np.float64) - low, 2 if squared else 1))
        steps = (ROOT_CEILING if squared else CEILING) - 1 - len(low)
        return cls(low, high, steps / diagonal if diagonal else 1.0, squared)


class Blocks(NamedTuple):
    """Gathered points. They have the codes of one metric or of neither, and the other arrays have no blocks."""

    size: int
    points: Array  # float32 [block, marker, lane]; the last point fills the spare lanes
    codes: Array  # uint16 [block, marker, lane]
    code_sums: Array  # uint16 [block, lane]
    pairs: Array  # uint32 [block, pair of markers, lane]: two codes in each
    square_sums: Array  # uint32 [block, lane]
    rounding: Array  # float64 [block, lane]: distance from the point to its code, in steps
    outside: Array  # float64 [block, lane]: distance from the point to the grid's box


def encode(points: Array, size: int, grid: Grid | None) -> Blocks:
    """Gathered points with their codes on the grid. With no grid there are no codes, and no filter."""
    count, markers, _ = points.shape
    manhattan = count if grid and not grid.squared else 0
    squared = count if grid and grid.squared else 0
    blocks = Blocks(
        size,
        points,
        codes=aligned((manhattan, markers, LANES), np.uint16),
        code_sums=aligned((manhattan, LANES), np.uint16),
        pairs=aligned((squared, -(-markers // 2), LANES), np.uint32),
        square_sums=aligned((squared, LANES), np.uint32),
        rounding=np.zeros((manhattan + squared, LANES)),
        outside=np.zeros((manhattan + squared, LANES)),
    )
    blocks.code_sums[:] = blocks.square_sums[:] = 0
    if grid:
        _encode(blocks, grid, np.empty(LANES, np.uint32))
    return blocks


@kernel
def _encode(blocks: Blocks, grid: Grid, codes: Array) -> None:
    for block in range(len(blocks.points)):
        rounding, outside = blocks.rounding[block], blocks.outside[block]
        for marker in range(len(grid.low)):
            low, high = np.float64(grid.low[marker]), np.float64(grid.high[marker])
            values = blocks.points[block, marker]
            for lane in range(len(values)):
                inside = min(max(np.float64(values[lane]), low), high)
                steps = (inside - low) * grid.scale
                code = np.int32(steps + 0.5)
                codes[lane] = code
                rounding[lane] += (steps - code) ** 2 if grid.squared else abs(steps - code)
                outside[lane] += (values[lane] - inside) ** 2 if grid.squared else abs(values[lane] - inside)
            _store_codes(blocks, block, marker, codes, grid.squared)
        if grid.squared:
            for lane in range(len(rounding)):
                rounding[lane] = math.sqrt(rounding[lane])
                outside[lane] = math.sqrt(outside[lane])


@inline
def _store_codes(blocks: Blocks, block: int, marker: int, codes: Array, squared: bool) -> None:
    if squared:
        pairs, square_sums = blocks.pairs[block, marker // 2], blocks.square_sums[block]
        for lane in range(len(codes)):
            pairs[lane] = pairs[lane] | codes[lane] << 16 if marker % 2 else codes[lane]
            square_sums[lane] += codes[lane] * codes[lane]
    else:
        own, sums = blocks.codes[block, marker], blocks.code_sums[block]
        for lane in range(len(codes)):
            own[lane] = codes[lane]
            sums[lane] += codes[lane]


@inline
def has_codes(blocks: Blocks) -> bool:
    return len(blocks.rounding) > 0


@inline
def real_lanes(blocks: Blocks, block: int) -> int:
    """A bit for each lane that is not padding."""
    count = max(blocks.size - block * LANES, 0)
    return -1 if count >= LANES else ~(-1 << count)


@inline
def lanes_within(queries: Blocks, packet: int, lane: int, refs: Blocks, block: int, under: int, over: int) -> Any:
    """For one query and each of two adjacent blocks: the lanes surely within its limit, and those possibly so."""
    if len(queries.codes):
        left, right = _distances(queries, packet, lane, refs, block)
        return (left < under, right < under), (left < over, right < over)
    if len(queries.pairs):
        wide_left, wide_right = _squares(queries, packet, lane, refs, block)
        return (wide_left < under, wide_right < under), (wide_left < over, wide_right < over)
    return (0, 0), (-1, -1)


@inline
def _distances(queries: Blocks, packet: int, lane: int, refs: Blocks, block: int) -> tuple[Any, Any]:
    """In steps. The sums wrap around, and the result fits."""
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
def _squares(queries: Blocks, packet: int, lane: int, refs: Blocks, block: int) -> tuple[Any, Any]:
    """In squared steps."""
    own, left, right = queries.pairs[packet], refs.pairs[block], refs.pairs[block + 1]
    first = second = splat(np.uint32(0))
    for pair in range(len(own)):
        codes = splat_lane(own, pair, lane)
        first = first + pair_products(load_row(left, pair), codes)
        second = second + pair_products(load_row(right, pair), codes)
    own_sum = queries.square_sums[packet, lane]
    return (
        load(refs.square_sums[block]) + own_sum - first - first,
        load(refs.square_sums[block + 1]) + own_sum - second - second,
    )


@inline
def estimate_bounds(
    queries: Blocks, packet: int, lane: int, limit: float, grid: Grid, ref_rounding: float
) -> tuple[Any, Any]:
    """An estimate below the first is surely under the limit. One not below the second is surely over it."""
    markers = queries.points.shape[1]
    float_error = (markers + 2) * 2.0**-23
    slack = queries.rounding[packet, lane] + ref_rounding + 0.01
    outside = queries.outside[packet, lane]
    if not grid.squared:
        under = (limit * (1 - float_error) - outside) * grid.scale - slack
        over = (limit * (1 + float_error) - outside) * grid.scale + slack + 1
        return np.uint32(min(max(under, 0), CEILING)), np.uint32(min(max(over, 0), CEILING))

    # If d is the distance from the query's nearest point of the box, its own is from sqrt(d^2 + outside^2)
    # to d + outside.
    underflow = markers * SMALLEST_FLOAT
    least = math.sqrt(max(min(limit, LARGEST_FLOAT) * (1 - float_error) - underflow, 0)) - outside
    most = math.sqrt(max(limit * (1 + float_error) + underflow - outside * outside, 0))
    under = min(max(least * grid.scale - slack, 0), ROOT_CEILING)
    over = min(most * grid.scale + slack, ROOT_CEILING)
    return np.uint32(under * under), np.uint32(over * over + 1)
