"""The populations that samples with no labels share: SPADE's, found in all of the samples together.

Clustering each sample on its own would cut a lineage in other places in each. So the samples are aligned, their cells
are pooled, and one set of populations is found for all.

Where a sample lacks a population, a few outlying cells of its neighbours still fall to that population's centres.
They are given back, so that the population is reported as absent.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpucyto.engine.arrays import Array, Rows
from gpucyto.engine.backend import Backend
from gpucyto.qfmatch.steps.alignment import CELLS, Alignment, align_samples
from gpucyto.qfmatch.steps.closeness import SD_FLOOR, marker_ranges
from gpucyto.qfmatch.steps.populations import Labels, Populations, describe
from gpucyto.qfmatch.steps.strays import pull_in_strays
from gpucyto.spade.steps.clusters import nearest_center
from gpucyto.spade.steps.downsample import Downsampled, distinct_cells, downsample, pool_cells
from gpucyto.spade.steps.random import draw, generator_for
from gpucyto.spade.steps.settings import Settings
from gpucyto.spade.steps.tree import fit_tree

DEPLETED = 0.2  # of a population's share of the batch: a sample that has more has the population
OUTLYING_SDS = 1.5  # from a population's mean, in some marker, to that of a few cells which are not of it
STANDARD_ERRORS = 3  # are allowed on top


@dataclass(frozen=True, eq=False)
class Offer(Downsampled):
    """What one sample gives to the search for populations."""

    for_alignment: Array


@dataclass(frozen=True, eq=False)
class SharedPopulations:
    """The batch's populations, as one of its samples is labelled with them."""

    populations: Populations  # the largest first, as the pooled cells show them
    centers: Array
    center_codes: Array  # each centre's population, from 1
    alignment: Alignment

    @property
    def names(self) -> Array:
        return self.populations.names

    def labels(self, points: Array, engine: Backend) -> Labels:
        """With the names of only those populations that the sample has."""
        aligned = self.alignment(points)
        codes = self.center_codes[nearest_center(aligned, self.centers, engine)[0]]
        is_absent = self._absent(aligned, codes)
        if is_absent.any():
            others = ~is_absent[self.center_codes]
            moved = is_absent[codes]
            codes[moved] = self.center_codes[others][nearest_center(aligned[moved], self.centers[others], engine)[0]]
        return Labels(codes, self.names).without_empty()

    def _absent(self, aligned: Array, codes: Array) -> Array:
        """For each code, whether its events are only a few outlying cells of the population's neighbours."""
        sizes = np.bincount(codes, minlength=len(self.names) + 1)
        is_absent = (sizes > 0) & (sizes < DEPLETED * len(codes) * np.append(0, self.populations.shares))
        sds = np.maximum(np.sqrt(self.populations.variances), SD_FLOOR * marker_ranges(self.populations))
        for code in np.flatnonzero(is_absent):
            gaps = np.abs(aligned[codes == code].mean(axis=0, dtype=np.float64) - self.populations.means[code - 1])
            is_absent[code] = (gaps / sds[code - 1]).max() > OUTLYING_SDS + STANDARD_ERRORS / np.sqrt(sizes[code])
        return is_absent


def make_offer(points: Rows, settings: Settings, engine: Backend, batch_events: int) -> Offer:
    drawn = points[draw(generator_for(points, settings.seed), len(points), CELLS)]
    return Offer(**vars(downsample(points, settings, engine, batch_events)), for_alignment=pull_in_strays(drawn))


def find_shared(
    offers: Sequence[Callable[[], Offer]], markers: Sequence[str], settings: Settings, engine: Backend, *, aligns: bool
) -> list[SharedPopulations]:
    """For each sample, whose offer is fetched when it is needed."""
    if aligns:
        alignments = align_samples(len(offers), lambda at: offers[at]().for_alignment, engine)
    else:
        alignments = [Alignment.none(len(markers))] * len(offers)

    def aligned_offers() -> Iterator[Downsampled]:
        return (_aligned(offer(), alignment) for offer, alignment in zip(offers, alignments, strict=True))

    settings = replace(settings, k=_possible_nodes(aligned_offers(), settings.k))
    pooled = pool_cells(aligned_offers(), settings)
    tree = fit_tree(pooled, settings, engine)
    of_nodes = tree.populations()
    sizes = np.bincount(of_nodes, tree.node_sizes)
    largest_first = np.argsort(-sizes, kind="stable")
    names = np.array(tree.names(of_nodes, markers), object)[largest_first]
    codes = (largest_first.argsort() + 1)[of_nodes[tree.reference_nodes - 1]].astype(np.min_scalar_type(len(names)))

    cells = np.concatenate([pooled.uniform, pooled.pool])
    populations = describe(cells, Labels(codes[nearest_center(cells, tree.references, engine)[0]], names))
    populations = replace(populations, shares=sizes[largest_first] / sizes.sum())
    return [SharedPopulations(populations, tree.references, codes, alignment) for alignment in alignments]


def _aligned(offer: Offer, alignment: Alignment) -> Downsampled:
    return replace(
        offer,
        cells=alignment(offer.cells),
        uniform_cells=alignment(offer.uniform_cells),
        spare_cells=alignment(offer.spare_cells),
    )


def _possible_nodes(offers: Iterator[Downsampled], k: int) -> int:
    """k, or the number of distinct events if that is less."""
    distinct = next(offers).spare_cells
    while len(distinct := distinct_cells(distinct, k)) < k and (offer := next(offers, None)):
        distinct = np.concatenate([distinct, offer.spare_cells])
    return len(distinct)
