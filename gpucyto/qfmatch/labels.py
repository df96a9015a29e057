"""Where a sample's cluster labels come from: an array, a column, a SPADE result, or clustering it now."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.fcs.writer import LABEL_CHANNEL
from gpucyto.io.tables import write_table
from gpucyto.preprocess.recipe import Batch, Input, Values
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.populations import Labels, encode_labels, label_array
from gpucyto.qfmatch.steps.shared import SharedPopulations
from gpucyto.qfmatch.unlabelled import DBM_MARKERS, shared_in_memory
from gpucyto.runtime.copies import POPULATION_CHANNEL
from gpucyto.spade.model import SpadeResult

type SampleLabels = ArrayLike | str | SpadeResult | None
type BatchLabels = Sequence[SampleLabels] | Mapping[str, SampleLabels] | str | SpadeResult | None
type LabelSource = Labels | str | SharedPopulations | None  # a text names a column. None is yet to be clustered.


def label_columns(labels: object) -> list[str]:
    """The columns that labels are to be taken from."""
    if isinstance(labels, Mapping):
        labels = list(labels.values())
    given = labels if isinstance(labels, list | tuple) else [labels]
    return [each for each in given if isinstance(each, str)]


def label_sources(batch: Batch, labels: Any) -> list[LabelSource]:
    """Where each sample's labels come from."""
    count = len(batch.inputs)
    if labels is None or isinstance(labels, str | SpadeResult):
        labels = [labels] * count
    elif isinstance(labels, Mapping):
        by_name = {str(name): own for name, own in labels.items()}
        labels = [by_name[name] for name in batch.names if name in by_name]
    if len(labels) != count:
        raise InputError(f"There are {count} samples, but labels for {len(labels):,}.")

    sources: list[LabelSource] = []
    for place, (given, sample) in enumerate(zip(labels, batch.inputs, strict=True)):
        if isinstance(given, SpadeResult):
            given = _outside_as_background(_nodes_of(sample, given, place, count))
        if given is not None and not isinstance(given, str):
            given = encode_labels(given, sample.source.size, sample.source)
        sources.append(given)
    return sources


def identity_of(sources: Sequence[LabelSource]) -> list[Any]:
    """As part of a run's identity."""
    return [
        (each.names.tolist(), zlib.crc32(each.codes.data)) if isinstance(each, Labels) else each for each in sources
    ]


def labels_of(sample: Values, source: LabelSource, settings: MatchSettings, backend: str) -> Labels:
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
        [source] = shared_in_memory([points], sample.markers, settings, backend)
    return source.labels(points, get_backend(backend))


def _labels_in_column(sample: Values, column: str) -> Labels:
    source = sample.sample.source
    labels = sample.column(column)
    if POPULATION_CHANNEL.upper() in source.keywords and column.lower() in (LABEL_CHANNEL, POPULATION_CHANNEL):
        labels = _outside_as_background(labels)  # the file is a copy that SPADE has labelled
    return encode_labels(labels, source.size, source)


def _outside_as_background(nodes: Array) -> Array:
    return np.where(nodes == 0, -1, nodes)


def are_to_share(sources: Sequence[LabelSource], markers: Sequence[str]) -> bool:
    """Whether the samples' populations are to be found in all of them together."""
    return len(markers) != DBM_MARKERS and all(source is None for source in sources)


def write_key(names: Sequence[Any], folder: Path) -> Array:
    """A channel holds numbers only, so text is numbered. Writes the key, and returns the number for each code."""
    are_numbers = all(isinstance(name, int) for name in names)
    numbers = label_array(names if are_numbers else range(1, len(names) + 1))
    write_table(folder / "clusters.csv", pd.DataFrame({"cluster": numbers[1:], "population": np.array(names, object)}))
    return numbers


def _nodes_of(sample: Input, result: SpadeResult, place: int, count: int) -> Array:
    """A SPADE result's labels for a sample: by its name or, if it has none, by its place."""
    source = sample.source
    if not source.has_own_name and len(result.labels) == count:
        return result.labels[place]
    if len(result.labels) == 1 and (not source.has_own_name or result.samples == ["sample1"]):
        return result.labels[0]
    name = result.find_sample(str(source.path or source.name))
    return result.labels[result.samples.index(name)]
