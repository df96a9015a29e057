"""A batch's template: the populations that its samples share, and how it is built in one read of each."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.spool import Spool
from gpucyto.preprocess.recipe import Batch, Recipe, Values
from gpucyto.qfmatch.labels import LabelSource, labels_of
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.binning import Bins
from gpucyto.qfmatch.steps.distance import QuadraticForm, histograms
from gpucyto.qfmatch.steps.populations import Labels, Populations, concatenate, describe, label_array, unused_names
from gpucyto.qfmatch.steps.samples import events_for_bins, shared_bins
from gpucyto.qfmatch.steps.template import Clusters, coarsened, meta_clusters
from gpucyto.runtime.job import Job
from gpucyto.spade.steps.random import generator_for, lowest

MAX_BATCH_CLUSTERS = 20_000  # their scores take 3 GB
HISTOGRAM_EVENTS = 2000  # a larger cluster's histogram is of about so many of its events


@dataclass(frozen=True, eq=False)
class Template:
    """The populations of a batch, each with one identity in all of its samples.

    Attributes
    ----------
    frequencies
        The percent of each sample (columns) in each population (rows).
    members
        A row per sample and cluster, with its population and its score against the template.
    """

    frequencies: pd.DataFrame
    members: pd.DataFrame = field(repr=False)
    recipe: Recipe = field(repr=False)
    populations: Populations = field(repr=False)
    centers: Array = field(repr=False)  # of the batch's bins
    histograms: Array = field(repr=False)  # [population, bin]
    codes: tuple[Array, ...] = field(repr=False)  # per sample: each event's row of `frequencies` from 1, or 0

    def __str__(self) -> str:
        frequencies = self.frequencies.dropna(axis=1)  # without the samples that have no events
        populations, samples = frequencies.shape
        everywhere = (frequencies > 0).all(axis=1).sum()
        return f"{populations} populations in {samples} samples, {everywhere} of them in every sample"

    @property
    def labels(self) -> list[Array]:
        """Each event's population, per sample. Background is -1, or ``""`` among text."""
        names = label_array(self.populations.names.tolist())
        return [names[codes] for codes in self.codes]

    @property
    def means(self) -> pd.DataFrame:
        """Each population's mean in each marker."""
        return pd.DataFrame(self.populations.means, self.frequencies.index, list(self.recipe.markers))


@dataclass(frozen=True, eq=False)
class SampleClusters:
    """What matching needs of one sample, besides its histograms."""

    labels: Labels
    populations: Populations
    for_bins: Array  # events from which the batch's bins are made


@dataclass(frozen=True)
class ReadClusters:
    """The task of reading one sample's clusters. It also returns the events and codes for their histograms."""

    settings: MatchSettings
    backend: str
    events_for_bins: int

    def __call__(self, sample: Values, source: LabelSource) -> tuple[SampleClusters, tuple[Array, Array]]:
        points = sample.points
        labels = labels_of(sample, source, self.settings, self.backend)
        # Tickets run up to the size of the event's cluster, so every cluster holds about as many of the lowest.
        # That gives rare clusters bins of their own.
        sizes = np.bincount(labels.codes)
        tickets = generator_for(points, self.settings.seed).random(len(points)) * sizes[labels.codes]
        for_bins = points[lowest(tickets, self.events_for_bins)]
        counted = np.flatnonzero(tickets < HISTOGRAM_EVENTS)
        return SampleClusters(labels, describe(points, labels), for_bins), (points[counted], labels.codes[counted])


