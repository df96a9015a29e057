"""Reading a batch's clusters for a template: one read of each sample, with a checkpoint after each.

The drift and the bins are known only when all samples have been read. So the events that a sample's histograms will
be made of wait in a spool, and its counts then wait in another.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array, lowest
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.spool import Spool
from gpucyto.options import BackendName
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.qfmatch.labels import LabelSource, labels_of
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.closeness import Closeness
from gpucyto.qfmatch.steps.distance import sparse_histograms
from gpucyto.qfmatch.steps.drift import drifts_in_batch
from gpucyto.qfmatch.steps.populations import Labels, Populations, concatenate, describe
from gpucyto.qfmatch.steps.samples import events_for_bins, shared_bins
from gpucyto.qfmatch.steps.strays import pull_in_strays
from gpucyto.qfmatch.steps.template import Clusters, Member
from gpucyto.runtime.job import Job
from gpucyto.spade.steps.random import generator_for

MAX_BATCH_CLUSTERS = 1_000_000  # each keeps a mean and a variance per marker in memory
SCALE_SAMPLES = 16  # markers' ranges come from so many, or the noise of a large batch would stretch them
HISTOGRAM_EVENTS = 2000  # a larger cluster's histogram is of about so many of its events


@dataclass(frozen=True, eq=False)
class SampleSummary:
    """All that a template needs of one sample. It is a checkpoint, so it holds only arrays and text."""

    codes: Array  # each event's cluster from 1, or 0
    names: str  # of the clusters, as JSON
    shares: Array
    means: Array
    variances: Array
    events: Array
    for_bins: Array  # events from which the batch's bins are made
    counted: Array  # events from which its histograms are made
    counted_codes: Array


@dataclass(frozen=True)
class Summarise:
    """The task of reading one sample's clusters."""

    settings: MatchSettings
    backend: BackendName
    events_for_bins: int

    def __call__(self, sample: Values, source: LabelSource) -> SampleSummary:
        labels = labels_of(sample, source, self.settings, self.backend)
        codes = sample.for_all_events(labels.codes)
        points = sample.points if self.settings.as_published else pull_in_strays(sample.points, labels.codes)
        found = describe(points, labels)
        # Tickets run up to the size of the event's cluster, so every cluster holds about as many of the lowest.
        # That gives rare clusters bins of their own.
        sizes = np.bincount(labels.codes)
        tickets = generator_for(points, self.settings.seed).random(len(points)) * sizes[labels.codes]
        counted = np.flatnonzero(tickets < HISTOGRAM_EVENTS)
        return SampleSummary(
            codes=codes,
            names=json.dumps(found.names.tolist(), default=str),
            shares=found.shares,
            means=found.means,
            variances=found.variances,
            events=found.events,
            for_bins=points[lowest(tickets, self.events_for_bins)],
            counted=points[counted],
            counted_codes=labels.codes[counted],
        )


@dataclass(frozen=True, eq=False)
class BatchClusters:
    """A batch's clusters, in an order that their contents decide, so that the order of the files does not matter."""

    clusters: Clusters
    order: list[int]  # each sample's place in the batch
    codes: list[Array]  # of each sample's events


@dataclass(frozen=True, eq=False)
class _Waiting:
    """A sample that has been read, and not yet counted."""

    place: int
    codes: Array
    populations: Populations
    for_bins: Array
    counted: Callable[[], tuple[Array, Array]]

    def contents(self) -> tuple[int, bytes]:
        means = self.populations.means.tobytes()
        return zlib.crc32(means), means


def read_clusters(
    batch: Batch, sources: Sequence[LabelSource], reference: int | None, settings: MatchSettings, job: Job, stage: str
) -> BatchClusters:
    """`stage` names the reading, and its checkpoints."""
    task = Summarise(settings, job.backend, events_for_bins(len(batch.inputs)))
    samples = sorted(_read(batch, sources, task, job, stage), key=lambda each: (each.contents(), each.place))
    order = [sample.place for sample in samples]
    measured = [sample.populations for sample in samples]
    total = sum(map(len, measured))
    if not 0 < total <= MAX_BATCH_CLUSTERS:
        raise InputError(f"The batch has {total:,} clusters. Matching takes 1 to {MAX_BATCH_CLUSTERS:,}.")

    with job.stage("Counting"):
        if settings.as_published:
            drifts = np.zeros((len(samples), len(batch.recipe.markers)))
        else:
            drifts = drifts_in_batch(measured, None if reference is None else order.index(reference))
        engine = get_backend(job.host_backend)
        drawn = [sample.for_bins - drift.astype(np.float32) for sample, drift in zip(samples, drifts, strict=True)]
        bins = shared_bins(drawn, settings.bins, settings.events_per_bin, engine)

        spool = Spool()
        members = []
        for sample, drift in zip(samples, drifts, strict=True):
            points, codes = sample.counted()
            places = bins.locate(points - drift.astype(np.float32))
            counts = sparse_histograms(codes, places, len(sample.populations) + 1, len(bins))[1:]
            members.append(Member(sample.populations.moved(-drift), drift, spool.keep(counts)))

        aligned = [member.populations for member in members if len(member.populations)]
        if not settings.as_published:
            aligned = aligned[:SCALE_SAMPLES]
        closeness = Closeness.of(concatenate(aligned), settings.rule, as_published=settings.as_published)
        clusters = Clusters(members, bins.centers, closeness.tightened(aligned), engine)
    return BatchClusters(clusters, order, [sample.codes for sample in samples])


def _read(batch: Batch, sources: Sequence[LabelSource], task: Summarise, job: Job, stage: str) -> list[_Waiting]:
    spool = Spool()
    samples = []
    for place, found in job.map(stage, task, batch.inputs, extras=sources, checkpoint=SampleSummary):
        source = sources[place]
        names = np.fromiter(json.loads(found.names), object)
        if isinstance(source, Labels):  # which may be objects that JSON does not hold
            by_text = {json.dumps(name, default=str): name for name in source.names}
            names = np.fromiter((by_text[json.dumps(name)] for name in names), object)
        populations = Populations(names, found.shares, found.means, found.variances, found.events)
        counted = spool.keep((found.counted, found.counted_codes))
        samples.append(_Waiting(place, found.codes, populations, found.for_bins, counted))
    return samples
