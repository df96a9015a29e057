"""Middle values by selection, for `host.middle_values`.

Rows are ordered by group and then by label, and copied marker by marker. Each label is then a run inside its group's
run, so one copy serves both, and NumPy's vectorised selection works on it in place.
"""

import numpy as np

from gpucyto.engine import host
from gpucyto.engine.arrays import Array, all_finite, slices
from gpucyto.engine.cpu.blocks import aligned, fill_block, pad_rows, read_only
from gpucyto.engine.cpu.simd import LANES, LINE_VALUES, kernel, load_row, prefetch, store
from gpucyto.engine.threads import thread_map

COPIED_VALUES = 1 << 24  # at a time: a very large group is taken a few markers at a time


def middle_values(table: Array, columns: Array, labels: Array, groups: Array) -> tuple[Array, Array]:
    table = read_only(np.ascontiguousarray(table))
    count = len(groups) - 1
    by_group = np.argsort(groups[1:], kind="stable") + 1
    places = np.append(0, by_group.argsort() + 1).astype(np.uint16)[labels]
    order = np.argsort(places, kind="stable")
    stops = np.cumsum(np.bincount(places, minlength=count + 1))
    middles = np.full((2, count + groups.max(), len(columns)), np.nan, np.float32)
    sizes = np.zeros(middles.shape[1:], np.int64)

    def select(row: int, some: slice, values: Array) -> None:
        size = sizes[row, some] = values.shape[1]
        if size:
            values.partition(size // 2, axis=1)
            middles[:, row, some] = values[:, size // 2]
        if size and size % 2 == 0:
            middles[0, row, some] = values[:, : size // 2].max(axis=1)

    def describe(part: tuple[int, int, int, slice]) -> None:
        group, first, last, some = part
        rows = order[stops[first] : stops[last]]
        values = _by_marker(table, rows, columns[some])
        if not all_finite(values):
            own = np.concatenate([by_group[first:last] - 1, [count + group - 1] if group else []]).astype(int)
            found = host.middle_values(table[rows], columns[some], labels[rows], groups)
            middles[:, own, some], sizes[own, some] = found[0][:, own], found[1][own]
            return
        for place in range(first, last):
            select(by_group[place] - 1, some, values[:, stops[place] - stops[first] : stops[place + 1] - stops[first]])
        if group:
            select(count + group - 1, some, values)

    borders = np.searchsorted(groups[by_group], np.arange(groups.max() + 2))
    runs = [(0, place, place + 1) for place in range(borders[1])]  # a label in no group is on its own
    runs += [(group, borders[group], borders[group + 1]) for group in range(1, len(borders) - 1)]
    parts = [
        (group, first, last, some)
        for group, first, last in runs
        if stops[last] > stops[first]
        for some in slices(len(columns), COPIED_VALUES // (stops[last] - stops[first]))
    ]
    thread_map(describe, parts)
    return middles + np.float32(0), sizes  # the sum turns -0.0 into 0.0


def _by_marker(table: Array, rows: Array, columns: Array) -> Array:
    """`table[rows][:, columns].T`. Each of its rows is contiguous."""
    padded = pad_rows(rows, LANES)
    values = aligned((len(columns), len(padded)), np.float32)
    first = int(columns.min())
    block = aligned((columns.max() + 1 - first, LANES), np.float32)
    _copy_by_marker(table, padded, first, columns - first, block, values)
    return values[:, : len(rows)]


@kernel
def _copy_by_marker(table: Array, rows: Array, first_column: int, places: Array, block: Array, out: Array) -> None:
    for start in range(0, len(rows), LANES):
        for row in rows[start + LANES : start + 2 * LANES]:  # they lie all over the table
            for column in range(0, len(block) + LINE_VALUES, LINE_VALUES):
                prefetch(table, row * table.shape[1] + first_column + min(column, len(block) - 1))
        fill_block(table, rows[start:], block, first_column)
        for marker in range(len(places)):
            store(out[marker, start:], load_row(block, places[marker]))
