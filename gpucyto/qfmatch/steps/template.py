"""Meta-clusters: one identity for each population across a batch.

Samples join a growing template one by one. Each is then matched again to the template of all the others, which undoes
the luck of that order.

Scores between all the clusters of a batch would take quadratic time and memory. So the samples are taken in groups of
a few hundred clusters. The rest of the batch enters a group's scores only as its meta-clusters, each of which is one
histogram. Those are kept as running sums, so the time for a group does not depend on the size of the batch.
A group in which nothing has moved is not matched again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.qfmatch.steps.closeness import Closeness
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.matching import match
from gpucyto.qfmatch.steps.mixtures import MixtureSums, mix, mixing_weights
from gpucyto.qfmatch.steps.populations import Populations, concatenate
from gpucyto.qfmatch.steps.small_clusters import may_be_copies, without_copies

REFINING_ROUNDS = 3
UNPLACED = -1
GROUP_CLUSTERS = 256  # a group's scores cost the square of this, and each group has a fixed cost too
GROUP_SAMPLES = 4  # the fewest in a group, so that samples of many clusters still share that fixed cost


@dataclass(frozen=True, eq=False)
class Member:
    """One sample of a batch, with its drift taken out."""

    populations: Populations
    drift: Array
    counts: Callable[[], Any]  # fetches a sparse array of its events by cluster and bin

    def histograms(self) -> Array:
        counts = self.counts().toarray()
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Clusters:
    """The samples of a batch, on one set of bins."""

    samples: Sequence[Member]
    centers: Array
    closeness: Closeness
    engine: Backend

    def form(self, histograms: Sequence[Array]) -> QuadraticForm:
        return QuadraticForm.of(np.vstack(histograms), self.centers, self.engine)

    def groups(self) -> Iterator[list[int]]:
        """Runs of samples whose clusters are scored together. Samples with no clusters are in none."""
        group: list[int] = []
        clusters = 0
        for at, sample in enumerate(self.samples):
            if len(sample.populations):
                group.append(at)
                clusters += len(sample.populations)
            if clusters >= GROUP_CLUSTERS and len(group) >= GROUP_SAMPLES:
                yield group
                group = []
                clusters = 0
        if group:
            yield group

    def sums(self, metas: Sequence[Array]) -> MixtureSums:
        """Of the meta-clusters, given each sample's clusters' numbers."""
        sums = MixtureSums()
        for sample, own in zip(self.samples, metas, strict=True):
            sums.add(own, sample.populations, sample.histograms())
        return sums


def meta_clusters(clusters: Clusters, reference: int | None) -> list[Array]:
    """Per sample, a number for each cluster's meta-cluster. A reference's clusters are 0, 1, 2... and do not move."""
    if reference is None:
        return _grown(clusters, first_number=0)
    metas = _against_reference(clusters, reference)
    # What the reference lacks gets a template of its own.
    lacking = [_only(sample, own == UNPLACED) for sample, own in zip(clusters.samples, metas, strict=True)]
    for own, found in zip(metas, _grown(replace(clusters, samples=lacking), len(metas[reference])), strict=True):
        own[own == UNPLACED] = found
    return metas


def scores_against(clusters: Clusters, histograms: Array, metas: Sequence[Array]) -> list[Array]:
    """Per sample, the score of each cluster against its own meta-cluster's row of `histograms`."""
    scores = [np.empty(0) for _ in metas]
    for group in clusters.groups():
        needed, places = np.unique(np.concatenate([metas[at] for at in group]), return_inverse=True)
        form = clusters.form([histograms[needed], *(clusters.samples[at].histograms() for at in group)])
        found = form.paired_distances(places, len(needed) + np.arange(len(places)))
        for at, own in zip(group, _split(found, [len(metas[at]) for at in group]), strict=True):
            scores[at] = own
    return scores


