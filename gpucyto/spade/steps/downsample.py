"""Steps 1 and 2: density-dependent downsampling of each sample, and pooling."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend
from gpucyto.errors import InputError
from gpucyto.spade.steps.density import Density, local_density
from gpucyto.spade.steps.random import generator_for, lowest
from gpucyto.spade.steps.settings import Settings

CELLS_PER_NODE = 5  # a share of a tiny batch is raised to give the pool this many
DIAGNOSTICS = (
    "kept",
    "outliers",
    "radius",
    "published_radius",
    "target_density",
    "density_p5",
    "density_p50",
    "density_p95",
)


@dataclass(frozen=True, eq=False)
class Downsampled:
    cells: Array
    tickets: Array  # random numbers: the pool takes the cells with the lowest, whichever file they come from
    spare_cells: Array  # k distinct ones, for a pool that would otherwise have too few
    diagnostics: Array  # the values named in DIAGNOSTICS


def downsample(points: Array, settings: Settings, engine: Backend, batch_events: int) -> Downsampled:
    """Equation (1): a cell is dropped if LD <= OD, kept if LD <= TD, and otherwise kept with chance TD / LD."""
    rng = generator_for(points, settings.seed)
    density = local_density(points, settings, rng, engine)
    eligible = ~_outliers(density, settings.outlier_percentile)
    if settings.target_percentile is not None:
        target = float(np.percentile(density.local, settings.target_percentile))
    else:
        share = max(settings.target_share or 0, CELLS_PER_NODE * settings.k / batch_events)
        target = target_density(density.local[eligible], settings.target_number or share * len(points))
    kept = np.flatnonzero(eligible & (rng.random(len(points)) * density.local < target))

    tickets = rng.random(len(kept))
    offered = lowest(tickets, settings.pool_size)
    counts = (len(kept), len(points) - eligible.sum())
    spread = np.percentile(density.local, [5, 50, 95])
    diagnostics = np.array([*counts, density.radius, density.published_radius, target, *spread])
    return Downsampled(points[kept[offered]], tickets[offered], _spare_cells(points, settings.k), diagnostics)


def target_density(densities: Array, wanted: float) -> float:
    """The TD at which the expected number of cells kept, the sum of min(1, TD / LD), is `wanted`."""
    ordered = np.sort(densities)
    if wanted >= len(ordered):
        return float(ordered[-1]) + 1
    denser = np.cumsum(1 / ordered[::-1])[::-1]  # the sum of 1 / LD from each cell on
    kept_if_target = np.arange(len(ordered)) + ordered * denser
    all_kept = min(int(np.searchsorted(kept_if_target, wanted)), len(ordered) - 1)
    return float((wanted - all_kept) / denser[all_kept])


def pool_cells(samples: Iterable[Downsampled], settings: Settings) -> Array:
    """A draw of at most `pool_size` kept cells, holding one sample's at a time. It has k distinct cells."""
    cells: list[Array] = []
    spares = []
    tickets = np.empty(0)
    for sample in samples:
        tickets = np.concatenate([tickets, sample.tickets])
        winners = lowest(tickets, settings.pool_size)
        tickets = tickets[winners]
        cells = [np.concatenate([*cells, sample.cells])[winners]]
        spares.append(sample.spare_cells)
    return _topped_up(cells[0], np.concatenate(spares), settings.k)


def _topped_up(pool: Array, spares: Array, k: int) -> Array:
    distinct = len(distinct_rows(pool)[0])
    if distinct >= k:
        return pool
    spares = distinct_cells(spares, k)
    if len(spares) < k:
        raise InputError(f"k is {k:,}, but the samples have only {len(spares):,} distinct events. Lower k.")
    first = np.sort(distinct_rows(np.concatenate([pool, spares]))[0])
    return np.concatenate([pool, spares[first[distinct:k] - len(pool)]])


def _spare_cells(points: Array, k: int) -> Array:
    found = distinct_cells(points[:: max(1, len(points) // (2 * k))], k)
    return found if len(found) == k else distinct_cells(points, k)


def distinct_cells(points: Array, k: int) -> Array:
    """k distinct points, or all that there are, whatever the order of the rows."""
    first = distinct_rows(points)[0]
    return points[first[np.linspace(0, len(first) - 1, min(k, len(first))).round().astype(int)]]


def _outliers(density: Density, percentile: float | None) -> Array:
    outliers = np.zeros(len(density.local), bool)
    if percentile is None:
        outliers[density.alone] = True
    elif percentile > 0:
        outliers = density.local <= np.percentile(density.local, percentile)
    return outliers if not outliers.all() else ~outliers  # where all are equally sparse, none stands out
