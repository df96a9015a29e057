"""The loops that need every distance, so that no tree helps."""

from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.blocks import exact_sums
from gpucyto.engine.cpu.simd import LANES, inline, kernel, load, load_row, maximum, splat, sqrt, store, to_float64

CACHED_BYTES = 24 << 10  # references are taken in runs of this size, which stay in the L1 cache


@kernel
def store_distances(a: Array, b: Array, euclidean: bool, spare: Array, out: Array) -> None:
    """Fill `out` with the distances between two sets of gathered points."""
    run = max(1, CACHED_BYTES // b[0].nbytes)
    for packet in range(len(a)):
        rows = out[packet * LANES : (packet + 1) * LANES]
        for first_block in range(0, len(b), run):
            for lane in range(len(rows)):
                for block in range(first_block, min(first_block + run, len(b))):
                    if euclidean:
                        distances = sqrt(exact_sums(a[packet], lane, b[block], True))
                    else:
                        distances = exact_sums(a[packet], lane, b[block], False)
                    _store_up_to(rows[lane, block * LANES :], distances, spare)


@inline
def _store_up_to(target: Array, values: Any, spare: Array) -> None:
    """Store as many lanes as the target has room for."""
    if len(target) >= LANES:
        store(target, values)
    else:
        store(spare, values)
        for lane in range(len(target)):
            target[lane] = spare[lane]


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
