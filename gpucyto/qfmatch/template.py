"""A batch's template: the populations that its samples share, and how it is built in one read of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.preprocess.recipe import Batch, Recipe
from gpucyto.qfmatch.clusters import read_clusters
from gpucyto.qfmatch.labels import LabelSource
from gpucyto.qfmatch.result import describe_drift
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.naming import agreed_labels, all_names, ranked
from gpucyto.qfmatch.steps.populations import Populations, concatenate, label_array
from gpucyto.qfmatch.steps.shared import SharedPopulations
from gpucyto.qfmatch.steps.template import Clusters, meta_clusters, scores_against
from gpucyto.runtime.copies import Copies
from gpucyto.runtime.job import Job


@dataclass(frozen=True, eq=False)
class Template:
    """The populations of a batch, each with one identity in all of its samples.

    Attributes
    ----------
    frequencies
        The percent of each sample (columns) in each population (rows).
    members
        A row per sample and cluster, with its population and its score against the template.
    drift
        How much higher each marker (columns) is in each sample (rows) than in the reference or, with none, than in
        the median sample. It is on the transformed scale, and was taken out before matching.
    """

    frequencies: pd.DataFrame
    members: pd.DataFrame = field(repr=False)
    drift: pd.DataFrame = field(repr=False)
    recipe: Recipe = field(repr=False)
    populations: Populations = field(repr=False)
    centers: Array = field(repr=False)  # of the batch's bins
    histograms: Array = field(repr=False)  # [population, bin]
    codes: tuple[Array, ...] = field(repr=False)  # per sample: each event's row of `frequencies` from 1, or 0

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
    def labels(self) -> list[Array]:
        """Each event's population, per sample. Background is -1, or ``""`` among text."""
        names = label_array(self.populations.names.tolist())
        return [names[codes] for codes in self.codes]

    @property
    def means(self) -> pd.DataFrame:
        """Each population's mean in each marker, with the samples' drift taken out."""
        return pd.DataFrame(self.populations.means, self.frequencies.index, list(self.recipe.markers))


def build_template(
    batch: Batch,
    sources: Sequence[LabelSource],
    reference: int | None,
    settings: MatchSettings,
    job: Job,
    stage: str,
    copies: Copies | None,
) -> Template:
    """`stage` names the checkpoints, so each template of one job needs its own.

    Shared populations are known before their samples are read, so those samples' `copies` are written at once.
    """
    read = read_clusters(batch, sources, reference, settings, job, stage, copies)
    clusters = read.clusters
    parts = [sample.populations for sample in clusters.samples]
    everything = concatenate(parts)
    sizes = [len(part) for part in parts]

    with job.stage("Matching"):
        if isinstance(sources[0], SharedPopulations):
            metas, names = _as_shared(everything, sources[0])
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
    return Template(
        frequencies=pd.DataFrame(percents, index, list(batch.names)),
        members=members.iloc[owners.argsort(kind="stable")].reset_index(drop=True),
        drift=pd.DataFrame(drifts, pd.Index(batch.names, name="sample"), list(batch.recipe.markers)),
        recipe=batch.recipe,
        populations=replace(populations, names=np.fromiter(names, object), shares=percents.mean(axis=1) / 100),
        centers=clusters.centers,
        histograms=histograms,
        codes=tuple(recodes[at][read.codes[at]] for at in as_given),
    )


def _as_shared(everything: Populations, shared: SharedPopulations) -> tuple[Array, list[Any]]:
    """Each cluster's population, and their names. The clusters have one identity already."""
    used, metas = np.unique(pd.Index(shared.names).get_indexer(everything.names), return_inverse=True)
    return metas, shared.names[used].tolist()


def _as_matched(
    clusters: Clusters, everything: Populations, reference: int | None, *, has_labels: bool
) -> tuple[Array, list[Any]]:
    """The same, by QFMatch."""
    given = {} if reference is None else dict(enumerate(clusters.samples[reference].populations.names))
    metas = ranked(np.concatenate(meta_clusters(clusters, reference)), everything.shares, len(given))
    if has_labels and reference is None:
        given = agreed_labels(metas, everything.names, everything.shares)
    return metas, all_names(given, int(metas.max()) + 1)
