"""The functions of `engine/host.py`, compiled and threaded."""

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cpu import simd
from gpucyto.engine.cpu.blocks import add_part, aligned, read_only, zeros_in_parts
from gpucyto.engine.cpu.medians import middle_values
from gpucyto.engine.cpu.selection import float_below, spare_for, split_at, two_middles
from gpucyto.engine.cpu.simd import (
    LANES,
    TILE,
    absolute,
    inline,
    kernel,
    load,
    load_part,
    store,
    to_float32,
    to_float64,
    where_less,
)
from gpucyto.engine.cpu.tree import moments_for, widest_marker
from gpucyto.engine.host import portable_arcsinh
from gpucyto.engine.threads import thread_count, thread_map

ROWS_FOR_A_THREAD = 1 << 16  # fewer are not worth handing over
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
    moments = zeros_in_parts((2, count), values.shape[1])
    _moment_sums(read_only(np.ascontiguousarray(values)), labels, moments[0], moments[1])
    return moments[:, :, : values.shape[1]]


@kernel
def _moment_sums(values: Array, labels: Array, sums: Array, squares: Array) -> None:
    for row in range(len(values)):
        label = np.uint64(labels[row])
        for start in range(0, values.shape[1], TILE):
            part = load_part(values[row, start:])
            finite = to_float64(where_less(absolute(part), np.inf, part, 0))
            add_part(sums[label, start:], finite)
            add_part(squares[label, start:], finite * finite)


def group_sums(points: Array, groups: Array, count: int) -> Array:
    sums = zeros_in_parts((count,), points.shape[1])
    _group_sums(read_only(np.ascontiguousarray(points)), groups, sums)
    return sums[:, : points.shape[1]]


@kernel
def _group_sums(points: Array, groups: Array, sums: Array) -> None:
    for row in range(len(points)):
        for start in range(0, points.shape[1], TILE):
            add_part(sums[groups[row], start:], to_float64(load_part(points[row, start:])))


def halve_bins(points: Array, order: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    points = read_only(np.ascontiguousarray(points))
    markers, cuts, sizes = (np.zeros(len(starts), dtype) for dtype in (np.int64, np.float32, np.int64))

    def halve(runs: slice) -> None:
        longest = (stops[runs] - starts[runs]).max()
        keys = np.empty(longest + LANES, np.float32)
        scratch = keys, spare_for(longest), np.empty(longest, np.int64), moments_for(points)
        _halve(points, order, starts[runs], stops[runs], *scratch, markers[runs], cuts[runs], sizes[runs])

    tasks = min(2 * thread_count(), 1 + len(points) // ROWS_FOR_A_THREAD)
    thread_map(halve, slices(len(starts), -(-len(starts) // tasks)))
    return markers, cuts, sizes


@kernel
def _halve(
    points: Array,
    order: Array,
    starts: Array,
    stops: Array,
    keys: Array,
    spare_keys: Array,
    spare_rows: Array,
    moments: Array,
    markers: Array,
    cuts: Array,
    sizes: Array,
) -> None:
    for run in range(len(starts)):
        rows = order[starts[run] : stops[run]]
        values = keys[: len(rows)]
        markers[run] = marker = widest_marker(points, rows, 1, moments)
        for position in range(len(rows)):
            values[position] = points[np.uint64(rows[position]), np.uint64(marker)]
        median = two_middles(values, len(rows), spare_keys)[0]
        up_to = split_at(values, median)[0]
        below, just_below, _ = split_at(values, float_below(median))
        if up_to - below == len(rows):
            continue
        cuts[run] = just_below if up_to + below >= len(rows) and below else median
        sizes[run] = _partition(rows, values, cuts[run], spare_rows)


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
