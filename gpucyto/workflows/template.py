"""QFMatch across a batch: against a reference sample, or through a template of meta-clusters."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_integer
from gpucyto.io.batch import Batch, Input, Reading, Recipe, open_batch
from gpucyto.io.design import find_sample
from gpucyto.io.tables import write_table
from gpucyto.qf.binning import Bins, bin_count
from gpucyto.qf.closeness import Rule, make_rule
from gpucyto.qf.distance import Form, histograms
from gpucyto.qf.populations import Labels, Populations, concatenate, describe, label_array, unused_names
from gpucyto.qf.template import Clusters, coarsened, meta_clusters
from gpucyto.spade.random import generator_for, lowest
from gpucyto.workflows.copies import write_copy
from gpucyto.workflows.distances import SHARED_EVENTS, shared_bins
from gpucyto.workflows.job import Job
from gpucyto.workflows.labels import AUTOMATIC_K, Clustering, label_columns, labels_of, own_labels
from gpucyto.workflows.match_result import MatchResult, match_populations
from gpucyto.workflows.result import SpadeResult

MAX_BATCH_CLUSTERS = 20_000  # their scores take 3 GB


@dataclass(frozen=True, eq=False)
class Template:
    """The meta-clusters of a batch. The tables are described in docs/batches.md."""

    frequencies: pd.DataFrame  # percent of each sample (columns) in each meta-cluster (rows)
    members: pd.DataFrame = field(repr=False)  # a row per sample and cluster
    recipe: Recipe = field(repr=False)
    populations: Populations = field(repr=False)
    centers: Array = field(repr=False)  # of the batch's bins
    histograms: Array = field(repr=False)  # [meta-cluster, bin]
    codes: tuple[Array, ...] = field(repr=False)  # per sample: each event's row of `frequencies` from 1, or 0

    @property
    def labels(self) -> list[Array]:
        """Each event's meta-cluster, per sample. Background is -1, or "" among text."""
        names = label_array(self.populations.names.tolist())
        return [names[codes] for codes in self.codes]

    @property
    def means(self) -> pd.DataFrame:
        return pd.DataFrame(self.populations.means, self.frequencies.index, list(self.recipe.markers))


@dataclass(frozen=True, eq=False)
class WithLabels(Input):
    labels: Any = None


@dataclass(frozen=True, eq=False)
class Survey:
    labels: Labels
    populations: Populations
    drawn: Array


def match_samples(
    samples: Any,
    labels: Any = None,
    *,
    reference: int | str | None = None,
    preset: str = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    k: int = AUTOMATIC_K,
    seed: int = 0,
    backend: str = "auto",
    client: Any = None,
    progress: bool = False,
    **reading: Unpack[Reading],
) -> Template:
    """Give each population one identity across a batch. It may be absent from some samples.

    labels: an array for each sample, the name of a column or channel, a SPADE result, or None to cluster each.
    reference: the name or index of a sample to match the others against, whose labels are then used. Without
        one, meta-clusters keep labels that the samples agree on, or else are numbered from 1, most frequent first.
    The other options are those of `match_clusters` and `fit_spade`.
    """
    rule, clustering = make_rule(preset, max_range_share, max_sd), Clustering(k, seed, backend)
    batch = open_batch(samples, None, label_columns(labels), **reading)
    return run_template(batch, labels, reference, rule, clustering, bins, Job(backend, client, progress))


