"""Populations of cells, by a vote among the groupings of many random partitions.

One grouping is rough, because its borders are those of its clusters, and a close call can go either way. So the
grouping that agrees best with the others is taken as a first guess at the populations, together with any group that
it lacks and many others found. Each group of each grouping then votes, for all of its cells, in proportion to the
populations that those cells are in, and a cell takes the population with most votes. Borders become smooth, and a
population that few of the groupings found disappears.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gpucyto.engine.arrays import Array, distinct_rows, slices
from gpucyto.engine.backend import Backend
from gpucyto.engine.threads import thread_map
from gpucyto.populations.clusters import cross_table, jaccard, nearest_center, renumber
from gpucyto.populations.contacts import CellGraph
from gpucyto.populations.grouping import group_clusters
from gpucyto.populations.partitions import Chance, Pooled, random_centers

REPEATS = 24  # random partitions; the time is in proportion, and more gain little
VOTES = 4  # borders settle after two, and the others remove most groups that few groupings found
VOTES_TOGETHER = 1 << 16  # which stay in the cache
SAME_GROUP = 0.5  # the Jaccard index above which two groups count as the same; only one group can exceed it
OFTEN = 0.4  # of the groupings; a group that fewer found would lose the vote


@dataclass(frozen=True, eq=False)
class Consensus:
    populations: Array  # of each of the graph's cells
    groupings: Array  # [repeat, cell]


def find_consensus(graph: CellGraph, pooled: Pooled, rng: np.random.Generator, engine: Backend) -> Consensus:
    def grouping(chance: Chance) -> Array:
        return _grouping(graph, random_centers(pooled, chance, engine), engine)

    chances = [Chance.draw(pooled, rng) for _ in range(REPEATS)]
    groupings = np.array(thread_map(grouping, chances, engine.thread_starter()))

    # Cells that are together in every grouping vote as one bloc, whose size is the number of them that are linked.
    bloc_of_cell = distinct_rows(groupings.T)[1]
    of_blocs = np.empty((REPEATS, bloc_of_cell.max() + 1), groupings.dtype)
    of_blocs[:, bloc_of_cell] = groupings
    sizes = np.bincount(bloc_of_cell[graph.linked], minlength=of_blocs.shape[1]).astype(np.float64)
    populations = _first_guess(of_blocs, sizes)
    for _ in range(VOTES):
        populations = _vote(of_blocs, populations, sizes)
    return Consensus(populations[bloc_of_cell], groupings)


def _grouping(graph: CellGraph, centers: Array, engine: Backend) -> Array:
    clusters = nearest_center(graph.cells, centers, engine)[0]
    has_links = np.bincount(clusters[graph.linked], minlength=len(centers)) > 0
    strays = ~has_links[clusters]
    clusters = (np.cumsum(has_links) - 1)[clusters]
    if strays.any():
        clusters[strays] = nearest_center(graph.cells[strays], centers[has_links], engine)[0]
    return group_clusters(graph, clusters, engine).astype(np.int16)[clusters]


def _first_guess(groupings: Array, sizes: Array) -> Array:
    """The most typical grouping, with the groups that it lacks and that are found often."""
    disagreements, times_found = _compare(groupings, sizes)
    most_typical_first = np.argsort(disagreements, kind="stable")
    guess = groupings[most_typical_first[0]].astype(np.int64)
    for repeat in most_typical_first[1:]:
        shared = cross_table(groupings[repeat], guess, (times_found.shape[1], int(guess.max()) + 1), sizes)
        lacked = jaccard(shared).max(axis=1) <= SAME_GROUP
        for group in np.flatnonzero(lacked & (times_found[repeat] >= OFTEN * len(groupings))):
            guess[groupings[repeat] == group] = guess.max() + 1
    return guess


def _compare(groupings: Array, sizes: Array) -> tuple[Array, Array]:
    """How often each grouping differs from another over a pair of cells, and how many have each of its groups."""
    count = int(groupings.max()) + 1
    disagreements = np.zeros(len(groupings))
    times_found = np.ones((len(groupings), count), np.int64)
    for a, b in combinations(range(len(groupings)), 2):
        shared = cross_table(groupings[a], groupings[b], (count, count), sizes)
        together_in_either = np.square(shared.sum(axis=0)).sum() + np.square(shared.sum(axis=1)).sum()
        disagreements[[a, b]] += together_in_either - 2 * np.square(shared).sum()
        same = jaccard(shared) > SAME_GROUP
        times_found[a] += same.any(axis=1)
        times_found[b] += same.any(axis=0)
    return disagreements, times_found


def _vote(groupings: Array, populations: Array, sizes: Array) -> Array:
    count = int(populations.max()) + 1
    shares = []
    for groups in groupings:
        shared = cross_table(groups, populations, (int(groups.max()) + 1, count), sizes)
        shares.append((shared / shared.sum(axis=1, keepdims=True)).astype(np.float32))
    winners = np.empty_like(populations)
    for blocs in slices(len(populations), VOTES_TOGETHER // count):
        votes = np.zeros((blocs.stop - blocs.start, count), np.float32)
        for own, groups in zip(shares, groupings[:, blocs], strict=True):
            votes += own.take(groups, axis=0)
        winners[blocs] = votes.argmax(axis=1)
    return renumber(winners)
