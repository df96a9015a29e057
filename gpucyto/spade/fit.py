"""SPADE on a batch: one read of each sample to downsample it, the tree, and a second read to label it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.sources import Samples
from gpucyto.options import (
    BackendName,
    ClusteringName,
    Cofactor,
    DaskClient,
    Design,
    FigureFormat,
    Groups,
    LabelFiles,
    Markers,
    PanelTable,
    PathLike,
    Preset,
    Table,
    TransformName,
    TreeName,
    UpsamplingName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.runtime.job import Job, RunOptions, start_job
from gpucyto.spade.labelling import Annotations, label_batch
from gpucyto.spade.model import SpadeModel, SpadeResult, load_run
from gpucyto.spade.steps.downsample import DIAGNOSTICS, Downsampled, Pooled, downsample, pool_cells
from gpucyto.spade.steps.settings import Settings, make_settings
from gpucyto.spade.steps.tree import Tree, fit_tree


@documented
def fit_spade(
    samples: Samples,
    *,
    markers: Markers | None = None,
    k: int = 200,
    seed: int = 0,
    preset: Preset = "default",
    design: Design | None = None,
    groups: Groups | None = "auto",
    panel: PanelTable | None = None,
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: PathLike | None = None,
    gate_population: str | None = None,
    radius_multiple: float | None = None,
    radius_cap: float | None = None,
    outlier_percentile: float | None = None,
    target_share: float | None = None,
    target_number: int | None = None,
    target_percentile: float | None = None,
    exact_counts: bool | None = None,
    pool_size: int | None = None,
    clustering: ClusteringName | None = None,
    upsampling: UpsamplingName | None = None,
    tree: TreeName | None = None,
    backend: BackendName = "auto",
    client: DaskClient | None = None,
    progress: bool = False,
    out: PathLike | None = None,
    figures: FigureFormat = "png",
    label_files: LabelFiles = "fcs",
) -> SpadeResult:
    """Build a SPADE tree (Qiu et al. 2011), find and name its populations, and label every event.

    With `out`, each sample's labels go to the folder and leave memory, and a stopped run goes on where it was.

    Parameters
    ----------
    {samples}
    {markers}
    {spade}
    {annotations}
    {reading}
    {workers}
    {out}
    {label_files}

    Returns
    -------
    SpadeResult
        The tree, each event's node, each node's population, and their statistics in each sample.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=2, events=2000)
    >>> result = gc.fit_spade(batch.samples, markers=["CD3", "CD4", "CD8", "CD20", "CD14"], k=20)
    >>> result.labels[0].shape
    (2000,)
    >>> result.counts.shape
    (20, 2)
    >>> result.populations["percent"].idxmax()
    'CD3+ CD4+'
    """
    arguments = locals()
    settings = make_settings(arguments)
    options = RunOptions.of(arguments)
    return run_spade(open_batch(samples, Reading.of(arguments)), settings, options, design, groups)


def run_spade(
    batch: Batch, settings: Settings, options: RunOptions, design: Design | None = None, groups: Groups | None = "auto"
) -> SpadeResult:
    if settings.k > sum(batch.sizes):
        raise InputError(f"k is {settings.k:,}, but the samples have only {sum(batch.sizes):,} events. Lower k.")
    annotations = Annotations.read(design, groups, batch, settings.k)
    with start_job("spade", batch, options, asdict(settings), annotations.contents(), may_keep_none=True) as job:
        if options.out is not None and job.is_finished:
            job.check(batch.inputs)
            return load_run(options.out)
        tree, densities = _fit_batch(batch.with_events(), settings, job)
        model = SpadeModel(tree, batch.recipe, settings)
        model = replace(model, chosen_groups=annotations.groups_of(model))
        return SpadeResult.of(label_batch(batch, model, annotations, job, densities))


@dataclass(frozen=True)
class Downsample:
    """The task of thinning one sample."""

    settings: Settings
    backend: str
    batch_events: int
    markers: tuple[str, ...]

    def __call__(self, sample: Values) -> Downsampled:
        points = replace(sample, markers=self.markers)
        return downsample(points, self.settings, get_backend(self.backend), self.batch_events)


@dataclass(frozen=True)
class Cluster:
    """The task of building the tree from the pool."""

    settings: Settings
    backend: str

    def __call__(self, pooled: Pooled) -> Tree:
        return fit_tree(pooled, self.settings, get_backend(self.backend))


def _fit_batch(batch: Batch, settings: Settings, job: Job) -> tuple[Tree, pd.DataFrame]:
    """The tree, and a table of each sample's densities."""
    densities = np.empty((len(batch.inputs), len(DIAGNOSTICS)))
    markers = batch.markers_as_stored  # so that the order in which they were listed does not matter
    task = Downsample(settings, job.backend, batch.expected_events, markers)

    def one_at_a_time() -> Iterator[Downsampled]:
        for index, sample in job.map("Downsampling", task, batch.inputs, checkpoint=Downsampled):
            densities[index] = sample.diagnostics
            yield sample
        job.events_in_gate(batch)  # which stops the run if there are none

    tree = job.step("Clustering", Cluster(settings, job.backend), pool_cells(one_at_a_time(), settings), Tree)
    tree = tree.with_markers_at(np.array([batch.recipe.markers.index(name) for name in markers]))
    return tree, pd.DataFrame(densities, list(batch.names), DIAGNOSTICS).astype({"kept": int, "outliers": int})
