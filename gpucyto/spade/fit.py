"""SPADE on a batch: one read of each sample to downsample it, the tree, and a second read to label it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.sources import Samples
from gpucyto.options import (
    AlignName,
    BackendName,
    CellTypes,
    ClusteringName,
    Cofactor,
    DaskClient,
    Default,
    Design,
    FigureFormat,
    GateLike,
    Groups,
    LabelFiles,
    Markers,
    PanelTable,
    PathLike,
    Positive,
    Preset,
    Table,
    TransformName,
    TreeName,
    UpsamplingName,
)
from gpucyto.populations.cell_types import Definition
from gpucyto.populations.partitions import Pooled
from gpucyto.preprocess.alignment.estimate import CommonScale
from gpucyto.preprocess.alignment.plan import plan_alignment
from gpucyto.preprocess.alignment.samples import CELLS, Alignment, align_batch
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.runtime.job import Job, RunOptions, start_job
from gpucyto.spade.cell_types.tables import read_definitions
from gpucyto.spade.model import SpadeModel
from gpucyto.spade.steps.downsample import DIAGNOSTICS, Downsampled, downsample, pool_cells
from gpucyto.spade.steps.settings import Settings, Steps, Thinning, make_settings
from gpucyto.spade.steps.tree import Tree, fit_tree, fit_typed_tree
from gpucyto.study.groups import groups_of
from gpucyto.study.labelling import Annotations, label_by_tree
from gpucyto.study.output import finish_run
from gpucyto.study.run import Run
from gpucyto.study.stored import load_run
from gpucyto.study.unnamed_batches import with_drift_flagged

log = logging.getLogger("gpucyto")


@documented
def fit_spade(
    samples: Samples,
    *,
    markers: Markers | None = None,
    cell_types: CellTypes | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    preset: Preset = Default.preset,
    design: Design | None = None,
    groups: Groups | None = Default.groups,
    align: AlignName = Default.align,
    positive: Positive | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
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
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
    label_files: LabelFiles = Default.label_files,
) -> Run:
    """Build a SPADE tree (Qiu et al. 2011), find and name its populations, and label every event.

    With `out`, each sample's labels go to the folder and leave memory, and a stopped run goes on where it was.

    Parameters
    ----------
    {samples}
    {markers}
    {cell_types}
    {spade}
    {annotations}
    {align}
    {positive}
    {reading}
    {workers}
    {out}
    {label_files}

    Returns
    -------
    Run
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
    thinning = Thinning(radius_multiple, radius_cap, outlier_percentile, target_share, target_number, target_percentile)
    settings = make_settings(
        preset, k, seed, thinning, Steps(exact_counts, pool_size, clustering, upsampling, tree), align
    )
    options = RunOptions(backend, client, progress, out, figures, label_files)
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population, positive)
    return run_spade(open_batch(samples, reading), settings, options, design, groups, cell_types)


def run_spade(
    batch: Batch,
    settings: Settings,
    options: RunOptions,
    design: Design | None = None,
    groups: Groups | None = Default.groups,
    cell_types: CellTypes | None = None,
) -> Run:
    if settings.k > sum(batch.sizes):
        raise InputError(f"k is {settings.k:,}, but the samples have only {sum(batch.sizes):,} events. Lower k.")
    annotations = Annotations.read(design, groups, batch, settings.k)
    if cell_types is not None and settings.upsampling != "center":
        raise InputError(
            "Cell types need nodes that are fitted to them, so they do not go with the paper's upsampling."
        )
    definitions = [] if cell_types is None else read_definitions(cell_types, batch.recipe)
    given = annotations.contents() | {"cell types": definitions}
    with start_job("spade", batch, options, asdict(settings), given, may_keep_none=True) as job:
        if options.out is not None and job.is_finished:
            job.check(batch.inputs)
            return load_run(options.out)
        fitted = fit_batch(batch, settings, annotations.design, job, definitions)
        _log_types(definitions, fitted.model)
        run = fitted.labelled(annotations, job)
        return finish_run(with_drift_flagged(run, batch) if settings.align == "auto" else run, fitted.batch, job)


