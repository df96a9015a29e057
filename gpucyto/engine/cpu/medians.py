"""Middle values by counting, for `host.middle_values`.

Rows are ordered by group and then by label, and copied marker by marker. Each label is then a run inside its group's
run, so one copy serves both. A run's middle values are closed in on by cuts: a pass counts the values up to a cut, and
finds the nearest value on each side of it. Nothing is moved, and ties, such as a mass cytometer's zeros, only end the
search sooner. NumPy's selection, by contrast, falls back on a slow sort when most values are equal.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cpu.blocks import aligned, fill_block, pad_rows, read_only
from gpucyto.engine.cpu.simd import (
    LANES,
    LINE_VALUES,
    inline,
    kernel,
    lane_count,
    largest_lane,
    load,
    load_row,
    maximum,
    minimum,
    prefetch,
    smallest_lane,
    splat,
    store,
    where_less,
)
from gpucyto.engine.threads import thread_map

COPIED_VALUES = 1 << 24  # at a time: a very large group is taken a few markers at a time
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
INFINITY = np.float32(np.inf)


def middle_values(table: Array, columns: Array, labels: Array, groups: Array) -> tuple[Array, Array]:
    table = read_only(np.ascontiguousarray(table))
    count = groups.shape[1] - 1
    by_group = np.lexsort(groups[::-1, 1:]) + 1
    places = np.append(0, by_group.argsort() + 1).astype(np.uint16)[labels]
    order = np.argsort(places, kind="stable")
    stops = np.cumsum(np.bincount(places, minlength=count + 1))
    middles = np.full((2, count + groups.max(), len(columns)), np.nan, np.float32)
    sizes = np.zeros(middles.shape[1:], np.int64)

    levels = groups[:, by_group]
    spans = []  # of each group: its row, and where its labels start and stop in `by_group`
    for level in levels:
        codes, starts, lengths = np.unique(level, return_index=True, return_counts=True)
        spans += [
            (count + code - 1, start, start + length)
            for code, start, length in zip(codes, starts, lengths, strict=True)
            if code
        ]
    every = np.array([*((label - 1, at, at + 1) for at, label in enumerate(by_group)), *spans])

    def describe(part: tuple[int, int, slice]) -> None:
        first, last, some = part
        values = _by_marker(table, order[stops[first] : stops[last]], columns[some])
        inside = every[(every[:, 1] >= first) & (every[:, 2] <= last)]
        runs = np.column_stack([inside[:, 0], stops[inside[:, 1:]] - stops[first]])
        _middles_of_runs(values, runs, some.start, middles, sizes)

    is_start = (np.diff(levels[0], prepend=-1) != 0) | (levels[0] == 0)  # a label in no group is on its own
    parts = [
        (first, last, some)
        for first, last in pairwise([*np.flatnonzero(is_start), count])
        if stops[last] > stops[first]
        for some in slices(len(columns), COPIED_VALUES // (stops[last] - stops[first]))
    ]
    thread_map(describe, parts)
    return middles, sizes


def _by_marker(table: Array, rows: Array, columns: Array) -> Array:
    """`table[rows][:, columns].T`, with NaN for infinity and 0.0 for -0.0. A vector may be read from any value on."""
    padded = pad_rows(rows, LANES)
    values = aligned((len(columns), len(padded) + LANES), np.float32)
    first = int(columns.min())
    block = aligned((columns.max() + 1 - first, LANES), np.float32)
    _copy_by_marker(table, padded, first, columns - first, block, values)
    return values


@kernel
def _copy_by_marker(table: Array, rows: Array, first_column: int, places: Array, block: Array, out: Array) -> None:
    for start in range(0, len(rows), LANES):
        for row in rows[start + LANES : start + 2 * LANES]:  # they lie all over the table
            for column in range(0, len(block) + LINE_VALUES, LINE_VALUES):
                prefetch(table, row * table.shape[1] + first_column + min(column, len(block) - 1))
        fill_block(table, rows[start:], block, first_column)
        for marker in range(len(places)):
            values = load_row(block, places[marker])
            store(out[marker, start:], values + (values - values))


@kernel
def _middles_of_runs(values: Array, runs: Array, first_column: int, middles: Array, sizes: Array) -> None:
    """Each of `runs` is a row of the results, and where its values start and stop."""
    for marker in range(len(values)):
        column = first_column + marker
        for run in range(len(runs)):
            row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
            own = values[marker, start:stop]
            size, highest, _ = _split(own, INFINITY)
            sizes[row, column] = size
            if size:
                middles[0, row, column], middles[1, row, column] = _two_middles(own, size, highest)


@inline
def _two_middles(values: Array, size: int, high: Any) -> tuple[Any, Any]:
    """The middles stay between the values `low` and `high`. The cuts take turns at guessing and at halving.

    A guess takes the values between the two as evenly spread. Halving is of all the floats between them, so it reaches
    any magnitude, and 0, within a few passes, and no search needs more than 32 of them.
    """
    low = _split(values, -INFINITY)[2]
    below, up_to = 0, size  # the number of values under `low`, and up to `high`
    passes = 0
    while low < high:
        cut = np.float32(low + (np.float64(high) - low) * (size / 2 - below) / (up_to - below))
        if passes < 2 or passes % 3 == 2 or not cut < high:
            cut = _float_at((_place_of(low) + _place_of(high)) >> 1)
        passes += 1
        count, left, right = _split(values, cut)
        if 2 * count < size:
            below, low = count, right
        elif 2 * count > size:
            up_to, high = count, left
        else:
            return left, right
    return low, high


@inline
def _split(values: Array, cut: Any) -> tuple[int, Any, Any]:
    """How many values are up to the cut, the largest of those, and the smallest of the others. NaN is neither."""
    cuts, nothing = splat(cut), splat(np.float32(np.nan))
    left, right = splat(-INFINITY), splat(INFINITY)
    count = 0
    for start in range(0, len(values), LANES):
        some = load(values[start:])
        if start + LANES > len(values):
            some = where_less(load(LANE_NUMBERS), splat(np.float32(len(values) - start)), some, nothing)
        count += lane_count(some <= cuts)
        left = where_less(cuts, some, left, maximum(some, left))
        right = where_less(cuts, some, minimum(some, right), right)
    return count, largest_lane(left), smallest_lane(right)


@inline
def _place_of(value: Any) -> Any:
    """Among all floats, in their order, with 0 at 0."""
    bits = np.int64(np.float32(value).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@inline
def _float_at(place: int) -> Any:
    size = np.int32(abs(place)).view(np.float32)
    return size if place >= 0 else -size
