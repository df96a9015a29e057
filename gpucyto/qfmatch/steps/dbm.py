"""Density-based merging (Walther et al. 2009): clusters as the significant hills of a two-dimensional density."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import ndtri

from gpucyto.engine.arrays import Array, as_points, slices, to_host
from gpucyto.errors import InputError

GRID = 256
KERNEL_BANDWIDTHS = 4
BACKGROUND_ERRORS = 4.3
NEIGHBOURS = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column])
TOUCHING = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class Surface:
    """The density on the grid, in units of grid steps."""

    weights: Array
    events: int
    bandwidths: Array

    def mean_of(self, *factors: tuple[int, int]) -> Array:
        """(w * product of the factors) / n. A factor is the kernel, differentiated along each axis 0 or 1 times."""
        values = self.weights / self.events
        for axis, bandwidth in enumerate(self.bandwidths):
            reach = min(int(KERNEL_BANDWIDTHS * bandwidth), GRID - 1)
            x = np.arange(-reach, reach + 1) / bandwidth
            gaussian = np.exp(-x * x / 2) / (np.sqrt(2 * np.pi) * bandwidth)
            kernel = np.prod([gaussian * (-x / bandwidth) ** factor[axis] for factor in factors], axis=0)
            # A small sample's kernel spans half of the grid, and then a matrix product is the quickest convolution.
            padded = np.pad(kernel, GRID - 1 - reach)
            spread = np.ascontiguousarray(sliding_window_view(padded, GRID)[::-1])  # [from, to]
            values = values @ spread if axis else spread.T @ values
        return values

    def error_of(self, mean: Array, mean_square: Array) -> Array:
        return np.sqrt(np.maximum(mean_square - mean**2, 0) / max(self.events - 1, 1))


def dbm_clusters(points: ArrayLike) -> Array:
    """Cluster two markers by density-based merging (Walther et al. 2009), which has no settings.

    Parameters
    ----------
    points
        A row per event, and two columns of transformed values.

    Returns
    -------
    numpy.ndarray
        Each event's cluster, numbered from 1, largest first. -1 is background.

    Examples
    --------
    >>> cd3_and_cd20, _ = gc.datasets.simulate_events(5000, markers=2)
    >>> int(gc.dbm_clusters(cd3_and_cd20).max())
    3
    """
    points = to_host(as_points(points, "points"))
    if points.shape[1] != 2:
        raise InputError(f"DBM clusters two markers at a time, not {points.shape[1]}. Choose two, or use fit_spade.")
    labels = np.full(len(points), -1)
    columns = points.T.astype(np.float64, order="C")
    if len(points) < 2:
        return labels
    inside = _not_stray(columns)
    columns = columns if inside.all() else columns[:, inside]
    low = columns.min(axis=1, keepdims=True)
    span = np.ptp(columns, axis=1, keepdims=True)
    places = (columns - low) * ((GRID - 1) / np.where(span > 0, span, 1))
    # Below a grid step, the kernel would have no slope to measure.
    bandwidths = np.maximum(places.std(axis=1) * places.shape[1] ** (-1 / 6), 1)

    clusters = _grid_clusters(Surface(_bilinear_weights(places), places.shape[1], bandwidths))
    rows, columns = (places + 0.5).astype(np.int32)
    found = clusters[rows * GRID + columns]
    sizes = np.bincount(found)
    numbers = np.concatenate([[-1], np.argsort(-sizes[1:], kind="stable").argsort() + 1])
    labels[inside] = numbers[found]
    return labels


def _not_stray(columns: Array) -> Array:
    low, high = np.quantile(columns[:, :: max(1, columns.shape[1] // 20_000)], [0.001, 0.999], axis=1, method="nearest")
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return ((columns >= (low - reach)[:, None]) & (columns <= (high + reach)[:, None])).all(axis=0)


def _bilinear_weights(places: Array) -> Array:
    weights = np.zeros(GRID * GRID)
    for run in slices(places.shape[1], 1 << 17):
        corner = np.minimum(places[:, run].astype(np.int64), GRID - 2)
        down, right = places[:, run] - corner
        cell = corner[0] * GRID + corner[1]
        for offset, share in ((0, 1 - down), (GRID, down)):
            weights += np.bincount(cell + offset, share * (1 - right), len(weights))
            weights += np.bincount(cell + offset + 1, share * right, len(weights))
    return weights.reshape(GRID, GRID)


def _grid_clusters(surface: Surface) -> Array:
    """A number for each grid point's cluster, or 0 for background."""
    density = surface.mean_of((0, 0))
    error = surface.error_of(density, surface.mean_of((0, 0), (0, 0)))
    significant = density > BACKGROUND_ERRORS * error
    if not significant.any():
        return np.zeros(GRID * GRID, np.int64)
    area = 2 * np.pi * surface.events * surface.bandwidths.prod() * density[significant].sum()
    kappa = max(significant.sum() * surface.weights[significant].sum() / area, 1)
    critical = ndtri(0.95 ** (1 / kappa))

    pointers, climbs = _uphill(surface, density, critical)
    while ((further := pointers[pointers]) != pointers).any():
        pointers = further
    tops = np.unique(pointers[significant.ravel()])
    tops = tops[density.ravel()[tops] >= critical * error.ravel()[tops]]
    tops = tops[np.argsort(-density.ravel()[tops], kind="stable")]
    rank = np.zeros(GRID * GRID, np.int64)
    rank[tops] = np.arange(1, len(tops) + 1)
    hills = rank[pointers].reshape(GRID, GRID) * significant
    return _merge_plateaus(hills, tops, significant & ~climbs, density, error).ravel()


