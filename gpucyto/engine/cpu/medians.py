"""The middle values of every label and group, for `host.middle_values`.

Rows are ordered by group and then by label, and copied marker by marker. Each label is then a run inside its group's
run, so one copy serves both.
"""

from itertools import pairwise

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cpu.blocks import aligned, fill_block, pad_rows, read_only
from gpucyto.engine.cpu.selection import count_known, spare_for, two_middles
from gpucyto.engine.cpu.simd import LANES, LINE_VALUES, kernel, load_row, prefetch, store
from gpucyto.engine.threads import thread_map

COPIED_VALUES = 1 << 24  # at a time: a very large group is taken a few markers at a time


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
        spare = spare_for(values.shape[1])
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
            sizes[row, column] = size = count_known(own)
            if size:
                middles[0, row, column], middles[1, row, column] = two_middles(own, size, spare)
