"""Loops over events that run on the host under every backend, as the plain NumPy that defines them.

`cpu/host.py` has the same functions compiled by Numba, and `select.host_loops` picks between the two.
"""

from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices

VARIANCE_TIE = 1 - 1e-9  # variances this close are equal, whatever order their terms were added in
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def portable_arcsinh(x: Any) -> Any:
    """The arcsinh of float64 values from + - * / and sqrt alone, good to 1e-8 of the value.

    Those are exactly rounded everywhere. Library versions differ in the last bit from one CPU to the next.
    """
    size = np.abs(x)
    bits = np.float64(size + np.sqrt(size * size + 1)).view(np.int64)
    exponent = (bits - ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # from 0.71 to 1.41
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13))))))
    logarithm = exponent * 0.6931471805599453 + 2 * s * series
    return np.copysign(logarithm * (size >= 1e-4) + size * (size < 1e-4), x)


def arcsinh(values: Array, cofactors: Array) -> Array:
    """arcsinh(value / cofactor) of a float32 table with a cofactor per column. Infinity becomes NaN."""
    out = np.empty(values.shape, np.float32)
    with np.errstate(invalid="ignore"):
        for rows in slices(len(values), 16384 // values.shape[1]):
            out[rows] = portable_arcsinh(values[rows] * (1 / cofactors))
    return out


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
