"""The functions of `engine/host.py`, compiled and threaded."""

from itertools import pairwise
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cpu import simd
from gpucyto.engine.cpu.blocks import aligned, read_only
from gpucyto.engine.cpu.medians import middle_values
from gpucyto.engine.cpu.simd import (
    LANES,
    TILE,
    absolute,
    inline,
    kernel,
    load,
    load_like,
    load_part,
    store,
    to_float32,
    to_float64,
    where_less,
)
from gpucyto.engine.cpu.tree import select, widest_marker
from gpucyto.engine.host import portable_arcsinh
from gpucyto.engine.threads import thread_count, thread_map

BAND_SAMPLE, BAND = 256, (108, 148)  # ranks 2.5 standard errors either side of the median
_portable_arcsinh = inline(portable_arcsinh(simd))

__all__ = ["add_moves", "arcsinh", "group_sums", "halve_bins", "middle_values", "moment_sums", "take_columns"]


def arcsinh(values: Array, cofactors: Array) -> Array:
    source = read_only(np.ascontiguousarray(values).ravel())
    out = aligned((len(source) + LANES,), np.float32)  # with room for the whole of the last vector
    factors = np.tile(1 / cofactors, LANES)  # a whole number of vectors and of rows
    runs = slices(len(source), len(factors) * 256)
    thread_map(lambda run: _arcsinh(source[run], factors, np.zeros(LANES, np.float32), out[run.start :]), runs)
    return out[: len(source)].reshape(values.shape)


@kernel
def _arcsinh(values: Array, factors: Array, spare: Array, out: Array) -> None:
    factor = 0
    for start in range(0, len(values), LANES):
        if start + LANES <= len(values):
            some = load(values[start:])
        else:
            for lane in range(len(values) - start):
                spare[lane] = values[start + lane]
            some = load(spare)
        store(out[start:], to_float32(_portable_arcsinh(to_float64(some) * load(factors[factor:]))))
        factor = factor + LANES if factor + LANES < len(factors) else 0


def take_columns(table: Array, columns: Array) -> Array:
    out = np.empty((len(table), len(columns)), np.float32)
    source = read_only(np.ascontiguousarray(table))
    thread_map(lambda rows: _take_columns(source[rows], columns, out[rows]), slices(len(table), 1 << 16))
    return out


@kernel
def _take_columns(table: Array, columns: Array, out: Array) -> None:
    for row in range(len(table)):
        for place in range(len(columns)):
            out[row, place] = table[row, np.uint64(columns[place])]


def add_moves(points: Array, starts: Array, densities: Array, moves: Array) -> Array:
    out = np.empty(points.shape, np.float32)
    source = read_only(np.ascontiguousarray(points))
    thread_map(lambda rows: _add_moves(source[rows], starts, densities, moves, out[rows]), slices(len(out), 1 << 16))
    return out


@kernel
def _add_moves(points: Array, starts: Array, densities: Array, moves: Array, out: Array) -> None:
    last = moves.shape[1] - 1
    for row in range(len(points)):
        for marker in range(len(starts)):
            place = (points[row, marker] - starts[marker]) * densities[marker]
            place = min(place, np.float32(last)) if place > 0 else np.float32(0)
            knot = np.uint64(min(np.int32(place), last - 1))
            lower = moves[marker, knot]
            rise = moves[marker, knot + np.uint64(1)] - lower
            out[row, marker] = points[row, marker] + (lower + (place - np.float32(knot)) * rise)


def moment_sums(values: Array, labels: Array, count: int) -> Array:
    moments = _zeros_in_parts((2, count), values.shape[1])
    _moment_sums(read_only(np.ascontiguousarray(values)), labels, moments[0], moments[1])
    return moments[:, :, : values.shape[1]]


@kernel
def _moment_sums(values: Array, labels: Array, sums: Array, squares: Array) -> None:
    for row in range(len(values)):
        label = np.uint64(labels[row])
        for start in range(0, values.shape[1], TILE):
            part = load_part(values[row, start:])
            finite = to_float64(where_less(absolute(part), np.inf, part, 0))
            _add_part(sums[label, start:], finite)
            _add_part(squares[label, start:], finite * finite)


