"""Bringing samples with no labels onto one scale, so that a population is not cut in two by drift.

The most typical sample is cut into small clusters, the landmarks. Each sample's cells go to their nearest landmarks,
and in each marker a line is fitted from their means to the landmarks' own. That is repeated with the cells moved,
until they stay. A line covers both kinds of drift: a move of all cells, and a dimmer stain, which leaves negative cells
where they are.

Only the places of cells count, and not how many there are, so an absent population moves nothing. A new or changed
population lies off the line, and loses its weight. The lines serve to label events: results are of the values as
measured.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend
from gpucyto.engine.ward import ward_clusters
from gpucyto.spade.steps.clusters import cluster_sums, move_to_means, nearest_center
from gpucyto.spade.steps.contacts import marker_range

CELLS = 4000  # of a sample that its lines are fitted on, and that the landmarks are made of
LANDMARKS = 30
CELLS_PER_LANDMARK = 20  # at least
FEWEST_CELLS = 3  # of a sample at a landmark
FULL_WEIGHT_CELLS = 30  # more do not add weight, so that a large population has no more say than its extent gives it
MOST_ROUNDS = 12
SETTLED = 0.002  # of the range: a round that moves no landmark further is the last
MOST_DRIFT = 0.4  # of the range: cells that lie further from their landmark in some marker are another population
SLOPES = (0.7, 1.4)
OFF_THE_LINE = 0.06  # of the range: a landmark that is missed by this much, in its worst marker, has half its weight
SLOPE_RESTRAINT = 0.1  # of the range: a marker that varies less than this among the landmarks gets mostly a shift
STANDARD_ERRORS = 3  # a smaller move may be sampling noise
PROFILE_PERCENTILES = (5, 50, 97)


@dataclass(frozen=True, eq=False)
class Alignment:
    """A line for each marker."""

    slopes: Array
    offsets: Array

    @classmethod
    def none(cls, markers: int) -> Self:
        return cls(np.ones(markers, np.float32), np.zeros(markers, np.float32))

    def __call__(self, points: Array) -> Array:
        if (self.slopes == 1).all() and not self.offsets.any():
            return points
        aligned: Array = points * self.slopes
        aligned += self.offsets
        return aligned


def align_samples(samples: int, cells_of: Callable[[int], Array], engine: Backend) -> list[Alignment]:
    """`cells_of` fetches up to `CELLS` cells of a sample."""
    landmarks = _Landmarks.of(_typical_cells(samples, cells_of), engine)
    return [landmarks.align(cells_of(at), engine) for at in range(samples)]


def _typical_cells(samples: int, cells_of: Callable[[int], Array]) -> Array:
    """Of the sample whose percentiles are nearest to the batch's, and of the next ones while there are too few."""
    percentiles = [np.percentile(cells_of(at), PROFILE_PERCENTILES, axis=0, method="lower") for at in range(samples)]
    profiles = np.array(percentiles, np.float64).reshape(samples, -1)
    oddness = np.abs(profiles - np.median(profiles, axis=0)).sum(axis=1)
    taken: list[Array] = []
    for at in np.lexsort((*profiles.T, oddness.round(6))):
        taken.append(cells_of(at))
        if 2 * sum(map(len, taken)) >= CELLS or 2 * len(taken) >= samples:
            break
    return np.concatenate(taken)


@dataclass(frozen=True, eq=False)
class _Landmarks:
    centers: Array
    means: Array  # of the typical cells that are nearest to each centre
    sizes: Array
    noise: Array  # each marker's variance around those means
    range: float

    @classmethod
    def of(cls, cells: Array, engine: Backend) -> Self:
        count = min(LANDMARKS, max(len(distinct_rows(cells)[0]) // CELLS_PER_LANDMARK, 1))
        clusters = ward_clusters(cells, count, backend=engine) - 1
        centers = move_to_means(np.zeros((count, cells.shape[1])), cells, clusters, engine)
        nearest = nearest_center(cells, centers, engine)[0]
        means = move_to_means(centers, cells, nearest, engine).astype(np.float64)
        noise = np.square(cells - means[nearest]).mean(axis=0)
        return cls(centers, means, np.bincount(nearest, minlength=count), noise, marker_range(cells))

    def align(self, cells: Array, engine: Backend) -> Alignment:
        lines = Alignment.none(cells.shape[1])
        is_real = np.zeros(cells.shape[1], bool)
        for _ in range(MOST_ROUNDS):
            nearest = nearest_center(lines(cells), self.centers, engine)[0]
            sizes = np.bincount(nearest, minlength=len(self.centers))
            own = cluster_sums(cells, nearest, len(sizes), engine) / np.maximum(sizes, 1)[:, None]
            is_paired = np.minimum(sizes, self.sizes) >= FEWEST_CELLS
            is_paired &= np.abs(own - self.means).max(axis=1) < MOST_DRIFT * self.range
            if not is_paired.any():
                return Alignment.none(cells.shape[1])
            own = own[is_paired]
            targets = self.means[is_paired]
            misses = np.abs(lines(own) - targets).max(axis=1) / (OFF_THE_LINE * self.range)
            weights = np.minimum(sizes[is_paired], FULL_WEIGHT_CELLS) / (1 + misses * misses)
            weights /= weights.sum()

            earlier = lines
            lines = _fit_lines(own, targets, weights, SLOPE_RESTRAINT * self.range)
            squared_errors = self.noise * (weights * weights * (1 / sizes[is_paired] + 1 / self.sizes[is_paired])).sum()
            is_real = _weighted_mean(np.square(lines(own) - own), weights) > STANDARD_ERRORS**2 * squared_errors
            if not is_real.any() or np.abs(lines(own) - earlier(own)).max() < SETTLED * self.range:
                break
        return Alignment(np.where(is_real, lines.slopes, 1), np.where(is_real, lines.offsets, 0))


def _fit_lines(own: Array, targets: Array, weights: Array, restraint: float) -> Alignment:
    """Weighted least squares in each marker, with the slope drawn towards 1."""
    own_mean = _weighted_mean(own, weights)
    target_mean = _weighted_mean(targets, weights)
    covariance = _weighted_mean((own - own_mean) * (targets - target_mean), weights)
    variance = _weighted_mean(np.square(own - own_mean), weights)
    slopes = np.clip((covariance + restraint**2) / (variance + restraint**2), *SLOPES)
    return Alignment(slopes.astype(np.float32), (target_mean - slopes * own_mean).astype(np.float32))


def _weighted_mean(values: Array, weights: Array) -> Array:
    """Not by a matrix product, whose order of adding differs between machines."""
    return np.asarray((values * weights[:, None]).sum(axis=0))
