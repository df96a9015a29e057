"""Local density: how many cells lie within a radius of each cell."""

from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend, Metric
from gpucyto.spade.steps.random import draw
from gpucyto.spade.steps.settings import Settings

PROBES = 2000  # cells whose nearest neighbours set the radius
ALONE_SHARE = 0.001  # more lone cells than this share, or the next number, are not outliers
MOST_ALONE = 2000
CAP_PROBES = 500
CAP_REFS = 4000
REFERENCE_CELLS = 10_000  # that every cell is counted against; more did not improve the clusters
FEWEST_REFERENCES = 2500  # a typical cell then has over a hundred in its radius: enough for the most enrichment
COUNTED_PAIRS = 2_000_000_000  # in a whole batch, as far as those two allow


class Density(NamedTuple):
    local: Array  # cells of the whole file within `radius`, the cell itself included
    radius: float
    published_radius: float
    alone: Array  # indices of the cells with no neighbour within the published radius


def local_density(
    points: Array, settings: Settings, rng: np.random.Generator, engine: Backend, batch_share: float = 1
) -> Density:
    """The radius is measured among the cells that are counted, so it holds as many of them in any size of file.

    `batch_share` is the file's share of the batch's events.
    """
    affordable = int(np.clip(COUNTED_PAIRS * batch_share / len(points), FEWEST_REFERENCES, REFERENCE_CELLS))
    references = draw(rng, len(points), len(points) if settings.exact_counts else affordable)
    refs = points[references]
    is_reference = np.zeros(len(points), bool)
    is_reference[references] = True
    published = settings.radius_multiple * _median_nearest_distance(refs, engine)
    published = float(np.clip(published, np.finfo(np.float32).tiny, np.finfo(np.float32).max))
    radius = min(published, _capped_radius(refs[:CAP_REFS], settings.radius_cap, engine))

    neighbours = engine.count_within(points, refs, radius, Metric.MANHATTAN) - is_reference
    local = 1 + neighbours * ((len(points) - 1) / np.maximum(len(refs) - is_reference, 1))

    alone = np.flatnonzero(neighbours == 0)
    for others, itself in ((refs, is_reference), (points, np.ones(len(points), bool))):  # the cheap test first
        if len(alone):
            alone = alone[engine.count_within(points[alone], others, published, Metric.MANHATTAN) == itself[alone]]
        if len(alone) > min(MOST_ALONE, max(ALONE_SHARE * len(points), 2)):
            alone = alone[:0]  # not strays but a sparse population, beside a tight one (debris) that set the radius
    return Density(local, radius, published, alone)


def _median_nearest_distance(cells: Array, engine: Backend) -> float:
    """Over the probes that have no duplicate, since a radius of 0 would hold nothing."""
    distances = neighbour_distances(cells[:PROBES], cells, engine)
    if not distances.any():
        distances = neighbour_distances(cells[:PROBES], cells[distinct_rows(cells)[0]], engine)
    return float(np.median(distances[distances > 0].astype(np.float64))) if distances.any() else 1.0


def neighbour_distances(members: Array, points: Array, engine: Backend) -> Array:
    """From some of the points to the nearest other one, or 0 if there is no other."""
    return engine.kneighbors(members, points, min(2, len(points)), Metric.MANHATTAN)[1][:, -1]


def _capped_radius(cells: Array, share: float, engine: Backend) -> float:
    """The radius at which the median cell's ball holds this share of the cells, besides its own duplicates."""
    if share >= 1:
        return np.inf
    distances = np.sort(engine.pairwise(cells[:CAP_PROBES], cells, Metric.MANHATTAN), axis=1)
    duplicates = (distances == 0).sum(axis=1)
    ranks = np.minimum(duplicates + int(share * len(cells)), len(cells) - 1)
    return float(np.median(distances[np.arange(len(distances)), ranks].astype(np.float64))) or np.inf