def group_sums(points: Array, groups: Array, count: int) -> Array:
    sums = _zeros_in_parts((count,), points.shape[1])
    _group_sums(read_only(np.ascontiguousarray(points)), groups, sums)
    return sums[:, : points.shape[1]]


@kernel
def _group_sums(points: Array, groups: Array, sums: Array) -> None:
    for row in range(len(points)):
        for start in range(0, points.shape[1], TILE):
            _add_part(sums[groups[row], start:], to_float64(load_part(points[row, start:])))


def _zeros_in_parts(shape: tuple[int, ...], columns: int) -> Array:
    zeros = aligned((*shape, -(-columns // TILE) * TILE), np.float64)
    zeros[:] = 0
    return zeros


@inline
def _add_part(sums: Array, part: Any) -> None:
    store(sums, load_like(sums, part) + part)


def halve_bins(points: Array, order: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    markers, cuts, sizes = (np.zeros(len(starts), dtype) for dtype in (np.int64, np.float32, np.int64))

    def halve(runs: slice) -> None:
        longest = (stops[runs] - starts[runs]).max()
        scratch = (np.empty((2, longest), np.float32), np.empty(longest, np.int64), np.empty((2, points.shape[1])))
        _halve(read_only(points), order, starts[runs], stops[runs], *scratch, markers[runs], cuts[runs], sizes[runs])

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
    for run in range(len(starts)):
        rows = order[starts[run] : stops[run]]
        values = keys[0, : len(rows)]
        markers[run] = marker = widest_marker(points, rows, 1, moments)
        for position in range(len(rows)):
            values[position] = points[np.uint64(rows[position]), np.uint64(marker)]
        rank = (len(rows) - 1) // 2
        skipped, count = _around_rank(values, rank, keys[1], spare_rows)
        median = select(keys[1], spare_rows, count, rank - skipped)
        below, up_to, just_below = skipped, skipped, np.float32(-np.inf)
        for value in keys[1, :count]:
            below += value < median
            up_to += value <= median
        if up_to - below == len(rows):
            continue
        cuts[run] = median
        if up_to + below >= len(rows) and below:
            for value in keys[1, :count] if below > skipped else values:
                just_below = max(just_below, value if value < median else just_below)
            cuts[run] = just_below
        sizes[run] = _partition(rows, values, cuts[run], spare_rows)


@inline
def _around_rank(values: Array, rank: int, out: Array, spare_rows: Array) -> tuple[int, int]:
    """Copy a band of values that holds the one of this rank. Returns how many lie below the band, and in it.

    The band is guessed from a sample, which leaves quickselect a sixth of a long run. A wrong guess is widened.
    """
    low, high = np.float32(-np.inf), np.float32(np.inf)
    if len(values) > 8 * BAND_SAMPLE:
        for position in range(BAND_SAMPLE):
            out[position] = values[position * len(values) // BAND_SAMPLE]
        low, high = select(out, spare_rows, BAND_SAMPLE, BAND[0]), select(out, spare_rows, BAND_SAMPLE, BAND[1])
    while True:
        below, count = 0, np.uint64(0)
        for value in values:
            out[count] = value
            below += value < low
            count += np.uint64((value >= low) & (value <= high))
        if below <= rank < below + np.int64(count):
            return below, int(np.int64(count))
        low, high = np.float32(-np.inf), np.float32(np.inf)


@inline
def _partition(rows: Array, values: Array, cut: float, spare_rows: Array) -> int:
    """Stable, so that rows stay in the order of memory, and without a branch."""
    low = high = np.uint64(0)
    for position in range(len(rows)):
        rows[low] = spare_rows[high] = rows[position]
        low += np.uint64(values[position] <= cut)
        high += np.uint64(values[position] > cut)
    for moved in range(high):
        rows[low + moved] = spare_rows[moved]
    return int(np.int64(low))
