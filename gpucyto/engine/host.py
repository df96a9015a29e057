"""Loops over events, as the plain NumPy that defines them.

`cpu/host.py` has the same functions compiled by Numba, and `select.host_loops` picks between the two.
`cuda/loops.py` has those that label a sample, for a GPU.
"""

from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices

VARIANCE_TIE = 1 - 1e-9  # variances this close are equal, whatever order their terms were added in
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
WHOLE_BITS = 0x4330000000000000  # of 2^52, from where floats count in ones
NOT_FINITE = 2**32 - 1  # as a value's rank, after every finite one


def portable_arcsinh(lanes: ModuleType | SimpleNamespace) -> Callable[[Any], Any]:
    """The arcsinh of float64 values from + - * / and sqrt alone, good to 1e-8 of the value.

    Those are exactly rounded everywhere. Library versions differ in the last bit from one CPU to the next.
    `lanes` has the few functions that NumPy's arrays and the compiled vectors spell differently.
    """
    absolute, sqrt, copysign, where_less = lanes.absolute, lanes.sqrt, lanes.copysign, lanes.where_less
    bits_of, float_of = lanes.bits_of, lanes.float_of

    def arcsinh(x: Any) -> Any:
        size = absolute(x)
        shifted = bits_of(size + sqrt(size * size + 1.0)) - ROOT_HALF_BITS
        exponent = float_of((shifted >> 52) + WHOLE_BITS) - 2.0**52  # AVX2 cannot convert a 64-bit integer
        mantissa = float_of((shifted & (2**52 - 1)) + ROOT_HALF_BITS)  # from 0.71 to 1.41
        s = (mantissa - 1.0) / (mantissa + 1.0)
        q = s * s
        series = (((((q * (1 / 13) + 1 / 11) * q + 1 / 9) * q + 1 / 7) * q + 1 / 5) * q + 1 / 3) * q + 1.0
        logarithm = exponent * 0.6931471805599453 + (s + s) * series
        return copysign(where_less(size, 1e-4, size, logarithm) + (size - size), x)  # infinity becomes NaN

    return arcsinh


_arcsinh = portable_arcsinh(
    SimpleNamespace(
        absolute=np.abs,
        sqrt=np.sqrt,
        copysign=np.copysign,
        where_less=lambda left, right, chosen, otherwise: np.where(left < right, chosen, otherwise),
        bits_of=lambda values: values.view(np.int64),
        float_of=lambda bits: bits.view(np.float64),
    )
)


def arcsinh(values: Array, cofactors: Array) -> Array:
    """arcsinh(value / cofactor) of a float32 table, with a cofactor per column. Infinity becomes NaN."""
    out = np.empty(values.shape, np.float32)
    with np.errstate(invalid="ignore"):
        for rows in slices(len(values), (1 << 14) // values.shape[1]):
            out[rows] = _arcsinh(values[rows] * (1 / cofactors))
    return out


def take_columns(table: Array, columns: Array) -> Array:
    return table.take(columns, axis=1)


def add_moves(points: Array, starts: Array, densities: Array, moves: Array) -> Array:
    """Each value plus its column's move, which is interpolated between evenly spaced knots.

    All are float32. A column's knots begin at its start, with `densities` of them in a unit.
    """
    last = moves.shape[1] - 1
    places = np.fmin(np.fmax((points - starts) * densities, np.float32(0)), np.float32(last))
    knots = np.minimum(places.astype(np.int32), last - 1)
    columns = np.arange(len(moves))
    lower = moves[columns, knots]
    return points + (lower + (places - knots.astype(np.float32)) * (moves[columns, knots + 1] - lower))


def moment_sums(values: Array, labels: Array, count: int) -> Array:
    """[2, label, column]: float64 sums of the finite values, and of their squares."""
    finite = np.where(np.isfinite(values), values, 0).astype(np.float64)
    return np.array([group_sums(each, labels, count) for each in (finite, finite * finite)], np.float64)


def rows_of_labels(groups: Array) -> Array:
    """[level, label from 0]: the row from 1 in `middle_values` of the label itself, and then of its groups, or 0."""
    count = groups.shape[1] - 1
    return np.vstack([np.arange(count + 1), np.where(groups, count + groups, 0)])


def middle_values(table: Array, columns: Array, labels: Array, groups: Array) -> tuple[Array, Array]:
    """The two middle finite values [2, row, column], and how many are finite.

    There is a row for each label from 1, and then for each group from 1. `groups` is [level, label from 0], with 0 for
    none. A group is at one level, and inside one group of each level before.
    A row's number above a value's rank among all floats makes one integer, so one sort orders a column in every row.
    """
    of_labels = rows_of_labels(groups).astype(np.int64)
    rows = of_labels[:, labels] << 32
    firsts = np.arange(1, of_labels.max() + 1) << 32
    found = np.zeros((3, len(firsts), len(columns)), np.int64)
    for place, column in enumerate(columns if len(table) else ()):
        values = np.ascontiguousarray(table[:, column])
        ranks = _flipped(values.view(np.int32)).astype(np.int64) + 2**31
        keys = np.sort(rows | np.where(np.isfinite(values), ranks, NOT_FINITE), axis=None)
        starts = np.searchsorted(keys, firsts)
        sizes = found[2, :, place] = np.searchsorted(keys, firsts | NOT_FINITE) - starts
        for side in (0, 1):
            found[side, :, place] = keys[np.clip(starts + (sizes - 1 + side) // 2, 0, len(keys) - 1)] & NOT_FINITE
    middles = _flipped((found[:2] - 2**31).astype(np.int32)).view(np.float32)
    return np.where(found[2] > 0, middles, np.float32(np.nan)) + np.float32(0), found[2]  # the sum turns -0.0 into 0.0


def _flipped(bits: Array) -> Array:
    """A float's bits as an integer that sorts as the float does, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


def group_sums(points: Array, groups: Array, count: int) -> Array:
    """Float64 column sums of the rows in each of `count` groups, added in row order."""
    return np.column_stack([np.bincount(groups, column, count) for column in points.T])


def halve_bins(points: Array, order: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    """Split each run of `order`, in place, at the median of its marker of largest variance.

    Returns each run's marker, its cut, and how many rows lie at or below the cut: 0 if all rows are equal.
    Rows that tie with the median go together, to the side that leaves the halves more even.
    """
    markers, cuts, sizes = (np.zeros(len(starts), dtype) for dtype in (np.int64, np.float32, np.int64))
    for run, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        rows = order[start:stop]
        gaps = np.subtract(points[rows], points[rows[0]], dtype=np.float64)
        spreads = np.einsum("ij,ij->j", gaps, gaps) - gaps.sum(axis=0) ** 2 / len(rows)
        if spreads.max() <= 0:
            continue
        markers[run] = np.argmax(spreads >= spreads.max() * VARIANCE_TIE)
        values = points[rows, markers[run]]
        median = np.partition(values, (len(rows) - 1) // 2)[(len(rows) - 1) // 2]
        below, up_to = values < median, values <= median
        low = up_to if up_to.sum() + below.sum() < len(rows) or not below.any() else below
        cuts[run], sizes[run] = values[low].max(), low.sum()
        order[start:stop] = np.concatenate([rows[low], rows[~low]])
    return markers, cuts, sizes