def build_template(
    batch: Batch, sources: Sequence[LabelSource], reference: int | None, settings: MatchSettings, job: Job
) -> Template:
    samples, bins, counts = _read_clusters(batch, sources, settings, job)
    with job.stage("Matching"):
        # An order that the contents decide, so that the order of the files does not matter.
        contents = [
            (zlib.crc32(own.tobytes()), each.populations.means.tobytes())
            for own, each in zip(counts, samples, strict=True)
        ]
        order = sorted(range(len(samples)), key=contents.__getitem__)
        sizes = [len(counts[at]) for at in order]
        stacked = np.vstack([counts[at] for at in order])
        populations = concatenate([samples[at].populations for at in order])
        form = QuadraticForm.of(stacked, bins.centers, get_backend(job.host_backend))
        clusters = Clusters(form, populations, np.repeat(np.arange(len(order)), sizes))

        metas = meta_clusters(clusters, settings.rule, None if reference is None else order.index(reference))
        is_unlabelled = all(source is None for source in sources)
        fixed_names = [] if reference is None else samples[reference].labels.names.tolist()
        if is_unlabelled and len(batch.recipe.markers) != 2:
            metas = coarsened(clusters, metas)
            fixed_names = []
        metas, names = _named(metas, populations.shares, fixed_names)
        if not is_unlabelled and reference is None:
            names = _agreed_names(metas, populations.names) or names

    owners = np.repeat(order, sizes)  # each cluster's sample
    index = pd.Index(names, name="population")
    percents = np.zeros((len(names), len(samples)))
    np.add.at(percents, (metas, owners), 100 * populations.shares)
    weights, template, _ = clusters.mixtures(np.arange(len(metas)), metas)
    members = pd.DataFrame(
        {
            "sample": np.array(batch.names)[owners],
            "cluster": populations.names,
            "population": index[metas],
            "percent": 100 * populations.shares,
            "score": form.distances_to_mixtures(weights, metas),
        }
    )
    recodes = [np.array([0, *metas[owners == at] + 1], np.min_scalar_type(len(names))) for at in range(len(samples))]
    return Template(
        frequencies=pd.DataFrame(percents, index, list(batch.names)),
        members=members.iloc[owners.argsort(kind="stable")].reset_index(drop=True),
        recipe=batch.recipe,
        populations=replace(template, names=np.fromiter(names, object), shares=percents.mean(axis=1) / 100),
        centers=bins.centers,
        histograms=weights @ (stacked / stacked.sum(axis=1, keepdims=True)),
        codes=tuple(recode[each.labels.codes] for recode, each in zip(recodes, samples, strict=True)),
    )


def _read_clusters(
    batch: Batch, sources: Sequence[LabelSource], settings: MatchSettings, job: Job
) -> tuple[list[SampleClusters], Bins, list[Array]]:
    """Each sample's clusters, the batch's bins, and each sample's counts by cluster and bin.

    The bins are known only when all samples have been read, so the events to count wait in a spool.
    """
    spool = Spool()
    found: dict[int, SampleClusters] = {}
    waiting: dict[int, Callable[[], tuple[Array, Array]]] = {}
    task = ReadClusters(settings, job.backend, events_for_bins(len(batch.inputs)))
    for index, (clusters, counted) in job.map("Reading clusters", task, batch.inputs, extras=sources):
        found[index] = clusters
        waiting[index] = spool.keep(counted)
    samples = [found[index] for index in range(len(found))]
    total = sum(len(each.populations) for each in samples)
    if not 0 < total <= MAX_BATCH_CLUSTERS:
        raise InputError(f"The batch has {total:,} clusters. Matching takes 1 to {MAX_BATCH_CLUSTERS:,}.")

    with job.stage("Counting"):
        engine = get_backend(job.host_backend)
        bins = shared_bins([each.for_bins for each in samples], settings.bins, settings.events_per_bin, engine)
        counts = []
        for index, sample in enumerate(samples):
            points, codes = waiting[index]()
            counts.append(histograms(codes, bins.locate(points), len(sample.populations) + 1, len(bins))[1:])
    return samples, bins, counts


def _named(metas: Array, shares: Array, fixed_names: list[Any]) -> tuple[Array, list[Any]]:
    """Renumber from 0: the reference's clusters, which keep their names, and then the others by falling frequency."""
    used, metas = np.unique(metas, return_inverse=True)
    totals = np.where(used < len(fixed_names), np.inf, np.bincount(metas, shares))
    ranks = np.argsort(-totals, kind="stable").argsort()
    numbers = list(range(1, len(used) - len(fixed_names) + 1))
    are_numbers = all(isinstance(name, int) for name in fixed_names)
    new_names = unused_names(numbers if are_numbers else [f"new {number}" for number in numbers], fixed_names)
    return ranks[metas], [*fixed_names, *new_names]


def _agreed_names(metas: Array, labels: Array) -> list[Any]:
    """Each meta-cluster's usual label, if most of its members have it and no two meta-clusters share one."""
    usual = [Counter(labels[metas == meta]).most_common(1)[0] for meta in range(metas.max() + 1)]
    agreed = all(2 * count > size for (_, count), size in zip(usual, np.bincount(metas), strict=True))
    return [name for name, _ in usual] if agreed and len(dict(usual)) == len(usual) else []
