"""The loops that need every distance, so that no tree helps."""

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.blocks import exact_sums
from gpucyto.engine.cpu.simd import LANES, kernel, sqrt, store

CACHED_BYTES = 1 << 17  # references are taken in runs of this size, which stay in the L2 cache


@kernel
def store_distances(a: Array, b: Array, euclidean: bool, spare: Array, out: Array) -> None:
    """Fill `out` with the distances between two sets of gathered points."""
    run = max(1, CACHED_BYTES // b[0].nbytes)
    for first_block in range(0, len(b), run):
        for row in range(len(out)):
            for block in range(first_block, min(first_block + run, len(b))):
                sums = exact_sums(a[row // LANES], row % LANES, b[block], euclidean)
                target = out[row, block * LANES :]
                store(target if len(target) >= LANES else spare, sqrt(sums) if euclidean else sums)
                if len(target) < LANES:
                    for lane in range(len(target)):
                        target[lane] = spare[lane]