class _Group:
    """Some samples, scored against each other and against the meta-clusters of the samples outside the group.

    Its rows are those meta-clusters, and then the samples' clusters.
    """

    def __init__(self, clusters: Clusters, samples: list[int], histograms: list[Array], outside: MixtureSums) -> None:
        self.closeness = clusters.closeness
        self.samples = [clusters.samples[at] for at in samples]
        parts = [sample.populations for sample in self.samples]
        sizes = [len(part) for part in parts]
        self.metas = np.full(sum(sizes), UNPLACED)
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.votes = np.ones(sum(sizes))  # how many samples a row stands for
        if len(outside):
            template, template_histograms, votes = outside.mixtures()
            parts = [template, *parts]
            histograms = [template_histograms, *histograms]
            self.metas = np.concatenate([template.names, self.metas])
            self.owners = np.concatenate([np.full(len(template), len(sizes)), self.owners])
            self.votes = np.concatenate([votes, self.votes])
        self.populations = concatenate(parts)
        self.form = clusters.form(histograms)
        self.rows = [np.flatnonzero(self.owners == place) for place in range(len(sizes))]

    def most_typical_first(self) -> list[int]:
        """By how near the other rows are to some cluster of the sample's own. A missing population costs."""
        costs = [self.form.distances(rows).min(axis=0).sum() for rows in self.rows]
        return [int(place) for place in np.argsort(np.round(costs, 6), kind="stable")]

    def best_metas(self, place: int) -> Array:
        """Match one sample to the placed rows. A cluster that spans several meta-clusters takes the closest.

        Meta-clusters that may be copies wait for the clusters that the others leave, so that they do not grow.
        """
        own = self.rows[place]
        found = np.full(len(own), UNPLACED)
        placed = np.flatnonzero(self.metas != UNPLACED)
        if not len(placed):
            return found
        parts = self.populations.take(placed)
        numbers, weights = mixing_weights(self.metas[placed], self.owners[placed], parts.shares)
        weights *= self.votes[placed]
        samples_with = weights.sum(axis=1)
        template, weights = mix(numbers, weights, parts)
        across = weights @ self.form.products[placed]
        products = np.block(
            [[across[:, placed] @ weights.T, across[:, own]], [across[:, own].T, self.form.products[np.ix_(own, own)]]]
        )
        sample = self.samples[place]
        both = concatenate([template, sample.populations])
        closeness = self.closeness.after(sample.drift)

        waits = np.zeros(len(template), bool) if closeness.as_published else may_be_copies(template, samples_with)
        for tier in (np.flatnonzero(~waits), np.flatnonzero(waits)):
            free = np.flatnonzero(found == UNPLACED)
            if len(tier) and len(free):
                rows = np.concatenate([tier, len(template) + free])
                form = QuadraticForm(products[np.ix_(rows, rows)])
                for pairing in match(form, both.take(rows), len(tier), closeness).pairings:
                    found[free[np.array(pairing.sides[1]) - len(tier)]] = numbers[tier[pairing.sides[0][0]]]
        return found

    def place_again(self, place: int, unused: Iterator[int]) -> None:
        """Take one sample out and match it to the others. A cluster that matches nothing starts a meta-cluster."""
        own = self.rows[place]
        before = self.metas[own]
        self.metas[own] = UNPLACED
        found = self.best_metas(place)
        for at in np.flatnonzero(found == UNPLACED):
            was_alone = before[at] not in self.metas and before[at] not in found
            found[at] = before[at] if was_alone else next(unused)
        self.metas[own] = found


def _grown(clusters: Clusters, first_number: int) -> list[Array]:
    """The meta-clusters that the samples make among themselves."""
    metas = [np.full(len(sample.populations), UNPLACED) for sample in clusters.samples]
    unused = count(first_number)
    sums = MixtureSums()
    groups = list(clusters.groups())
    group = None
    unsettled = groups
    for _ in range(1 + REFINING_ROUNDS):
        changed = []
        for samples in unsettled:
            histograms = [clusters.samples[at].histograms() for at in samples]
            for at, own in zip(samples, histograms, strict=True):
                if UNPLACED not in metas[at]:
                    sums.add(metas[at], clusters.samples[at].populations, own, sign=-1)
            if group is None or len(groups) > 1:  # the scores of a batch's only group never change
                group = _Group(clusters, samples, histograms, sums)
            for at, rows in zip(samples, group.rows, strict=True):
                group.metas[rows] = metas[at]

            for place in group.most_typical_first():
                group.place_again(place, unused)

            if not np.array_equal(
                np.concatenate([metas[at] for at in samples]), group.metas[np.concatenate(group.rows)]
            ):
                changed.append(samples)
            for at, rows, own in zip(samples, group.rows, histograms, strict=True):
                metas[at] = group.metas[rows]
                sums.add(metas[at], clusters.samples[at].populations, own)
        unsettled = changed
    if clusters.closeness.as_published or not groups:
        return metas
    template, _, _ = sums.mixtures()
    return without_copies(metas, [sample.populations for sample in clusters.samples], template, clusters.closeness)


def _against_reference(clusters: Clusters, reference: int) -> list[Array]:
    """Per sample, the reference's cluster that each cluster matches, or UNPLACED."""
    fixed = clusters.samples[reference]
    metas = [np.full(len(sample.populations), UNPLACED) for sample in clusters.samples]
    metas[reference] = np.arange(len(fixed.populations))
    sums = MixtureSums()
    sums.add(metas[reference], fixed.populations, fixed.histograms())
    for samples in clusters.groups():
        group = _Group(clusters, samples, [clusters.samples[at].histograms() for at in samples], sums)
        for place, at in enumerate(samples):
            if at != reference:
                metas[at] = group.best_metas(place)
    return metas


def _only(sample: Member, kept: Array) -> Member:
    return Member(sample.populations.take(kept), sample.drift, lambda: sample.counts()[np.flatnonzero(kept)])


def _split(values: Array, sizes: Sequence[int]) -> list[Array]:
    return np.split(values, np.cumsum(sizes)[:-1])
