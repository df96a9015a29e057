"""Meta-clusters: one identity for each population across a batch.

Samples join a growing template, the most typical first. Each is then matched again to the template of all the
others, which undoes the luck of that order.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.closeness import RefusalRule, marker_ranges, widest_gap
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.matching import match
from gpucyto.qfmatch.steps.populations import Populations, concatenate

REFINING_ROUNDS = 3
UNPLACED = -1
DISTINCT = RefusalRule(max_range_share=0.25, max_sd=2)  # tighter than for a match, which must allow for drift


@dataclass(frozen=True, eq=False)
class Clusters:
    """The clusters of all samples together."""

    form: QuadraticForm
    populations: Populations
    sample: Array  # of each cluster

    def mixtures(self, members: Array, metas: Array) -> tuple[Array, Populations, Array]:
        """Weights on `members` that give each meta-cluster, in which every sample counts alike.

        Also returns the meta-clusters, and how many samples have each.
        """
        names, meta = np.unique(metas, return_inverse=True)
        own = self.populations.take(members)
        cell = meta * (self.sample.max() + 1) + self.sample[members]
        weights = np.zeros((len(names), len(members)))
        weights[meta, np.arange(len(members))] = own.shares / np.bincount(cell, own.shares)[cell]
        present = weights.sum(axis=1)
        weights /= present[:, None]
        means = weights @ own.means
        variances = weights @ (own.variances + (own.means - means[meta]) ** 2)
        return weights, Populations(names, np.bincount(meta, own.shares) / present, means, variances), present


class GrowingTemplate:
    """A template that samples join and leave. It keeps each meta-cluster's products with every cluster, so that
    matching a sample takes time in proportion to the batch, and not to its square.
    """

    def __init__(self, clusters: Clusters, rule: RefusalRule | None) -> None:
        self.clusters = clusters
        self.rule = rule
        self.ranges = marker_ranges(clusters.populations)
        self.metas = np.full(len(clusters.sample), UNPLACED)
        self.products: dict[int, Array] = {}  # summed over the samples that have the meta-cluster

    def join(self, own: Array, metas: Array) -> None:
        self.metas[own] = metas
        self._add(own, 1)

    def leave(self, own: Array) -> None:
        self._add(own[self.metas[own] != UNPLACED], -1)
        self.metas[own] = UNPLACED

    def best_metas(self, own: Array) -> Array:
        """Match one sample's clusters to the template. A cluster that spans several meta-clusters takes the closest."""
        found = np.full(len(own), UNPLACED)
        members = np.flatnonzero(self.metas != UNPLACED)
        if not len(own) or not len(members):
            return found
        weights, template, samples = self.clusters.mixtures(members, self.metas[members])
        across = np.array([self.products[meta] for meta in template.names]) / samples[:, None]
        among = self.clusters.form.products[np.ix_(own, own)]
        form = QuadraticForm(np.block([[across[:, members] @ weights.T, across[:, own]], [across[:, own].T, among]]))
        populations = concatenate([template, self.clusters.populations.take(own)])
        for pairing in match(form, populations, len(template), self.ranges, self.rule).pairings:
            found[np.array(pairing.sides[1]) - len(template)] = template.names[pairing.sides[0][0]]
        return found

    def _add(self, own: Array, sign: int) -> None:
        if len(own):
            weights, part, _ = self.clusters.mixtures(own, self.metas[own])
            for meta, row in zip(part.names, weights @ self.clusters.form.products[own], strict=True):
                self.products[meta] = self.products.get(meta, 0) + sign * row


def meta_clusters(clusters: Clusters, rule: RefusalRule | None, reference: int | None) -> Array:
    """A number for each cluster's meta-cluster. A reference sample's clusters are 0, 1, 2... and do not move."""
    metas = np.full(len(clusters.sample), UNPLACED)
    samples = [np.flatnonzero(clusters.sample == sample) for sample in _most_typical_first(clusters)]
    if reference is not None:
        fixed = np.flatnonzero(clusters.sample == reference)
        lone = GrowingTemplate(clusters, rule)
        lone.join(fixed, np.arange(len(fixed)))
        for own in samples:
            metas[own] = lone.best_metas(own)
        metas[fixed] = lone.metas[fixed]
        samples = [own[metas[own] == UNPLACED] for own in samples]  # what it lacks gets a template of its own

    template = GrowingTemplate(clusters, rule)
    unused = count(metas.max() + 1)
    for _ in range(1 + REFINING_ROUNDS):
        before = template.metas.copy()
        for own in samples:
            template.leave(own)
            found = template.best_metas(own)
            for at in np.flatnonzero(found == UNPLACED):
                was_alone = before[own[at]] not in template.metas and before[own[at]] not in found
                found[at] = before[own[at]] if was_alone else next(unused)
            template.join(own, found)
        if np.array_equal(template.metas, before):
            break
    return np.where(metas == UNPLACED, template.metas, metas)


def coarsened(clusters: Clusters, metas: Array) -> Array:
    """Join the meta-clusters that no marker tells apart, the closest first.

    Clustering a file into k nodes cuts its populations in arbitrary places, and not in the same ones as in the next
    file. The frequencies of such pieces mean nothing. Those of their unions do.
    """
    metas, everything, ranges = metas.copy(), np.arange(len(metas)), marker_ranges(clusters.populations)
    while True:
        weights, template, _ = clusters.mixtures(everything, metas)
        distances = QuadraticForm(weights @ clusters.form.products @ weights.T).distances()
        first, second = np.triu_indices(len(template), 1)
        for at in distances[first, second].argsort(kind="stable"):
            if not widest_gap(template, first[at], second[at], ranges, DISTINCT):
                metas[metas == template.names[second[at]]] = template.names[first[at]]
                break
        else:
            return metas


def _most_typical_first(clusters: Clusters) -> Array:
    """By how near the other samples' clusters are to some cluster of its own. A missing population costs."""
    samples = np.unique(clusters.sample)
    costs = [clusters.form.distances(clusters.sample == sample).min(axis=0).sum() for sample in samples]
    return samples[np.argsort(np.round(costs, 6), kind="stable")]
