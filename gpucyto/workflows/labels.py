"""Where a sample's cluster labels come from: an array, a column, a SPADE result, or clustering it now."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.batch import Input
from gpucyto.io.markers import read_column
from gpucyto.qf.populations import Labels, encode_labels
from gpucyto.spade.downsample import distinct_cells, downsample, pool_cells
from gpucyto.spade.settings import Settings
from gpucyto.spade.tree import fit_tree
from gpucyto.workflows.result import SpadeResult

AUTOMATIC_K = 20
POOL_PER_NODE = 250  # as in a default SPADE run


@dataclass(frozen=True)
class Clustering:
    """How samples without labels are clustered: by DBM on two markers, and otherwise by SPADE's steps."""

    k: int = AUTOMATIC_K
    seed: int = 0
    backend: str = "auto"

    def __post_init__(self) -> None:
        Settings(self.k, self.seed)  # checks them


def labels_of(sample: Input, given: Any, points: Array, clustering: Clustering) -> Labels:
    if given is None:
        given = _cluster(points, clustering)
    elif isinstance(given, str):
        given = read_column(sample.source, given)
    return encode_labels(given, len(points), sample.source)


def own_labels(given: Any, sample: Input, place: int, count: int) -> Any:
    """A SPADE result's labels for a sample: by its name or, if it has none, by its place. Others pass through."""
    if not isinstance(given, SpadeResult):
        return given
    if not given.labels:
        raise InputError('A loaded run holds no labels. Give its fcs/ files, and "cluster" as the labels.')
    source = sample.source
    if not source.named and len(given.labels) in (1, count):
        return given.labels[place if len(given.labels) == count else 0]
    if given.samples == ["sample1"]:  # a result of one sample that had no name
        return given.labels[0]
    return given.labels[given.samples.index(given.find_sample(str(source.path or source.name)))]


def label_columns(*given: Any) -> list[str]:
    return [each for each in given if isinstance(each, str)]


def _cluster(points: Array, clustering: Clustering) -> Array:
    if points.shape[1] == 2:
        from gpucyto.qf.dbm import dbm_clusters

        return dbm_clusters(points)
    engine, reserve = (
        get_backend(clustering.backend),
        distinct_cells(points[:: max(1, len(points) // 10_000)], clustering.k),
    )
    settings = Settings(k=len(reserve), seed=clustering.seed, pool_size=POOL_PER_NODE * len(reserve))
    pool = pool_cells([downsample(points, settings, engine, len(points))], reserve, settings)
    return np.asarray(fit_tree(pool, settings, engine).upsample(points, engine)[0])