def run_template(
    batch: Batch, labels: Any, reference: Any, rule: Rule | None, clustering: Clustering, bins: int | None, job: Job
) -> Template:
    bin_count(1, bins, None, 1)
    reference, given = _reference(batch, reference), _labels_per_sample(batch, labels)
    share = max(SHARED_EVENTS // len(batch.inputs), 100)
    surveys = job.gather("Reading clusters", _survey, _with_labels(batch, given), (clustering, share))
    total = sum(len(each.populations) for each in surveys)
    if not 0 < total <= MAX_BATCH_CLUSTERS:
        raise InputError(f"The batch has {total:,} clusters. Matching takes 1 to {MAX_BATCH_CLUSTERS:,}.")
    engine = get_backend(job.host_backend)
    shared = shared_bins([each.drawn for each in surveys], bins, engine)
    counts = job.gather("Counting", _count, _with_labels(batch, [each.labels for each in surveys]), shared)

    with job.stage("Matching"):
        order = sorted(
            range(len(surveys)),
            key=lambda at: (zlib.crc32(counts[at].tobytes()), surveys[at].populations.means.tobytes()),
        )
        sizes, stacked = [len(counts[at]) for at in order], np.vstack([counts[at] for at in order])
        populations = concatenate([surveys[at].populations for at in order])
        clusters = Clusters(
            Form.of(stacked, shared.centers, engine), populations, np.repeat(np.arange(len(order)), sizes)
        )
        metas = meta_clusters(clusters, rule, None if reference is None else order.index(reference))
        fixed = [] if reference is None else surveys[reference].labels.names.tolist()
        if labels is None and len(batch.recipe.markers) != 2:
            metas, fixed = coarsened(clusters, metas), []
        metas, names = _named(metas, populations.shares, fixed)
        if labels is not None and reference is None:
            names = _agreed_names(metas, populations.names) or names

    owners, index = np.repeat(order, sizes), pd.Index(names, name="population")
    percents = np.zeros((len(names), len(order)))
    np.add.at(percents, (metas, owners), 100 * populations.shares)
    weights, template, _ = clusters.mixtures(np.arange(len(metas)), metas)
    scores = clusters.form.distances_to_mixtures(weights, metas)
    members = {"sample": np.array(batch.names)[owners], "cluster": populations.names, "population": index[metas]}
    recodes = [np.array([0, *metas[owners == at] + 1], np.min_scalar_type(len(names))) for at in range(len(order))]
    return Template(
        pd.DataFrame(percents, index, list(batch.names)),
        pd.DataFrame(members | {"percent": 100 * populations.shares, "score": scores})
        .iloc[owners.argsort(kind="stable")]
        .reset_index(drop=True),
        batch.recipe,
        replace(template, names=np.fromiter(names, object), shares=percents.mean(axis=1) / 100),
        shared.centers,
        weights @ (stacked / stacked.sum(axis=1, keepdims=True)),
        tuple(recode[each.labels.codes] for recode, each in zip(recodes, surveys, strict=True)),
    )


def match_templates(
    a: Template,
    b: Template,
    *,
    preset: str = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    backend: str = "auto",
) -> MatchResult:
    """Match the meta-clusters of two classes of samples. Percents are means over each class."""
    markers = a.recipe.markers
    if set(markers) != set(b.recipe.markers):
        raise InputError(
            f"The templates need the same markers. Only one has {min(set(markers) ^ set(b.recipe.markers))}."
        )
    for marker in markers:
        if (first := a.recipe.transforms[marker]) != (second := b.recipe.transforms[marker]):
            raise InputError(f"The templates have {marker} on different scales: {first}, and {second}.")
    columns = [b.recipe.markers.index(marker) for marker in markers]
    counts = np.zeros((len(a.populations) + len(b.populations), len(a.centers) + len(b.centers)))
    counts[: len(a.populations), : len(a.centers)], counts[len(a.populations) :, len(a.centers) :] = (
        a.histograms,
        b.histograms,
    )
    form = Form.of(counts, np.ascontiguousarray(np.vstack([a.centers, b.centers[:, columns]])), get_backend(backend))
    other = replace(b.populations, means=b.populations.means[:, columns], variances=b.populations.variances[:, columns])
    rule = make_rule(preset, max_range_share, max_sd)
    return match_populations(form, a.populations, other, rule, ("the first class", "the second class"), markers)


def write_labelled(batch: Batch, names: Sequence[Any], codes: Sequence[Array], folder: Path, job: Job) -> None:
    """Write each sample's copy. A channel holds numbers only, so text is numbered, and clusters.csv has the key."""
    numbers = label_array(names if all(isinstance(name, int) for name in names) else range(1, len(names) + 1))
    write_table(folder / "clusters.csv", pd.DataFrame({"cluster": numbers[1:], "population": np.array(names, object)}))
    job.gather("Writing", _write, _with_labels(batch, codes), (folder.absolute(), numbers))


def _with_labels(batch: Batch, labels: Sequence[Any]) -> list[Input]:
    return [WithLabels(**vars(sample), labels=own) for sample, own in zip(batch.inputs, labels, strict=True)]


def _labels_per_sample(batch: Batch, labels: Any) -> list[Any]:
    count = len(batch.inputs)
    if labels is None or isinstance(labels, str | SpadeResult):
        labels = [labels] * count
    elif isinstance(labels, dict):
        by_name = {str(name): own for name, own in labels.items()}
        labels = [by_name[name] for name in batch.names if name in by_name]
    if len(labels) != count:
        raise InputError(f"There are {count} samples, but labels for {len(labels):,}.")
    return [
        own_labels(given, sample, at, count)
        for at, (given, sample) in enumerate(zip(labels, batch.inputs, strict=True))
    ]


def _reference(batch: Batch, reference: Any) -> int | None:
    if reference is None:
        return None
    if isinstance(reference, Integral):
        return check_integer("reference", reference, 0, len(batch.inputs) - 1)
    if name := find_sample(str(reference), batch.paths, "The reference"):
        return batch.names.index(name)
    raise InputError(f'The reference "{reference}" is not among the samples.')


def _named(metas: Array, shares: Array, fixed: list[Any]) -> tuple[Array, list[Any]]:
    """Renumber from 0: the reference's clusters, and then the others by falling frequency."""
    used, metas = np.unique(metas, return_inverse=True)
    totals = np.where(used < len(fixed), np.inf, np.bincount(metas, shares))
    numbers = list(range(1, len(used) - len(fixed) + 1))
    wanted = numbers if all(isinstance(name, int) for name in fixed) else [f"new {number}" for number in numbers]
    return np.argsort(-totals, kind="stable").argsort()[metas], [*fixed, *unused_names(wanted, fixed)]


def _agreed_names(metas: Array, labels: Array) -> list[Any]:
    """Each meta-cluster's usual label, if most of its members have it and no two meta-clusters share one."""
    usual = [Counter(labels[metas == meta]).most_common(1)[0] for meta in range(metas.max() + 1)]
    agreed = all(2 * count > size for (_, count), size in zip(usual, np.bincount(metas), strict=True))
    return [name for name, _ in usual] if agreed and len(dict(usual)) == len(usual) else []


def _survey(sample: Any, shared: tuple[Clustering, int]) -> Survey:
    """Every cluster gives about as many events to the binning, so that rare ones get bins of their own."""
    clustering, share = shared
    points = sample.points()
    labels = labels_of(sample, sample.labels, points, clustering)
    sizes = np.bincount(labels.codes)
    tickets = generator_for(points, clustering.seed).random(len(points)) * sizes[labels.codes]
    return Survey(labels, describe(points, labels), points[lowest(tickets, share)])


def _count(sample: Any, bins: Bins) -> Array:
    rows = len(sample.labels.names) + 1
    return histograms(sample.labels.codes, bins.locate(sample.points()), rows, len(bins))[1:]


def _write(sample: Any, shared: tuple[Path, Array]) -> None:
    folder, numbers = shared
    write_copy(folder, sample, sample.source.read(), numbers[sample.labels])
