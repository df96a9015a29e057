"""Where a sample's cluster labels come from: an array, a column, a run, or clustering it now."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.fcs.writer import LABEL_CHANNEL
from gpucyto.options import BackendName
from gpucyto.preprocess.recipe import Batch, Input, Values
from gpucyto.preprocess.scale.curves import Curves
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.populations import Labels, encode_labels
from gpucyto.runtime.copies import POPULATION_CHANNEL
from gpucyto.runtime.job import Job
from gpucyto.spade.fit import Fitted, fit_batch, fit_spade
from gpucyto.spade.model import SpadeModel
from gpucyto.spade.steps.downsample import distinct_cells
from gpucyto.study.run import Run

DBM_MARKERS = 2


class TreeLabels(NamedTuple):
    """The populations of a tree that was built on all the samples."""

    model: SpadeModel
    curves: Curves | None  # of this sample

    def of(self, points: Array, backend: str) -> Labels:
        nodes = self.model.tree.upsample(self.curves(points) if self.curves else points, get_backend(backend))[0]
        return _populations_of(nodes, self.model.groups)


type SampleLabels = ArrayLike | str | Run | None
type BatchLabels = Sequence[SampleLabels] | Mapping[str, SampleLabels] | str | Run | None
type LabelSource = Labels | str | TreeLabels | None  # a text names a column. None is yet to be clustered.


def label_columns(labels: object) -> list[str]:
    """The columns that labels are to be taken from."""
    if isinstance(labels, Mapping):
        labels = list(labels.values())
    given = labels if isinstance(labels, list | tuple) else [labels]
    return [each for each in given if isinstance(each, str)]


def label_sources(batch: Batch, labels: Any) -> list[LabelSource]:
    """Where each sample's labels come from."""
    count = len(batch.inputs)
    if labels is None or isinstance(labels, str | Run):
        labels = [labels] * count
    elif isinstance(labels, Mapping):
        by_name = {str(name): own for name, own in labels.items()}
        labels = [by_name[name] for name in batch.names if name in by_name]
    if len(labels) != count:
        raise InputError(f"There are {count} samples, but labels for {len(labels):,}.")

    sources: list[LabelSource] = []
    for place, (given, sample) in enumerate(zip(labels, batch.inputs, strict=True)):
        if isinstance(given, Run):
            nodes = _nodes_of(sample, given, place, count)
            if len(nodes) != sample.source.size:
                raise InputError(
                    f"{sample.source} has {sample.source.size:,} events, but the run labels {len(nodes):,}."
                )
            given = _populations_of(nodes, given.groups if given.groups is not None else given.suggest_groups())
        elif given is not None and not isinstance(given, str):
            given = encode_labels(given, sample.source.size, sample.source)
        sources.append(given)
    return sources


def identity_of(sources: Sequence[LabelSource]) -> list[Any]:
    """As part of a run's identity."""
    return [
        (each.names.tolist(), zlib.crc32(each.codes.data)) if isinstance(each, Labels) else each for each in sources
    ]


def labels_of(sample: Values, source: LabelSource, settings: MatchSettings, backend: BackendName) -> Labels:
    """A sample with no source of labels is clustered on its own."""
    points = sample.points
    if isinstance(source, Labels):
        return source.among(sample.kept)
    if isinstance(source, str):
        return _labels_in_column(sample, source).among(sample.kept)
    if points.shape[1] == DBM_MARKERS:
        from gpucyto.qfmatch.steps.dbm import dbm_clusters

        return encode_labels(dbm_clusters(points), len(points), sample.sample.source)
    if source is None:
        k = len(distinct_cells(points, settings.k))
        run = fit_spade(points, markers=sample.markers, k=k, seed=settings.seed, transform="none", backend=backend)
        return _populations_of(run.labels[0], run.fitted().groups)
    return source.of(points, backend)


def _populations_of(nodes: Array, groups: pd.Series) -> Labels:
    codes, names = pd.factorize(groups)
    of_nodes = np.zeros(max(nodes.max(initial=0), groups.index.max()) + 1, np.min_scalar_type(len(names)))
    of_nodes[groups.index] = codes + 1
    return Labels(of_nodes[nodes], np.array(names, object)).without_empty()


def _labels_in_column(sample: Values, column: str) -> Labels:
    source = sample.sample.source
    labels = sample.column(column)
    if POPULATION_CHANNEL.upper() in source.keywords and column.lower() in (LABEL_CHANNEL, POPULATION_CHANNEL):
        labels = np.where(labels == 0, -1, labels)  # the file is a labelled copy, in which 0 is outside
    return encode_labels(labels, source.size, source)


def with_tree(
    batch: Batch, sources: list[LabelSource], settings: MatchSettings, job: Job
) -> tuple[list[LabelSource], Fitted | None]:
    """If no sample has labels, all get the populations of one tree. Two markers are clustered by DBM instead."""
    if len(batch.recipe.markers) == DBM_MARKERS or any(source is not None for source in sources):
        return sources, None
    fitted = fit_batch(batch, settings.for_spade, None, job, lowers_k=True)
    return [TreeLabels(fitted.model, sample.curves) for sample in fitted.batch.inputs], fitted


def _nodes_of(sample: Input, result: Run, place: int, count: int) -> Array:
    """A run's nodes for a sample: by its name or, if it has none, by its place."""
    source = sample.source
    if not source.has_own_name and len(result.nodes_of_events) == count:
        return result.nodes_of_events[place]
    if len(result.nodes_of_events) == 1 and (not source.has_own_name or result.samples == ["sample1"]):
        return result.nodes_of_events[0]
    name = result.find_sample(str(source.path or source.name))
    return result.nodes_of_events[result.samples.index(name)]
