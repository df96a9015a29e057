"""Middle values by selection, for `host.middle_values`.

Rows are ordered by group and then by label, and copied marker by marker. Each label is then a run inside its group's
run, so one copy serves both, and NumPy's vectorised selection works on it in place.
"""

import numpy as np

from gpucyto.engine import host
from gpucyto.engine.arrays import Array, all_finite, slices
from gpucyto.engine.cpu.blocks import read_only
from gpucyto.engine.cpu.simd import kernel
from gpucyto.engine.threads import thread_map

COPIED_VALUES = 1 << 24  # at a time: a very large group is taken a few markers at a time
ROWS_TOGETHER = 16  # which fill a cache line of each marker


def middle_values(table: Array, columns: Array, labels: Array, groups: Array) -> tuple[Array, Array]:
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
        values = np.empty((some.stop - some.start, len(rows)), np.float32)
        _copy_by_marker(read_only(table), rows, columns[some], values)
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


@kernel
def _copy_by_marker(table: Array, rows: Array, columns: Array, out: Array) -> None:
    for start in range(0, len(rows), ROWS_TOGETHER):
        some = rows[start : start + ROWS_TOGETHER]
        for marker in range(len(columns)):
            target = out[marker, start:]
            column = np.uint64(columns[marker])
            for position in range(len(some)):
                target[position] = table[np.uint64(some[position]), column]