def _log_types(definitions: Sequence[Definition], model: SpadeModel) -> None:
    if absent := [
        name for name in dict.fromkeys(each.cell_type for each in definitions) if name not in model.tree.type_paths
    ]:
        log.info(f"Cell types with no cells: {', '.join(absent)}.")
    cuts = model.cuts[model.cuts["doubtful"].astype(bool)]
    cuts = cuts[cuts["cell_type"].isin(model.tree.type_paths.ravel())]
    if doubtful := [
        f"{', '.join(own.unique())} in {parent or 'all cells'}" for parent, own in cuts.groupby("parent")["marker"]
    ]:
        log.warning(f"Cut with no valley, so the types there have a low stability: {'; '.join(doubtful)}.")


class Fitted(NamedTuple):
    """A tree, and the batch that it was built on, which is not labelled yet."""

    model: SpadeModel
    batch: Batch  # aligned
    densities: pd.DataFrame  # of each sample

    def labelled(self, annotations: Annotations, job: Job) -> Run:
        model = replace(self.model, chosen=groups_of(self.model, annotations.groups))
        run = label_by_tree(self.batch, model, annotations._replace(groups="auto" if annotations.groups else None), job)
        return replace(run, diagnostics=run.diagnostics.join(self.densities))


def fit_batch(
    batch: Batch,
    settings: Settings,
    design: pd.DataFrame | None,
    job: Job,
    definitions: Sequence[Definition] = (),
    *,
    lowers_k: bool = False,
) -> Fitted:
    """With `lowers_k`, samples that have fewer than k distinct events get a node for each."""
    engine = get_backend(job.host_backend)
    batch, alignment = align_batch(batch, plan_alignment(batch, design, settings.align), engine)
    order = batch.stored_order  # so that the order in which the markers were listed does not matter
    with_events = batch.with_events()
    densities = np.empty((len(with_events.inputs), len(DIAGNOSTICS)))
    task = Downsample(settings, job.backend, batch.expected_events, order)

    def one_at_a_time() -> Iterator[Downsampled]:
        for index, sample in job.map("Downsampling", task, with_events.inputs, checkpoint=Downsampled):
            densities[index] = sample.diagnostics
            yield sample
        job.events_in_gate(batch)  # which stops the run if there are none

    pooled = pool_cells(one_at_a_time(), settings)
    if (distinct := len(distinct_rows(pooled.pool)[0])) < settings.k:
        if not lowers_k:
            raise InputError(f"k is {settings.k:,}, but the samples have only {distinct:,} distinct events. Lower k.")
        settings = replace(settings, k=distinct)
    columns = order.argsort()
    definitions = [
        each._replace(conditions=tuple(own._replace(marker=int(columns[own.marker])) for own in each.conditions))
        for each in definitions
    ]
    cluster = Cluster(settings, job.backend, definitions, [batch.recipe.markers[place] for place in order])
    tree = job.step("Clustering", cluster, pooled, Tree).with_markers_at(order)
    if alignment is None and settings.upsampling == "center":
        cells = pooled.uniform if len(pooled.uniform) else pooled.pool
        alignment = Alignment("none", CommonScale.of(cells[: CELLS["batch"]], engine))
    table = pd.DataFrame(densities, list(with_events.names), DIAGNOSTICS).astype({"kept": int, "outliers": int})
    return Fitted(SpadeModel(tree, batch.recipe, settings, alignment=alignment), batch, table)


@dataclass(frozen=True)
class Downsample:
    """The task of thinning one sample."""

    settings: Settings
    backend: str
    batch_events: int
    order: Array  # of the markers

    def __call__(self, sample: Values) -> Downsampled:
        return downsample(sample.in_order(self.order), self.settings, get_backend(self.backend), self.batch_events)


@dataclass(frozen=True)
class Cluster:
    """The task of building the tree from the pool."""

    settings: Settings
    backend: str
    definitions: Sequence[Definition]
    markers: Sequence[str]

    def __call__(self, pooled: Pooled) -> Tree:
        if self.definitions:
            return fit_typed_tree(pooled, self.definitions, self.settings, get_backend(self.backend))
        return fit_tree(pooled, self.settings, get_backend(self.backend), self.markers)
