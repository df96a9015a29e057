"""Steps 1 and 2: what each sample offers to the pool and to the uniform draw, and gathering those offers.

The pool favours sparse cells, so that rare populations get nodes. The uniform draw shows the batch as it is, and
tells where populations end. Every offered cell carries a random ticket, and the lowest tickets win whichever file
they come from. So files can be read in any order, and only one file's offer is held at a time.

By default the target density is solved for the file's share of the pool. Density is then counted only for a uniform
draw of candidates, a fixed multiple of that share, so its cost does not grow with the batch.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array, Rows, distinct_rows, lowest
from gpucyto.engine.backend import Backend
from gpucyto.populations.partitions import Pooled
from gpucyto.spade.steps.density import Density, local_density, target_density
from gpucyto.spade.steps.random import draw_in_order, generator_for
from gpucyto.spade.steps.settings import Settings

CELLS_PER_NODE = 5  # a share of a tiny batch is raised to give the pool this many
LARGEST_SHARE = 0.1  # of a batch that fills the pool: keeping most of a small batch would favour no cell
MOST_ENRICHMENT = 50  # candidates for each place in the pool, and so the most that a rare population is enriched
FEWEST_CANDIDATES = 500  # of one file, however many files there are; fewer give no usable density
UNIFORM_CELLS = 50_000  # in the uniform draw
SPARES_TOGETHER = 32  # files whose spare cells are held at a time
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
    """One sample's offers."""

    cells: Array  # to the pool
    tickets: Array
    uniform_cells: Array  # to the uniform draw
    uniform_tickets: Array
    spare_cells: Array  # k distinct ones, for a pool that would otherwise have too few
    diagnostics: Array  # the values named in DIAGNOSTICS


def downsample(points: Rows, settings: Settings, engine: Backend, batch_events: int) -> Downsampled:
    """Equation (1): a cell is dropped if LD <= OD, kept if LD <= TD, and otherwise kept with chance TD / LD."""
    if not len(points):
        return Downsampled(points[:], np.empty(0), points[:], np.empty(0), points[:], np.zeros(len(DIAGNOSTICS)))
    rng = generator_for(points, settings.seed)
    wanted = _wanted_cells(len(points), settings, batch_events)
    is_thrifty = settings.fills_pool and not settings.exact_counts
    candidates = _candidates(points, wanted, rng) if is_thrifty else points[:]
    density = local_density(
        candidates, settings, rng, engine, len(points) / batch_events, wanted if is_thrifty else np.inf
    )
    eligible = ~_outliers(density, settings.outlier_percentile)
    if settings.target_percentile is None:
        target = target_density(density.local[eligible], wanted)
    else:
        target = float(np.percentile(density.local, settings.target_percentile))
    kept = np.flatnonzero(eligible & (density.chances * density.local < target))
    tickets = rng.random(len(kept))
    offered = lowest(tickets, settings.pool_size)

    uniform_tickets = rng.random(len(points))
    drawn = np.flatnonzero(uniform_tickets < UNIFORM_CELLS / batch_events)

    events_per_candidate = len(points) / len(candidates)
    densities = events_per_candidate * np.array([target, *np.percentile(density.typical, [5, 50, 95])])
    diagnostics = np.array([len(kept), (~eligible).sum(), density.radius, density.published_radius, *densities])
    return Downsampled(
        candidates[kept[offered]],
        tickets[offered],
        points[drawn],
        uniform_tickets[drawn],
        _spare_cells(points, settings.k),
        diagnostics,
    )


def pool_cells(samples: Iterable[Downsampled], settings: Settings) -> Pooled:
    """Gather the offers."""
    pool = _Lottery(settings.pool_size)
    uniform = _Lottery(UNIFORM_CELLS)
    spares: list[Array] = []
    for sample in samples:
        pool.enter(sample.cells, sample.tickets)
        uniform.enter(sample.uniform_cells, sample.uniform_tickets)
        spares.append(sample.spare_cells)
        if len(spares) > SPARES_TOGETHER:
            spares = [_first_distinct(spares, settings.k)]
    return Pooled(_with_distinct_cells(pool.winners(), spares, settings.k), uniform.winners())


def distinct_cells(points: Array, k: int) -> Array:
    """k distinct points, or all that there are, whatever the order of the rows."""
    first = distinct_rows(points)[0]
    return points[first[np.linspace(0, len(first) - 1, min(k, len(first))).round().astype(int)]]


class _Lottery:
    """The `size` cells with the lowest tickets so far. Losers are dropped once as many again have entered."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cells: list[Array] = []
        self.tickets: list[Array] = []
        self.entered = 0

    def enter(self, cells: Array, tickets: Array) -> None:
        self.cells.append(cells)
        self.tickets.append(tickets)
        self.entered += len(cells)
        if self.entered > self.size:
            self._drop_losers()

    def winners(self) -> Array:
        self._drop_losers()
        return self.cells[0]

    def _drop_losers(self) -> None:
        cells = np.concatenate(self.cells)
        tickets = np.concatenate(self.tickets)
        order = np.argsort(tickets, kind="stable")
        if (np.diff(tickets[order]) == 0).any():  # near copies of a file get the same tickets, and neither is first
            order = np.lexsort((distinct_rows(cells)[1], tickets))
        self.cells = [cells[order[: self.size]]]
        self.tickets = [tickets[order[: self.size]]]
        self.entered = 0


def _wanted_cells(events: int, settings: Settings, batch_events: int) -> float:
    """How many cells a file of this many events should keep, unless the target is a percentile."""
    if settings.target_number is not None:
        return settings.target_number
    share = settings.target_share or min(LARGEST_SHARE, settings.pool_size / batch_events)
    return max(share, CELLS_PER_NODE * settings.k / batch_events) * events


def _candidates(points: Rows, wanted: float, rng: np.random.Generator) -> Array:
    """The cells whose density is counted."""
    count = max(math.ceil(MOST_ENRICHMENT * wanted), FEWEST_CANDIDATES)
    return points[draw_in_order(rng, len(points), count)] if count < len(points) else points[:]


def _outliers(density: Density, percentile: float | None) -> Array:
    outliers = np.zeros(len(density.local), bool)
    if percentile is None:
        outliers[density.alone] = True
    elif percentile > 0:
        outliers = density.local <= np.percentile(density.local, percentile)
    return outliers if not outliers.all() else ~outliers  # where all are equally sparse, none stands out


def _spare_cells(points: Rows, k: int) -> Array:
    found = distinct_cells(points[:: max(1, len(points) // (2 * k))], k)
    return found if len(found) == k else distinct_cells(points[:], k)


def _first_distinct(offers: list[Array], k: int) -> Array:
    """The first k in an order fixed by content, so that the offers may be gathered in any order and any stages."""
    cells = np.concatenate(offers)
    return cells[distinct_rows(cells)[0][:k]]


def _with_distinct_cells(cells: Array, offered_spares: list[Array], k: int) -> Array:
    """The cells, and as many spare ones as it takes to have k distinct ones, or all that there are."""
    distinct = len(distinct_rows(cells)[0])
    if distinct >= k:
        return cells
    spares = _first_distinct(offered_spares, k)
    first = np.sort(distinct_rows(np.concatenate([cells, spares]))[0])
    return np.concatenate([cells, spares[first[distinct:k] - len(cells)]])