def _uphill(surface: Surface, density: Array, critical: float) -> tuple[Array, Array]:
    """Each point's densest neighbour, or itself at a top, and whether the slope that way is significant."""
    padded = np.pad(density, 1, constant_values=-1)
    densest = density.copy()
    down, right = np.zeros((2, GRID, GRID), np.int8)
    for row, column in NEIGHBOURS:
        neighbour = padded[1 + row :][:GRID, 1 + column :][:, :GRID]
        is_denser = neighbour > densest
        np.maximum(densest, neighbour, out=densest)
        down[is_denser] = row
        right[is_denser] = column
    x, y = (1, 0), (0, 1)
    slope = down * surface.mean_of(x) + right * surface.mean_of(y)
    square = down**2 * surface.mean_of(x, x) + right**2 * surface.mean_of(y, y)
    square += 2 * down * right * surface.mean_of(x, y)
    steps = (down.astype(np.int64) * GRID + right).ravel()
    return np.arange(GRID * GRID) + steps, slope > critical * surface.error_of(slope, square)


def _merge_plateaus(hills: Array, tops: Array, flat: Array, density: Array, error: Array) -> Array:
    """Hill n has its top at tops[n - 1], in falling density. It joins the densest neighbour that its plateau reaches.

    The others that the plateau reaches stay apart: one on the saddle between two hills touches both.
    """
    joined = np.arange(len(tops) + 1)
    before = np.empty(0, np.int64)
    regions = ndimage.label(flat, TOUCHING)[0]
    boxes = ndimage.find_objects(regions)
    while not np.array_equal(joined, before):
        before = joined.copy()
        for number, top in enumerate(zip(*np.divmod(tops, GRID), strict=True), 1):
            if joined[number] != number or not flat[top]:
                continue
            box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[regions[top] - 1])
            clusters = joined[hills[box]]
            level = density[box] + error[box] >= density[top] - error[top]
            parts = ndimage.label(flat[box] & level & (clusters == number), TOUCHING)[0]
            plateau = parts == parts[top[0] - box[0].start, top[1] - box[1].start]
            reached = clusters[ndimage.binary_dilation(plateau, TOUCHING)]
            joined[joined == number] = reached[reached > 0].min(initial=number)
    return joined[hills]
