"""Array types, and the one gate through which coordinates enter the engine."""

import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError

type Array = NDArray[Any]
"""A NumPy array or, where a docstring says so, a CuPy array."""


class Rows(Protocol):
    """An array of points, or something that makes only those of its rows that are asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Array: ...


MAX_MARKERS = 4096
SIDE_BY_SIDE = 256  # rows
CACHED_VALUES = 1 << 20  # that a second pass still finds in the cache


def array_module(*arrays: object) -> ModuleType:
    """CuPy if any of the arrays is on a GPU, else NumPy. It never imports CuPy."""
    cupy = sys.modules.get("cupy")
    device_array = getattr(cupy, "ndarray", ())  # there is none while another thread is still importing CuPy
    return cupy if cupy and any(isinstance(array, device_array) for array in arrays) else np


def to_host(array: Any) -> Any:
    return array if array_module(array) is np else array.get()


def as_points(values: Any, name: str) -> Array:
    """A C-ordered float32 table of finite coordinates, on the device where `values` is."""
    xp = array_module(values)
    try:
        points = xp.asarray(values)
        if points.dtype.kind not in "biufO":
            raise TypeError(f"its type is {points.dtype}")
        with np.errstate(over="ignore"):
            points = xp.ascontiguousarray(points, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers only: {error}") from None
    if points.ndim != 2 or not 1 <= points.shape[1] <= MAX_MARKERS:
        raise InputError(
            f"{name} must have a row per event and 1 to {MAX_MARKERS:,} columns, but its shape is {points.shape}."
        )
    if not all_finite(points):
        row, column = np.argwhere(~np.isfinite(to_host(points)))[0]
        raise InputError(
            f"{name} has a value that is not a finite float32 at index [{row}, {column}]. Remove or replace it."
        )
    return points


def all_finite(values: Array) -> bool:
    """Checked through the extremes, which any NaN spoils, so that no temporary array is needed."""

    def is_finite(part: Array) -> bool:
        return not part.size or bool(np.isfinite([float(part.min()), float(part.max())]).all())

    if values.size <= CACHED_VALUES or array_module(values) is not np or not values.flags.c_contiguous:
        return is_finite(values)
    flat = values.ravel()
    return all(thread_map(lambda run: is_finite(flat[run]), slices(len(flat), CACHED_VALUES)))


def slices(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def reduce_columns(function: np.ufunc, table: Array) -> Array:
    """Each column's minimum or maximum. NumPy reduces narrow tables slowly, so rows are put side by side."""
    whole = len(table) // SIDE_BY_SIDE * SIDE_BY_SIDE
    if whole:
        wide = function.reduce(table[:whole].reshape(-1, SIDE_BY_SIDE * table.shape[1]))
        table = np.vstack([wide.reshape(SIDE_BY_SIDE, -1), table[whole:]])
    return function.reduce(table)


def distinct_rows(points: Array) -> tuple[Array, Array]:
    """The index of the first copy of each distinct row, in an order fixed by content, and each row's copy."""
    rows = np.ascontiguousarray(points + np.float32(0))  # the sum turns -0.0 into 0.0
    whole_rows = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    order = np.argsort(whole_rows, kind="stable")  # `np.unique` would make three copies of the rows
    bits = rows.view(np.uint8)
    is_new = np.ones(len(rows), bool)
    for run in slices(len(rows) - 1, CACHED_VALUES // bits.shape[1]):
        is_new[1:][run] = (bits[order[1:][run]] != bits[order[run]]).any(axis=1)
    copy_of = np.empty(len(rows), np.int64)
    copy_of[order] = np.cumsum(is_new) - 1
    return order[is_new], copy_of


def lowest(tickets: Array, count: int) -> Array:
    """The indices of the `count` lowest tickets, lowest first. Of equal ones, the earlier comes first."""
    highest = np.partition(tickets, count)[count] if count < len(tickets) else np.inf
    winners = np.flatnonzero(tickets <= highest)
    return winners[np.argsort(tickets[winners], kind="stable")[:count]]
