"""The loops that need every distance, so that no tree helps."""

from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.blocks import Workspace, exact_sums, take_packet
from gpucyto.engine.cpu.simd import LANES, inline, kernel, load, load_row, maximum, splat, sqrt, store, to_float64

CACHED_BYTES = 24 << 10  # references are taken in runs of this size, which stay in the L1 cache


@kernel
def store_distances(queries: Array, blocks: Array, euclidean: bool, work: Workspace, out: Array) -> None:
    """Fill `out` with the distances from the queries to gathered references."""
    run = max(1, CACHED_BYTES // blocks[0].nbytes)
    full_blocks = out.shape[1] // LANES
    for first_row in range(0, len(queries), LANES):
        take_packet(queries, first_row, work)
        rows = out[first_row : first_row + LANES]
        for first_block in range(0, full_blocks, run):
            for lane in range(len(rows)):
                for block in range(first_block, min(first_block + run, full_blocks)):
                    store(rows[lane, block * LANES :], _distances(work.queries, lane, blocks[block], euclidean))

        # The last references would leave lanes idle, so each of them is compared with the 64 queries instead.
        for column in range(full_blocks * LANES, out.shape[1]):
            store(work.values, _distances(blocks[full_blocks], column % LANES, work.queries, euclidean))
            for lane in range(len(rows)):
                rows[lane, column] = work.values[lane]


@inline
def _distances(packet: Array, lane: int, block: Array, euclidean: bool) -> Any:
    return sqrt(exact_sums(packet, lane, block, True)) if euclidean else exact_sums(packet, lane, block, False)


@kernel
def weigh_distances(
    centers: Array, block: int, row_starts: Array, columns: Array, values: Array, sums: Array, largest: Array
) -> None:
    """Add W' d to `sums`, for one block of d's columns and the rows from that block on. W is sparse, by rows.

    The block's own rows count half, so that the blocks' sums cover one side of d's diagonal.
    """
    most = splat(np.float32(0))
    for row in range(block * LANES, len(row_starts) - 1):
        distances = sqrt(exact_sums(centers[row // LANES], row % LANES, centers[block], True))
        most = maximum(most, distances)
        wide = to_float64(distances) * (0.5 if row // LANES == block else 1.0)
        for entry in range(row_starts[row], row_starts[row + 1]):
            store(sums[columns[entry]], load_row(sums, columns[entry]) + wide * values[entry])
    store(largest, maximum(most, load(largest)))
