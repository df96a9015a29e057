"""Labelling later samples with a tree, and the two objects that can: a model and a result."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.io.design import design_for
from gpucyto.io.sources import Samples
from gpucyto.options import (
    BackendName,
    Cofactor,
    DaskClient,
    Design,
    FigureFormat,
    Groups,
    LabelFiles,
    PanelTable,
    PathLike,
    Table,
    TransformName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_later
from gpucyto.runtime.job import RunOptions, start_job
from gpucyto.spade.compare import compare
from gpucyto.spade.folder import read_run_design
from gpucyto.spade.labelling import Annotations, label_batch
from gpucyto.spade.saved import FittedTree
from gpucyto.spade.stored import tables_of
from gpucyto.spade.tables import SpadeTables

if TYPE_CHECKING:
    from anndata import AnnData


@documented
def apply_tree(
    tree: "SpadeModel | SpadeResult | PathLike",
    samples: Samples,
    *,
    design: Design | None = None,
    groups: Groups | None = "auto",
    panel: PanelTable | None = None,
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: PathLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = "auto",
    client: DaskClient | None = None,
    progress: bool = False,
    out: PathLike | None = None,
    figures: FigureFormat = "png",
    label_files: LabelFiles = "fcs",
) -> "SpadeResult":
    """Label later samples with the nodes of a tree, reading them as the tree's own were read.

    An option for reading changes only what it names. One that would put the samples on another scale than the
    tree's is refused. This is also the `predict` method of a model and of a result.

    Parameters
    ----------
    tree
        A model, a result, a saved tree or the folder of a run.
    {samples}
    {annotations}
    {reading}
    {workers}
    {out}
    {label_files}

    Returns
    -------
    SpadeResult
        Its ``diagnostics["flags"]`` marks samples that differ from the tree's own, such as dim ones.

    Examples
    --------
    >>> first, later = gc.datasets.simulate_batch(samples=2, events=2000).samples
    >>> result = gc.fit_spade(first, markers=gc.datasets.LINEAGE, k=20)
    >>> gc.apply_tree(result, later).counts.sum().to_dict()
    {'donor1_stimulated': 2000}
    """
    reading = Reading.of(locals())
    options = RunOptions.of(locals())
    model = _model_of(tree)
    batch = open_later(samples, model.recipe, reading)
    annotations = Annotations.read(design, groups, batch, model.tree.k)
    if (
        design is None
        and (earlier := _design_of(tree)) is not None
        and all(each.source.has_own_name for each in batch.inputs)
    ):
        annotations = replace(annotations, design=design_for(earlier, batch.names))
    given = annotations.contents() | {"tree": model.tree.digest(), "its groups": model.groups.to_csv()}
    with start_job("apply", batch, options, asdict(model.settings), given, may_keep_none=True) as job:
        if out is not None:
            job.check(batch.inputs)  # so that no copy is written unless every sample is sound
            job.events_in_gate(batch)
            if job.is_finished:
                return load_run(out)
        return SpadeResult.of(label_batch(batch, model, annotations, job))


class SpadeModel(FittedTree):
    """A SPADE tree together with the way that its samples were read.

    Attributes
    ----------
    tree
        The nodes' centres and edges.
    recipe
        The markers, transforms and compensation.
    settings
        The settings that the tree was built with.
    """

    predict = apply_tree


class SpadeResult(SpadeTables):
    """What SPADE found in a batch. Nodes are numbered from 1 to k.

    Attributes
    ----------
    model : SpadeModel
        The tree, for later samples.
    labels : sequence of numpy.ndarray
        Each event's node, per sample, or 0 outside the gate. Those of a run folder are read when asked for.
    diagnostics : pandas.DataFrame
        A row per sample, with ``flags``: what looks wrong with it, or ``""``.
    design : pandas.DataFrame or None
        A row per sample, with its reference and conditions.
    groups : pandas.Series or None
        Each node's population, or each grouped node's group from a table.
    group_statistics : pandas.DataFrame or None
        As `nodes`, with a row per sample and group.
    distributions : pandas.DataFrame or None
        A row per sample and antibody, with its percentiles.
    """

    model: SpadeModel
    predict = apply_tree
    compare = compare

    @classmethod
    def of(cls, tables: SpadeTables) -> Self:
        """:meta private:"""
        return cls(**{name: getattr(tables, name) for name in tables.__dataclass_fields__})


def load_tree(path: PathLike) -> SpadeModel:
    """Open a saved tree.

    Parameters
    ----------
    path
        A file from `SpadeResult.save`, or the folder of a run.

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


def load_run(folder: "PathLike | AnnData", *, key: str = "spade") -> SpadeResult:
    """Open a finished SPADE run.

    Parameters
    ----------
    folder
        As written by ``gpucyto spade``, ``gpucyto apply``, or their functions with `out`. Or an AnnData that
        `tl.spade` has run on.
    key
        The `key_added` of the run in an AnnData.

    Returns
    -------
    SpadeResult
        The tree and the tables. Labels are read from the folder's files when they are asked for.

    Examples
    --------
    >>> samples = gc.datasets.simulate_batch(samples=2, events=1000, markers=4).samples
    >>> _ = gc.fit_spade(samples, k=10, out="run")
    >>> gc.load_run("run").counts.shape
    (10, 2)
    """
    return SpadeResult.of(tables_of(folder, SpadeModel, key))


def _model_of(tree: SpadeModel | SpadeResult | PathLike) -> SpadeModel:
    if isinstance(tree, SpadeResult):
        return tree.model
    return tree if isinstance(tree, SpadeModel) else load_tree(tree)


def _design_of(tree: SpadeModel | SpadeResult | PathLike) -> pd.DataFrame | None:
    if isinstance(tree, SpadeResult):
        return tree.design
    return None if isinstance(tree, SpadeModel) else read_run_design(Path(tree))
