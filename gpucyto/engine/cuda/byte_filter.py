"""The Manhattan nearest neighbour, filtered in bytes and checked by the contract. See kernels/filter.cu."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cuda.launch import Kernels


@dataclass(frozen=True)
class ByteFilter:
    stages: int = 4  # every 2^stages-th reference is searched exactly; each stage then doubles those seen
    capacity: int = 256  # candidates of a query in a stage; a query with more is searched exactly
    least_markers: int = 12  # with fewer, or with fewer points, the plain kernel has less to do
    least_points: int = 8192

    def suits(self, queries: Array, refs: Array) -> bool:
        return refs.shape[1] >= self.least_markers and min(len(queries), len(refs)) >= self.least_points

    def nearest_keys(self, exact: Kernels, coarse: Kernels, queries: Array, refs: Array) -> Array:
        xp, markers = exact.xp, refs.shape[1]
        low = refs.min(axis=0).astype(np.float64)
        widest = float((refs.max(axis=0) - low).max())
        if not 1e-20 < widest < 1e20:  # the bounds are float32
            return exact.nearest_keys(queries, refs, 1).reshape(-1)
        (query_words, query_errors), (ref_words, ref_errors) = (
            _encode(xp, each, low, 255 / widest) for each in (queries, refs)
        )
        margin = 1 + (markers + 8) * 2.0**-23  # for the rounding of the contract's sum, and of the bound itself
        slacks = ((query_errors + ref_errors.max() + 0.01) * margin).astype(np.float32)

        least = exact.nearest_keys_in_sample(queries, refs, 1, 1 << self.stages).reshape(-1)
        laid_out, slots = coarse.queries(query_words), xp.empty((len(queries), self.capacity), np.int32)
        lost = xp.zeros(len(queries), bool)
        for first in (1 << stage for stage in reversed(range(self.stages)) if 1 << stage < len(refs)):
            counts, some_refs = xp.zeros(len(queries), np.int32), coarse.refs(ref_words[first :: 2 * first])
            found = (self.capacity, counts, slots)
            coarse.reduce("collect_candidates", laid_out, some_refs, least, slacks, 255 / widest * margin, *found)
            grid = (-(-len(queries) // coarse.tile.side),)
            coarse.launch(
                "check_candidates", grid, queries, refs, len(queries), markers, first, 2 * first, *found, least
            )
            lost |= counts > self.capacity
        if len(rows := xp.flatnonzero(lost)):
            least[rows] = exact.nearest_keys(queries[rows], refs, 1).reshape(-1)
        return least


def _encode(xp: Any, points: Array, low: Array, steps_per_unit: float) -> tuple[Array, Array]:
    """Four markers to a word, and each point's distance from its bytes, in steps."""
    steps = (points - low) * steps_per_unit
    rounded = xp.clip(xp.rint(steps), 0, 255)
    codes = xp.zeros((len(points), -(-points.shape[1] // 4) * 4), np.uint8)
    codes[:, : points.shape[1]] = rounded.astype(np.uint8)
    return codes.view(np.uint32), xp.abs(steps - rounded).sum(axis=1)
