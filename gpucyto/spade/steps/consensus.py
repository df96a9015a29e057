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

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.spade.steps.clusters import cross_table, jaccard, nearest_center, renumber
from gpucyto.spade.steps.contacts import CellGraph
from gpucyto.spade.steps.downsample import Pooled
from gpucyto.spade.steps.grouping import group_clusters
from gpucyto.spade.steps.partitions import random_centers

REPEATS = 24  # random partitions; the time is in proportion, and more gain little
VOTES = 4  # borders settle after two, and the others remove most groups that few groupings found
SAME_GROUP = 0.5  # the Jaccard index above which two groups count as the same; only one group can exceed it
OFTEN = 0.4  # of the groupings; a group that fewer found would lose the vote


@dataclass(frozen=True, eq=False)
class Consensus:
    populations: Array  # of each of the graph's cells
    groupings: Array  # [repeat, cell]


def find_consensus(graph: CellGraph, pooled: Pooled, rng: np.random.Generator, engine: Backend) -> Consensus:
    groupings = np.array([_grouping(graph, random_centers(pooled, rng, engine), engine) for _ in range(REPEATS)])
    populations = _first_guess(groupings, graph.linked)
    for _ in range(VOTES):
        populations = _vote(groupings, populations, graph.linked)
    return Consensus(populations, groupings)


def _grouping(graph: CellGraph, centers: Array, engine: Backend) -> Array:
    clusters = nearest_center(graph.cells, centers, engine)[0]
    has_links = np.bincount(clusters[graph.linked], minlength=len(centers)) > 0
    strays = ~has_links[clusters]
    clusters = (np.cumsum(has_links) - 1)[clusters]
    if strays.any():
        clusters[strays] = nearest_center(graph.cells[strays], centers[has_links], engine)[0]
    return group_clusters(graph, clusters, engine).astype(np.int16)[clusters]


def _first_guess(groupings: Array, linked: Array) -> Array:
    """The most typical grouping, with the groups that it lacks and that are found often."""
    compared = groupings[:, linked]
    disagreements, times_found = _compare(compared)
    most_typical_first = np.argsort(disagreements, kind="stable")
    guess = groupings[most_typical_first[0]].astype(np.int64)
    for repeat in most_typical_first[1:]:
        shared = cross_table(compared[repeat], guess[linked], (times_found.shape[1], int(guess.max()) + 1))
        lacked = jaccard(shared).max(axis=1) <= SAME_GROUP
        for group in np.flatnonzero(lacked & (times_found[repeat] >= OFTEN * len(groupings))):
            guess[groupings[repeat] == group] = guess.max() + 1
    return guess


def _compare(groupings: Array) -> tuple[Array, Array]:
    """How often each grouping differs from another over a pair of cells, and how many have each of its groups."""
    count = int(groupings.max()) + 1
    disagreements = np.zeros(len(groupings), np.int64)
    times_found = np.ones((len(groupings), count), np.int64)
    for a, b in combinations(range(len(groupings)), 2):
        shared = cross_table(groupings[a], groupings[b], (count, count))
        together_in_either = np.square(shared.sum(axis=0)).sum() + np.square(shared.sum(axis=1)).sum()
        disagreements[[a, b]] += together_in_either - 2 * np.square(shared).sum()
        same = jaccard(shared) > SAME_GROUP
        times_found[a] += same.any(axis=1)
        times_found[b] += same.any(axis=0)
    return disagreements, times_found


def _vote(groupings: Array, populations: Array, linked: Array) -> Array:
    count = int(populations.max()) + 1
    votes = np.zeros((len(populations), count), np.float32)
    for groups in groupings:
        shared = cross_table(groups[linked], populations[linked], (int(groups.max()) + 1, count))
        shares = shared / shared.sum(axis=1, keepdims=True)
        votes += shares.astype(np.float32)[groups]
    return renumber(votes.argmax(axis=1))
