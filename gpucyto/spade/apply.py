"""Labelling later samples with a saved tree."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.sources import Samples, is_path
from gpucyto.options import (
    AlignName,
    BackendName,
    Cofactor,
    DaskClient,
    Default,
    Design,
    FigureFormat,
    GateLike,
    Groups,
    LabelFiles,
    PanelTable,
    PathLike,
    Positive,
    Table,
    TransformName,
)
from gpucyto.preprocess.alignment.plan import plan_alignment
from gpucyto.preprocess.alignment.samples import align_later
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_later
from gpucyto.preprocess.recipe import Batch
from gpucyto.runtime.job import Job, RunOptions, start_job
from gpucyto.spade.model import SpadeModel
from gpucyto.study.folder import SampleTables, read_sample_tables
from gpucyto.study.labelling import Annotations, label_by_tree
from gpucyto.study.output import finish_run
from gpucyto.study.run import Run
from gpucyto.study.stored import load_run


@documented
def apply_tree(
    tree: SpadeModel | Run | PathLike,
    samples: Samples,
    *,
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
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
    label_files: LabelFiles = Default.label_files,
) -> Run:
    """Label later samples with the nodes of a tree, reading them as the tree's own were read.

    An option for reading changes only what it names. One that would put the samples on another scale than the
    tree's is refused. This is also the `predict` method of a model and of a result.

    Parameters
    ----------
    tree
        A model, a result, a saved tree or the folder of a run.
    {samples}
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
        Its ``diagnostics["flags"]`` marks samples that differ from the tree's own, such as dim ones.

    Examples
    --------
    >>> first, later = gc.datasets.simulate_batch(samples=2, events=2000).samples
    >>> result = gc.fit_spade(first, markers=gc.datasets.LINEAGE, k=20)
    >>> gc.apply_tree(result, later).counts.sum().to_dict()
    {'donor1_stimulated': 2000}
    """
    reading = Reading(None, panel, transform, cofactor, compensation, dataset, gate, gate_population, positive)
    options = RunOptions(backend, client, progress, out, figures, label_files)
    model = tree.fitted() if isinstance(tree, Run) else tree if isinstance(tree, SpadeModel) else load_tree(tree)
    batch = open_later(samples, model.recipe, reading)
    annotations = Annotations.read(design, groups, batch, model.tree.k)
    if design is None and isinstance(tree, Run):
        annotations = annotations._replace(design=_earlier_design(tree, batch))
    elif design is None and is_path(tree) and Path(tree).is_dir():
        annotations = annotations._replace(design=_earlier_design(read_sample_tables(Path(tree)), batch))
    given = annotations.contents() | {"tree": model.tree.digest(), "its groups": model.groups.to_csv()}
    with start_job(
        "apply", batch, options, asdict(model.settings) | {"align": align}, given, may_keep_none=True
    ) as job:
        if out is not None:
            job.check(batch.inputs)  # so that no copy is written unless every sample is sound
            job.events_in_gate(batch)
            if job.is_finished:
                return load_run(out)
        batch = _with_alignment(batch, model, annotations.design, align, job)
        return finish_run(label_by_tree(batch, model, annotations, job), batch, job)


def load_tree(path: PathLike) -> SpadeModel:
    """Open a saved tree.

    Parameters
    ----------
    path
        A file from `Run.save`, or the folder of a run.

    Returns
    -------
    SpadeModel
        Its `predict` labels later samples.

    Examples
    --------
    >>> events, _ = gc.datasets.simulate_events(2000, markers=6)
    >>> gc.fit_spade(events, k=20).save("tree.npz")
    >>> gc.load_tree("tree.npz").predict(events[:100]).labels[0].shape
    (100,)
    """
    return SpadeModel.load(Path(path))


def _with_alignment(batch: Batch, model: SpadeModel, design: pd.DataFrame | None, align: AlignName, job: Job) -> Batch:
    saved = model.alignment
    if saved is None:
        if align not in ("auto", "none"):
            raise InputError("This tree is of the paper preset or of gpucyto 0.2, and has no scale to align to.")
        return batch
    plan = plan_alignment(batch, design, align, saved.by)
    return align_later(batch, plan, saved, model.tree.reference_markers, get_backend(job.host_backend))


def _earlier_design(run: Run | SampleTables, batch: Batch) -> pd.DataFrame | None:
    """The run's design, for those samples that are its own. A name is not enough, since tubes get the same ones."""
    same = []
    for name, sample in zip(batch.names, batch.inputs, strict=True):
        if name in run.diagnostics.index:
            earlier = run.diagnostics.loc[name]
            if (
                earlier["events"] == sample.source.size
                and earlier.get("fingerprint", sample.fingerprint) == sample.fingerprint
            ):
                same.append(name)
    if run.design is None or not same:
        return None
    rows = run.design.loc[same].reindex(pd.Index(batch.names, name="file"), fill_value="")
    return rows.assign(reference=rows["reference"].where(rows["reference"].isin(same), ""))
