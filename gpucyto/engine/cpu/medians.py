"""Middle values by counting, for `host.middle_values`.

Rows are ordered by group and then by label, and copied marker by marker. Each label is then a run inside its group's
run, so one copy serves both. A run's middle values are closed in on by cuts: a pass counts the values up to a cut, and
finds the nearest value on each side of it. Ties, such as a mass cytometer's zeros, only end the search sooner.
NumPy's selection, by contrast, falls back on a slow sort when most values are equal.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cpu.blocks import aligned, fill_block, pad_rows, read_only
from gpucyto.engine.cpu.simd import (
    LANES,
    LINE_VALUES,
    first_lane,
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
SAMPLE_RANKS = 24, 39  # of 64: two standard errors either side of the median
PAST_SHARE = 24  # a cut aims past the middle by one in so many of the values that are left
FEW_SHARE = 16  # once only one in so many is left, those are copied out
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
INFINITY = np.float32(np.inf)


def middle_values(table: Array, columns: Array, labels: Array, groups: Array) -> tuple[Array, Array]:
    table = read_only(np.ascontiguousarray(table))
    count = groups.shape[1] - 1
    by_group = np.lexsort(groups[::-1, 1:]) + 1
    places = np.append(0, by_group.argsort() + 1).astype(np.min_scalar_type(count)).take(labels)
    order = np.argsort(places, kind="stable")
    stops = np.searchsorted(places, np.arange(count + 1, dtype=places.dtype), side="right", sorter=order)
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
        spare = np.empty(values.shape[1] // FEW_SHARE + LANES, np.float32)
        _middles_of_runs(values, runs, some.start, spare, middles, sizes)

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
def _middles_of_runs(values: Array, runs: Array, first_column: int, spare: Array, middles: Array, sizes: Array) -> None:
    """Each of `runs` is a row of the results, and where its values start and stop."""
    for marker in range(len(values)):
        column = first_column + marker
        for run in range(len(runs)):
            row = runs[run, 0]
            own = values[marker, runs[run, 1] : runs[run, 2]]
            sizes[row, column] = size = _count_known(own)
            if size:
                middles[0, row, column], middles[1, row, column] = _two_middles(own, size, spare)


@inline
def _two_middles(values: Array, size: int, spare: Array) -> tuple[Any, Any]:
    """Of the `size` values that are not NaN.

    The middles stay between the values `low` and `high`. The first two cuts are from a sample, on either side of its
    median. The next ones take the values that are left as evenly spread, and aim a little past the middle, to bring in
    the further end. If that gains little, the floats between the ends are halved, which reaches any magnitude within 32
    passes.
    """
    low, high = -INFINITY, INFINITY
    below, up_to = 0, size  # the number of values under `low`, and up to `high`
    skipped = 0  # of those under `low`, the ones that are no longer among the `values`
    sampled = _either_side_of_median(values, spare)
    passes, stalled = 0, 0
    while low < high:
        between = up_to - below
        if passes < 2:
            cut = sampled[passes]
        elif stalled > 1:
            cut = high
        else:
            past = between / PAST_SHARE if below + up_to > size else -between / PAST_SHARE
            cut = np.float32(low + (np.float64(high) - low) * (size / 2 + past - below) / between)
        if not low <= cut < high:
            cut = _float_at((_place_of(low) + _place_of(high)) >> 1)
        passes += 1
        count, left, right = _split(values, cut)
        count += skipped
        if 2 * count < size:
            below, low = count, right
        elif 2 * count > size:
            up_to, high = count, left
        else:
            return left, right
        stalled = stalled + 1 if passes > 2 and 2 * (up_to - below) > between else 0
        if low < high and len(values) > max(FEW_SHARE * (up_to - below), LANES):
            values = spare[: _copy_between(values, low, high, spare)]
            skipped = below
    return low, high


@inline
def _either_side_of_median(values: Array, spare: Array) -> tuple[Any, Any]:
    """Of 64 evenly spaced values, two that are most likely below and above the median of all."""
    for lane in range(LANES):
        spare[lane] = values[lane * len(values) // LANES]
    sample = load(spare)
    lower, upper = -INFINITY, -INFINITY
    for lane in range(LANES):
        rank = lane_count(sample < spare[lane])
        lower = spare[lane] if (rank <= SAMPLE_RANKS[0]) & (spare[lane] > lower) else lower
        upper = spare[lane] if (rank <= SAMPLE_RANKS[1]) & (spare[lane] > upper) else upper
    return upper, _float_at(_place_of(lower) - 1)


@inline
def _vector_at(values: Array, start: int) -> Any:
    """With NaN past the end."""
    some = load(values[start:])
    if start + LANES > len(values):
        return where_less(load(LANE_NUMBERS), splat(np.float32(len(values) - start)), some, splat(np.float32(np.nan)))
    return some


@inline
def _count_known(values: Array) -> int:
    count = 0
    for start in range(0, len(values), LANES):
        count += lane_count(_vector_at(values, start) < INFINITY)
    return count


@inline
def _split(values: Array, cut: Any) -> tuple[int, Any, Any]:
    """How many values are up to the cut, the largest of those, and the smallest of the others. NaN is neither."""
    cuts = splat(cut)
    left, right = splat(-INFINITY), splat(INFINITY)
    count = 0
    for start in range(0, len(values), LANES):
        some = _vector_at(values, start)
        count += lane_count(some <= cuts)
        left = where_less(cuts, some, left, maximum(some, left))
        right = where_less(cuts, some, minimum(some, right), right)
    return count, largest_lane(left), smallest_lane(right)


@inline
def _copy_between(values: Array, low: Any, high: Any, out: Array) -> int:
    """`out` may be where the values are."""
    count = np.uint64(0)
    for start in range(0, len(values), LANES):
        some = _vector_at(values, start)
        inside = (some <= high) & ~(some < low)
        while inside:
            out[count] = values[np.uint64(start + first_lane(inside))]
            count += np.uint64(1)
            inside &= inside - 1
    return int(np.int64(count))


@inline
def _place_of(value: Any) -> Any:
    """Among all floats, in their order, with 0 at 0."""
    bits = np.int64(np.float32(value).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@inline
def _float_at(place: int) -> Any:
    size = np.int32(abs(place)).view(np.float32)
    return size if place >= 0 else -size
