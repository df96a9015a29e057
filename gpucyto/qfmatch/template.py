"""A batch's template: the populations that its samples share, and how it is built in one read of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.preprocess.recipe import Batch
from gpucyto.qfmatch.clusters import read_clusters
from gpucyto.qfmatch.labels import LabelSource, TreeLabels
from gpucyto.qfmatch.result import describe_drift
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.naming import agreed_labels, all_names, ranked
from gpucyto.qfmatch.steps.populations import Populations, concatenate, label_array
from gpucyto.qfmatch.steps.template import Clusters, meta_clusters, scores_against
from gpucyto.runtime.job import Job
from gpucyto.study.run import Run


@dataclass(frozen=True, eq=False)
class Matched:
    """What matching itself finds in a batch."""

    frequencies: pd.DataFrame
    members: pd.DataFrame
    drift: pd.DataFrame
    populations: Populations
    centers: Array  # of the batch's bins
    histograms: Array  # [population, bin]
    codes: tuple[Array, ...]  # per sample: each event's row of `frequencies` from 1, or 0

    def __str__(self) -> str:
        frequencies = self.frequencies.dropna(axis=1)  # without the samples that have no events
        populations, samples = frequencies.shape
        everywhere = (frequencies > 0).all(axis=1).sum()
        summary = f"{populations} populations in {samples} samples, {everywhere} of them in every sample"
        largest = self.drift.abs().max(axis=1)
        if not largest.any():
            return summary
        sample = largest.idxmax()
        return f"{summary}\nMost drift taken out of {sample}: {describe_drift(self.drift.loc[sample])}"

    @property
    def means(self) -> pd.DataFrame:
        return pd.DataFrame(self.populations.means, self.frequencies.index, self.drift.columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class Template(Run):
    """A `Run` whose populations were matched across a batch, so that each has one identity in all samples."""

    matched: Matched = field(repr=False)

    def __str__(self) -> str:
        return str(self.matched)

    @property
    def frequencies(self) -> pd.DataFrame:
        """The percent of each sample (columns) in each population (rows)."""
        return self.matched.frequencies

    @property
    def members(self) -> pd.DataFrame:
        """A row per sample and cluster, with its population and its score against the template."""
        return self.matched.members

    @property
    def drift(self) -> pd.DataFrame:
        """How much higher each marker (columns) is in each sample (rows) than in the reference or the median sample.

        It is on the transformed scale, and was taken out before matching.
        """
        return self.matched.drift

    @property
    def means(self) -> pd.DataFrame:
        """Each population's mean in each marker, with the samples' drift taken out."""
        return self.matched.means

    @property
    def labels(self) -> list[Array]:
        """Each event's population, per sample. Background is -1, or ``""`` among text."""
        names = label_array(self.matched.populations.names.tolist())
        return [names[codes] for codes in self.matched.codes]


def match_batch(
    whole: Batch,
    sources: Sequence[LabelSource],
    reference: int | None,
    settings: MatchSettings,
    job: Job,
    stage: str = "Reading clusters",
    *,
    by_name: bool = False,
) -> Matched:
    """`stage` names the checkpoints. With `by_name`, clusters of one name are known to be one population.

    A sample with no events is not matched, but keeps its place, with no labels and no frequencies.
    """
    kept = np.flatnonzero(whole.sizes).tolist()
    if not kept or (reference is not None and reference not in kept):
        raise InputError(f"{whole.inputs[reference or 0].source} has no events.")
    reference = None if reference is None else kept.index(reference)
    batch = whole.with_events()
    read = read_clusters(batch, [sources[at] for at in kept], reference, settings, job, stage)
    clusters = read.clusters
    parts = [sample.populations for sample in clusters.samples]
    everything = concatenate(parts)
    sizes = [len(part) for part in parts]

    with job.stage("Matching"):
        if by_name or isinstance(sources[0], TreeLabels):
            metas, names = _as_named(everything)
        else:
            fixed = None if reference is None else read.order.index(reference)
            has_labels = any(source is not None for source in sources)
            metas, names = _as_matched(clusters, everything, fixed, has_labels=has_labels)
        by_sample = np.split(metas, np.cumsum(sizes)[:-1])
        populations, histograms, _ = clusters.sums(by_sample).mixtures()
        scores = scores_against(clusters, histograms, by_sample)

    index = pd.Index(names, name="population")
    owners = np.repeat(read.order, sizes)  # each cluster's sample
    percents = np.zeros((len(names), len(parts)))
    np.add.at(percents, (metas, owners), 100 * everything.shares)
    members = pd.DataFrame(
        {
            "sample": np.array(batch.names)[owners],
            "cluster": everything.names,
            "population": index[metas],
            "percent": 100 * everything.shares,
            "score": np.concatenate(scores),
        }
    )
    as_given = np.argsort(read.order)
    drifts = [clusters.samples[at].drift for at in as_given]
    recodes = [np.array([0, *own + 1], np.min_scalar_type(len(names))) for own in by_sample]
    codes = {kept[read.order[at]]: recodes[at][read.codes[at]] for at in as_given}
    return Matched(
        frequencies=pd.DataFrame(percents, index, list(batch.names)).reindex(columns=list(whole.names)),
        members=members.iloc[owners.argsort(kind="stable")].reset_index(drop=True),
        drift=pd.DataFrame(drifts, pd.Index(batch.names, name="sample"), list(batch.recipe.markers)),
        populations=replace(populations, names=np.fromiter(names, object), shares=percents.mean(axis=1) / 100),
        centers=clusters.centers,
        histograms=histograms,
        codes=tuple(codes.get(at, np.empty(0, np.uint8)) for at in range(len(whole.inputs))),
    )


def _as_named(everything: Populations) -> tuple[Array, list[Any]]:
    """Each cluster's population, and their names, most frequent first."""
    metas = ranked(pd.factorize(everything.names)[0], everything.shares, 0)
    return metas, everything.names[np.unique(metas, return_index=True)[1]].tolist()


def _as_matched(
    clusters: Clusters, everything: Populations, reference: int | None, *, has_labels: bool
) -> tuple[Array, list[Any]]:
    """The same, by QFMatch."""
    given = {} if reference is None else dict(enumerate(clusters.samples[reference].populations.names))
    metas = ranked(np.concatenate(meta_clusters(clusters, reference)), everything.shares, len(given))
    if has_labels and reference is None:
        given = agreed_labels(metas, everything.names, everything.shares)
    return metas, all_names(given, int(metas.max()) + 1)
