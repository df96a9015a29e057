"""The functions of `engine/host.py`, compiled and threaded."""

from itertools import pairwise

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cpu.blocks import read_only
from gpucyto.engine.cpu.simd import LANES, inline, kernel
from gpucyto.engine.cpu.tree import select, widest_marker
from gpucyto.engine.host import portable_arcsinh
from gpucyto.engine.threads import thread_count, thread_map

_portable_arcsinh = inline(portable_arcsinh)


def arcsinh(values: Array, cofactors: Array) -> Array:
    out = np.empty(values.shape, np.float32)
    source, target = read_only(np.ascontiguousarray(values).ravel()), out.ravel()
    factors = np.tile(1 / cofactors, LANES)  # a long inner loop, however few the columns
    thread_map(lambda run: _arcsinh(source[run], factors, target[run]), slices(len(source), len(factors) * 256))
    return out


@kernel
def _arcsinh(values: Array, factors: Array, out: Array) -> None:
    for start in range(0, len(values), len(factors)):
        source, target = values[start : start + len(factors)], out[start:]
        for position in range(len(source)):
            target[position] = _portable_arcsinh(source[position] * factors[position])


def group_sums(points: Array, groups: Array, count: int) -> Array:
    sums = np.zeros((count, points.shape[1]))
    _group_sums(read_only(points), groups, sums)
    return sums


@kernel
def _group_sums(points: Array, groups: Array, sums: Array) -> None:
    for row in range(len(points)):
        target = sums[groups[row]]
        for marker in range(len(target)):
            target[marker] += points[row, marker]


def halve_bins(points: Array, order: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    markers, cuts, sizes = (np.zeros(len(starts), dtype) for dtype in (np.int64, np.float32, np.int64))

    def halve(runs: slice) -> None:
        longest = (stops[runs] - starts[runs]).max()
        scratch = (
            np.empty((2, longest), np.float32),
            np.empty(longest, np.int64),
            np.empty((2, points.shape[1])),
        )
        _halve(
            read_only(points),
            order,
            starts[runs],
            stops[runs],
            *scratch,
            markers[runs],
            cuts[runs],
            sizes[runs],
        )

    borders = np.unique(np.linspace(0, len(starts), 2 * thread_count() + 1).astype(int))
    thread_map(halve, [slice(*pair) for pair in pairwise(borders)])
    return markers, cuts, sizes


@kernel
def _halve(
    points: Array,
    order: Array,
    starts: Array,
    stops: Array,
    keys: Array,
    spare_rows: Array,
    moments: Array,
    markers: Array,
    cuts: Array,
    sizes: Array,
) -> None:
    values, shuffled = keys[0], keys[1]
    for run in range(len(starts)):
        rows = order[starts[run] : stops[run]]
        count = len(rows)
        markers[run] = marker = widest_marker(points, rows, 1, moments)
        for position in range(count):
            values[position] = shuffled[position] = points[rows[position], marker]
        median = select(shuffled, spare_rows, count, (count - 1) // 2)
        below = up_to = 0
        for position in range(count):
            below += values[position] < median
            up_to += values[position] <= median
        if up_to - below == count:
            continue
        cuts[run] = median
        if up_to + below >= count and below:
            cuts[run] = -np.inf
            for position in range(count):
                if values[position] < median:
                    cuts[run] = max(cuts[run], values[position])
        sizes[run] = _partition(rows, values, cuts[run], spare_rows)


@inline
def _partition(rows: Array, values: Array, cut: float, spare_rows: Array) -> int:
    """Stable, so that rows stay in the order of memory, and without a branch."""
    low = high = 0
    for position in range(len(rows)):
        rows[low] = spare_rows[high] = rows[position]
        low += values[position] <= cut
        high += values[position] > cut
    for position in range(high):
        rows[low + position] = spare_rows[position]
    return low
