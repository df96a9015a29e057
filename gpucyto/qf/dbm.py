"""Density-based merging (Walther et al. 2009): clusters as the significant hills of a two-dimensional density."""

from dataclasses import dataclass

import numpy as np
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
            values = ndimage.convolve1d(values, kernel, axis, mode="constant")
        return values

    def error_of(self, mean: Array, mean_square: Array) -> Array:
        return np.sqrt(np.maximum(mean_square - mean**2, 0) / max(self.events - 1, 1))


def dbm_clusters(points: ArrayLike) -> Array:
    """A cluster number from 1, largest first, for each event of two transformed markers. -1 is background."""
    points = to_host(as_points(points, "points"))
    if points.shape[1] != 2:
        raise InputError(f"DBM clusters two markers at a time, not {points.shape[1]}. Choose two, or use fit_spade.")
    labels, columns = np.full(len(points), -1), points.T.astype(np.float64, order="C")
    if len(points) < 2:
        return labels
    inside = _not_stray(columns)
    columns = columns if inside.all() else columns[:, inside]
    low, span = columns.min(axis=1, keepdims=True), np.ptp(columns, axis=1, keepdims=True)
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
        (down, right), cell = places[:, run] - corner, corner[0] * GRID + corner[1]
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

    own = np.arange(GRID * GRID)
    end = np.where(significant.ravel(), _uphill_pointers(surface, density, critical), own)
    flat = (end == own).reshape(GRID, GRID) & significant
    while ((further := end[end]) != end).any():
        end = further
    roots = np.unique(end[end != own])
    roots = roots[density.ravel()[roots] >= critical * error.ravel()[roots]]
    # On a sparse hill no slope is significant, and no pointer reaches its top.
    tops = np.flatnonzero(flat & (density == ndimage.maximum_filter(density, 3)))
    roots = np.union1d(roots, tops)
    roots = roots[np.argsort(-density.ravel()[roots], kind="stable")]
    rank = np.zeros(GRID * GRID, np.int64)
    rank[roots] = np.arange(1, len(roots) + 1)
    return _merge_plateaus(rank[end].reshape(GRID, GRID), roots, flat, density, error).ravel()


def _uphill_pointers(surface: Surface, density: Array, critical: float) -> Array:
    """Each point's densest neighbour, if the slope that way is significant, or else the point itself."""
    padded = np.pad(density, 1, constant_values=-1)
    around = np.array([padded[1 + row :][:GRID, 1 + column :][:, :GRID] for row, column in NEIGHBOURS])
    down, right = NEIGHBOURS[around.argmax(axis=0)].transpose(2, 0, 1)
    x, y = (1, 0), (0, 1)
    slope = down * surface.mean_of(x) + right * surface.mean_of(y)
    square = (
        down**2 * surface.mean_of(x, x) + 2 * down * right * surface.mean_of(x, y) + right**2 * surface.mean_of(y, y)
    )
    climbs = (slope > critical * surface.error_of(slope, square)) & (around.max(axis=0) > density)
    return np.arange(GRID * GRID) + ((down * GRID + right) * climbs).ravel()


def _merge_plateaus(clusters: Array, roots: Array, flat: Array, density: Array, error: Array) -> Array:
    """Cluster n starts at roots[n - 1], in falling density. Each joins the densest one that touches its plateau.

    The others that touch it stay apart: a plateau on the saddle between two hills touches both.
    """
    regions, _ = ndimage.label(flat, TOUCHING)
    boxes, joined = ndimage.find_objects(regions), np.arange(len(roots) + 1)
    for number, root in enumerate(zip(*np.divmod(roots, GRID), strict=True), 1):
        if not flat[root]:
            continue
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[regions[root] - 1])
        level = flat[box] & (density[box] + error[box] >= density[root] - error[root])
        level &= density[box] - error[box] <= density[root] + error[root]
        parts = ndimage.label(level, TOUCHING)[0]
        plateau = parts == parts[root[0] - box[0].start, root[1] - box[1].start]
        touching = joined[clusters[box][ndimage.binary_dilation(plateau, TOUCHING)]]
        joined[joined == number] = touching[touching > 0].min()
        clusters[box][plateau & (clusters[box] == 0)] = number
    return joined[clusters]
