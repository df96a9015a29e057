"""The quadratic-form distance between histograms.

D^2 = (h - f)' A (h - f), with a_ij = 1 - d_ij / d_max. Since h - f sums to 0, that is -(h - f)' d (h - f) / d_max.
So one product H d H' of all the histograms gives the distance between any two mixtures of them.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array, array_module, as_points, slices, to_host
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.options import BackendName, Default
from gpucyto.qfmatch.steps.binning import MAX_BINS

DIGITS = 10  # of D^2: backends add in different orders, and that must not decide a tie
SPARSE_FROM = 1000  # so many histograms leave most of each one's bins empty
STRIP_BINS = 64  # a strip of d this wide stays in the cache


@dataclass(frozen=True, eq=False)
class QuadraticForm:
    """H d H' / d_max, for histograms H that each sum to 1."""

    products: Array

    @classmethod
    def of(cls, counts: Any, centers: Array, engine: Backend) -> Self:
        """`counts` has a row per histogram. It may be a sparse array."""
        # D is unchanged by scaling, and a power of two is exact: it keeps squares inside float32's range.
        scaled = np.ldexp(centers, 8 - np.frexp(np.abs(centers).max())[1])
        if counts.shape[0] >= SPARSE_FROM and not engine.takes_device_arrays:
            products, largest = _sparse_products(counts, scaled, engine)
        else:
            dense = counts if isinstance(counts, np.ndarray) else counts.toarray()
            weights = np.ascontiguousarray((dense / dense.sum(axis=1, keepdims=True)).T, np.float64)
            products, largest = engine.quadratic_form(scaled, weights)
        products /= largest or 1
        return cls(products)

    def distances(self, first: ArrayLike | slice = slice(None), second: ArrayLike | slice = slice(None)) -> Array:
        """D from each of the first histograms to each of the second."""
        own = self.products.diagonal()
        every = np.arange(len(self.products))
        rows, columns = every[first], every[second]  # type: ignore[index]
        return _root(2 * self.products[np.ix_(rows, columns)] - own[rows, None] - own[columns])

    def lengths(self, members: Array, differences: Array) -> Array:
        """D for each row of signed weights on some of the histograms. Each row sums to 0."""
        return _root(-((differences @ self.products[np.ix_(members, members)]) * differences).sum(axis=1))

    def paired_distances(self, first: Array, second: Array) -> Array:
        """D from each of the first histograms to the one in the same place among the second."""
        own = self.products.diagonal()
        return _root(2 * self.products[first, second] - own[first] - own[second])


def histograms(rows: Array, bins: Array, row_count: int, bin_count: int) -> Array:
    """How many events of each row fall in each bin."""
    return np.bincount(rows.astype(np.int64) * bin_count + bins, minlength=row_count * bin_count).reshape(-1, bin_count)


def sparse_histograms(rows: Array, bins: Array, row_count: int, bin_count: int) -> Any:
    """The same as a sparse array, which takes no more room than the events do."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), np.int32), (rows, bins)), (row_count, bin_count))


def chi_square(counts: Array) -> float:
    """Equation (5) of the paper, between two rows of counts. It is 2 however far apart disjoint samples lie."""
    h, f = counts / counts.sum(axis=1, keepdims=True)
    return float(((h - f) ** 2 / (h + f)).sum())


@documented
def quadratic_form(
    h: ArrayLike, f: ArrayLike, centers: ArrayLike, *, backend: BackendName = Default.backend
) -> float | Array:
    """Measure the QF distance between histograms of your own.

    Parameters
    ----------
    h, f
        Counts for each bin, which are scaled to sum to 1. Either may have a row for each of several histograms.
    centers
        The bins' centres, a row per bin.
    {backend}

    Returns
    -------
    float or numpy.ndarray
        The distance or, for several histograms, those of all pairs.

    Examples
    --------
    >>> round(gc.quadratic_form([1, 0, 0], [0, 1, 0], centers=[0, 1, 2]), 3)
    1.0
    """
    like_input = array_module(h, f, centers).asarray
    centers = to_host(centers)
    points = as_points(np.reshape(centers, (-1, 1)) if np.ndim(centers) == 1 else centers, "centers")
    if not 1 <= len(points) <= MAX_BINS:
        raise InputError(f"centers needs 1 to {MAX_BINS:,} rows, not {len(points):,}.")
    first = _counts(h, "h", len(points))
    second = _counts(f, "f", len(points))
    rows = len(np.atleast_2d(first))
    form = QuadraticForm.of(np.vstack([first, second]), points, get_backend(backend))
    distances = form.distances(slice(rows), slice(rows, None)).reshape(first.shape[:-1] + second.shape[:-1])
    return like_input(distances) if distances.ndim else float(distances)


def _counts(values: ArrayLike, name: str, bins: int) -> Array:
    try:
        counts = np.asarray(to_host(values), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if counts.ndim not in (1, 2) or counts.shape[-1] != bins or not counts.size:
        raise InputError(f"{name} needs a value for each of the {bins:,} bins, but its shape is {counts.shape}.")
    if not (np.isfinite(counts).all() and (counts >= 0).all() and (counts.sum(axis=-1) > 0).all()):
        raise InputError(f"{name} must hold finite counts that are not negative, and not all 0.")
    return counts


def _sparse_products(counts: Any, centers: Array, engine: Backend) -> tuple[Array, float]:
    """What `Backend.quadratic_form` returns, with no dense table of bins by histograms."""
    from scipy.sparse import csc_array

    weights = csc_array(counts, dtype=np.float64)
    weights.data /= weights.sum(axis=1)[weights.indices]
    half = np.zeros((counts.shape[0],) * 2)
    largest = 0.0
    for bins in slices(len(centers), STRIP_BINS):
        # Only d's lower triangle is formed. The strip's own square counts half, since the transpose adds it again.
        strip = engine.pairwise(centers[bins.start :], centers[bins], Metric.EUCLIDEAN).astype(np.float64)
        largest = max(largest, float(strip.max()))
        strip[: strip.shape[1]] *= 0.5
        weighted = weights[:, bins.start :] @ strip
        in_strip = weights[:, bins].tocsr()
        present = np.flatnonzero(np.diff(in_strip.indptr))
        half[present] += in_strip[present] @ weighted.T
    return half + half.T, largest


def _root(squares: Array) -> Array:
    return np.sqrt(np.maximum(squares.round(DIGITS), 0)) + 0.0
