"""The functions of `engine/host.py` that label a sample, for CuPy's arrays. Each is a launch or two of sample.cu."""

from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, array_module, slices
from gpucyto.engine.cuda.launch import compiled
from gpucyto.engine.cuda.source import Tile
from gpucyto.engine.host import rows_of_labels

SORTED_KEYS = 1 << 27  # at a time. They take eight bytes each, and the sort as much again.


def arcsinh(values: Array, cofactors: Array) -> Array:
    xp = array_module(values)
    out = xp.empty(values.shape, np.float32)
    _each_value("arcsinh", values, xp.asarray(1 / cofactors), out)
    return out


def take_columns(table: Array, columns: Array) -> Array:
    return table.take(array_module(table).asarray(columns), axis=1)


def add_moves(points: Array, starts: Array, densities: Array, moves: Array) -> Array:
    xp = array_module(points)
    out = xp.empty(points.shape, np.float32)
    curves = (xp.asarray(np.ascontiguousarray(each)) for each in (starts, densities, moves))
    _each_value("add_moves", points, *curves, moves.shape[1], out)
    return out


def moment_sums(values: Array, labels: Array, count: int) -> Array:
    xp = array_module(values)
    moments = xp.zeros((2, count, values.shape[1]))
    _each_value("moment_sums", values, xp.asarray(labels, np.int32), moments[0], moments[1])
    return moments


def middle_values(table: Array, columns: Array, labels: Array, groups: Array) -> tuple[Array, Array]:
    xp = array_module(table)
    table = xp.ascontiguousarray(table)
    rows = rows_of_labels(groups).astype(np.int32)
    labelling = (xp.asarray(labels, np.int32), xp.asarray(rows), *rows.shape)
    parts = []
    for some in slices(len(columns), SORTED_KEYS // max(len(rows) * len(table), 1)):
        chosen = xp.asarray(columns[some], np.int32)
        count = len(table) * len(chosen)
        keys = xp.empty(len(rows) * count, np.uint64)
        _launch(xp, "rank_keys", count, table, count, table.shape[1], chosen, len(chosen), *labelling, keys)
        keys.sort()
        found = xp.empty((3, int(rows.max()) + 1, len(chosen)), np.uint32)
        _launch(xp, "pick_middles", found.size // 3, keys, len(keys), found.size // 3, found)
        parts.append(found.get()[:, 1:])
    found = np.concatenate(parts, axis=2)
    return found[:2].view(np.float32) + np.float32(0), found[2].astype(np.int64)  # the sum turns -0.0 into 0.0


def _each_value(kernel: str, table: Array, *arguments: Any) -> None:
    xp = array_module(table)
    _launch(xp, kernel, table.size, xp.ascontiguousarray(table), table.size, table.shape[1], *arguments)


def _launch(cupy: Any, kernel: str, threads: int, *arguments: Any) -> None:
    if threads:
        kernels = compiled(cupy, cupy.cuda.Device().id, "Sample", Tile())
        kernels.launch(kernel, (-(-threads // kernels.tile.side**2),), *arguments)
