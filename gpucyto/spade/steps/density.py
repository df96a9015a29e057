"""Local density: how many cells lie within a radius of each cell.

A cell will be kept if its chance, a random number up to 1, times its density is under the target. Where few are kept,
most lie so dense that a tenth of the references already rules that out, and their counts are not finished.
"""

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
SCREEN_SHARE = 0.1  # of the references
SCREENED_BELOW = 0.05  # the share of cells to keep; above it, too few are ruled out to repay the screen
TYPICAL_CELLS = 1000  # whose counts are always finished, for the diagnostics


class Density(NamedTuple):
    local: Array  # cells of the file within `radius`, the cell itself included; rough for one that is ruled out
    chances: Array
    typical: Array  # the densities of all cells, or of some random ones
    radius: float
    published_radius: float
    alone: Array  # indices of the cells with no neighbour within the published radius


def local_density(
    points: Array,
    settings: Settings,
    rng: np.random.Generator,
    engine: Backend,
    batch_share: float = 1,
    wanted: float = np.inf,
) -> Density:
    """The radius is measured among the cells that are counted, so it holds as many of them in any size of file.

    `batch_share` is the file's share of the batch's events, and about `wanted` of the points will be kept.
    """
    affordable = int(np.clip(COUNTED_PAIRS * batch_share / len(points), FEWEST_REFERENCES, REFERENCE_CELLS))
    references = draw(rng, len(points), len(points) if settings.exact_counts else affordable)
    refs = points[references]
    is_reference = np.zeros(len(points), bool)
    is_reference[references] = True
    published = settings.radius_multiple * _median_nearest_distance(refs, engine)
    published = float(np.clip(published, np.finfo(np.float32).tiny, np.finfo(np.float32).max))
    radius = min(published, _capped_radius(refs[:CAP_REFS], settings.radius_cap, engine))

    chances = rng.random(len(points))
    local = np.empty(len(points))
    counted: Array | slice = slice(None)
    typical: Array | slice = slice(None)
    if wanted < SCREENED_BELOW * len(points) and len(refs) >= FEWEST_REFERENCES:
        local, is_counted = _screen(points, references, radius, chances, wanted, engine)
        typical = references[:TYPICAL_CELLS]
        is_counted[typical] = True
        counted = np.flatnonzero(is_counted)
    neighbours = engine.count_within(points[counted], refs, radius, Metric.MANHATTAN) - is_reference[counted]
    local[counted] = 1 + neighbours * ((len(points) - 1) / np.maximum(len(refs) - is_reference[counted], 1))

    alone = np.flatnonzero(local == 1)
    for others, itself in ((refs, is_reference), (points, np.ones(len(points), bool))):  # the cheap test first
        if len(alone):
            alone = alone[engine.count_within(points[alone], others, published, Metric.MANHATTAN) == itself[alone]]
        if len(alone) > min(MOST_ALONE, max(ALONE_SHARE * len(points), 2)):
            alone = alone[:0]  # not strays but a sparse population, beside a tight one (debris) that set the radius
    return Density(local, chances, local[typical], radius, published, alone)


def target_density(densities: Array, wanted: float) -> float:
    """The TD at which the expected number of cells kept, the sum of min(1, TD / LD), is `wanted`."""
    ordered = np.sort(densities)
    if wanted >= len(ordered):
        return float(ordered[-1]) + 1
    denser = np.cumsum(1 / ordered[::-1])[::-1]  # the sum of 1 / LD from each cell on
    kept_if_target = np.arange(len(ordered)) + ordered * denser
    all_kept = min(int(np.searchsorted(kept_if_target, wanted)), len(ordered) - 1)
    return float((wanted - all_kept) / denser[all_kept])


def _screen(
    points: Array, references: Array, radius: float, chances: Array, wanted: float, engine: Backend
) -> tuple[Array, Array]:
    """Rough densities from a few of the references, and whether each cell may still be kept.

    One is added to each rough count, which makes 1 / density right on average, and else too low. So the target that
    they give errs on the high side. A cell is ruled out only if even its least possible density is too high for it.
    """
    few = references[: int(SCREEN_SHARE * len(references))]
    found = engine.count_within(points, points[few], radius, Metric.MANHATTAN)
    found[few] -= 1
    rough = (found + 1) * (len(points) / (len(few) + 1))
    at_least = found * (len(points) / len(references))
    return rough, chances * at_least < target_density(rough, wanted)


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
    distances = engine.pairwise(cells[:CAP_PROBES], cells, Metric.MANHATTAN)
    distances.sort(axis=1)
    duplicates = (distances == 0).sum(axis=1)
    ranks = np.minimum(duplicates + int(share * len(cells)), len(cells) - 1)
    return float(np.median(distances[np.arange(len(distances)), ranks].astype(np.float64))) or np.inf
