"""Meta-clusters: one identity for each population across a batch.

Samples join a growing template, the most typical first. Each is then matched again to the template of all the
others, which undoes the luck of that order.
"""

from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qf.closeness import Rule, marker_ranges
from gpucyto.qf.distance import Form
from gpucyto.qf.matching import match
from gpucyto.qf.populations import Populations, concatenate

REFINING_ROUNDS = 3
UNPLACED = -1


@dataclass(frozen=True, eq=False)
class Clusters:
    """The clusters of all samples together."""

    form: Form
    populations: Populations
    sample: Array  # of each cluster

    def mixtures(self, members: Array, metas: Array) -> tuple[Array, Populations]:
        """Weights on `members` that give each meta-cluster, in which every sample counts alike, and those."""
        names, meta = np.unique(metas, return_inverse=True)
        own = self.populations.take(members)
        cell = meta * (self.sample.max() + 1) + self.sample[members]
        weights = np.zeros((len(names), len(members)))
        weights[meta, np.arange(len(members))] = own.shares / np.bincount(cell, own.shares)[cell]
        present = weights.sum(axis=1)
        weights /= present[:, None]
        means = weights @ own.means
        variances = weights @ (own.variances + (own.means - means[meta]) ** 2)
        return weights, Populations(names, np.bincount(meta, own.shares) / present, means, variances)


def meta_clusters(clusters: Clusters, rule: Rule | None, reference: int | None) -> Array:
    """A number for each cluster's meta-cluster. A reference sample's clusters are 0, 1, 2... and do not move."""
    metas, ranges = np.full(len(clusters.sample), UNPLACED), marker_ranges(clusters.populations)
    free, samples = np.ones(len(metas), bool), _most_typical_first(clusters)

    def place(own: Array, others: Array) -> None:
        metas[own] = _best_metas(clusters, own, others, metas[others], ranges, rule)

    if reference is not None:
        fixed = np.flatnonzero(clusters.sample == reference)
        metas[fixed] = np.arange(len(fixed))
        for sample in samples[samples != reference]:
            place(np.flatnonzero(clusters.sample == sample), fixed)
        free = metas == UNPLACED  # what the reference lacks gets a template of its own

    for _ in range(1 + REFINING_ROUNDS):
        before = metas.copy()
        for sample in samples:
            own = np.flatnonzero(free & (clusters.sample == sample))
            place(own, np.flatnonzero(free & (clusters.sample != sample) & (metas != UNPLACED)))
            for cluster in own[metas[own] == UNPLACED]:
                kept = before[cluster] != UNPLACED and before[cluster] not in metas
                metas[cluster] = before[cluster] if kept else max(metas.max(), before.max()) + 1
        if np.array_equal(metas, before):
            break
    return metas


def _most_typical_first(clusters: Clusters) -> Array:
    """By how near the other samples' clusters are to some cluster of its own. A missing population costs."""
    samples = np.unique(clusters.sample)
    costs = [clusters.form.distances(clusters.sample == sample).min(axis=0).sum() for sample in samples]
    return samples[np.argsort(np.round(costs, 6), kind="stable")]


def _best_metas(clusters: Clusters, own: Array, others: Array, metas: Array, ranges: Array, rule: Rule | None) -> Array:
    """Match one sample's clusters to the template of `others`. A cluster that spans several takes the closest."""
    found = np.full(len(own), UNPLACED)
    if not len(own) or not len(others):
        return found
    weights, template = clusters.mixtures(others, metas)
    both = np.zeros((len(template) + len(own), len(clusters.sample)))
    both[: len(template), others], both[len(template) + np.arange(len(own)), own] = weights, 1
    populations = concatenate([template, clusters.populations.take(own)])
    for pairing in match(clusters.form.mixed(both), populations, len(template), ranges, rule).pairings:
        found[np.array(pairing.sides[1]) - len(template)] = template.names[pairing.sides[0][0]]
    return found
