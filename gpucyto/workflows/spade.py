"""SPADE on a batch: a map (downsample), one step (cluster), and a map (upsample and summarise)."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_integer
from gpucyto.io.batch import Batch, Input, Reading, open_batch
from gpucyto.io.design import read_design, read_groups
from gpucyto.io.files import PathLike
from gpucyto.io.transforms import apply_transforms
from gpucyto.spade.downsample import DIAGNOSTICS, Downsampled, check_reserve, downsample, pool_cells
from gpucyto.spade.groups import suggest_groups
from gpucyto.spade.settings import Overrides, Settings, make_settings
from gpucyto.spade.statistics import Summary, summarise, summary_table
from gpucyto.spade.tree import Tree, fit_tree
from gpucyto.workflows.copies import copy_path, write_copy
from gpucyto.workflows.job import Job
from gpucyto.workflows.model import SpadeModel, load_tree
from gpucyto.workflows.result import SpadeResult


class SpadeOptions(Reading, Overrides, total=False):
    pass


def fit_spade(
    samples: Any,
    *,
    k: int = 200,
    seed: int = 0,
    preset: str = "default",
    design: Any = None,
    groups: Any = None,
    backend: str = "auto",
    client: Any = None,
    progress: bool = False,
    **options: Unpack[SpadeOptions],
) -> SpadeResult:
    """Build a SPADE tree of `k` nodes (Qiu et al. 2011), and label every event with its node.

    samples: paths, folders, globs, `read_fcs` results, DataFrames, AnnData or arrays; a mapping names them.
        Files hold raw values, and are compensated and transformed. The others are taken as transformed.
    preset: "default", or "paper" for the published procedure.
    design: a table of `file` and `reference`, for fold changes.
    groups: a number of node groups to suggest, or a table of `node` and `group`, to get their statistics.
    client: a `distributed.Client` to run on.
    options: `markers` and the other keywords of `Reading`, and the settings of `Overrides`.
    """
    overrides = {name: options.pop(name) for name in Overrides.__annotations__ if name in options}  # type: ignore[misc]
    settings = make_settings(preset, k, seed, **cast(Overrides, overrides))
    batch = open_batch(samples, **cast(Reading, options))
    return run_spade(batch, settings, design, groups, Job(backend, client, progress))


def apply_tree(
    tree: SpadeModel | SpadeResult | PathLike,
    samples: Any,
    *,
    design: Any = None,
    groups: Any = None,
    backend: str = "auto",
    client: Any = None,
    progress: bool = False,
    **reading: Unpack[Reading],
) -> SpadeResult:
    """Label later samples with the nodes of a tree, reading them as the tree's own were read.

    `diagnostics["far_percent"]` is the percent of each sample's events that lie far from every pooled cell.
    """
    if reading.get("markers") is not None:
        raise InputError("A saved tree has its own markers.")
    model = tree.model if isinstance(tree, SpadeResult) else tree if isinstance(tree, SpadeModel) else load_tree(tree)
    return run_apply(
        open_batch(samples, model.recipe, **reading), model, design, groups, Job(backend, client, progress)
    )


def run_spade(batch: Batch, settings: Settings, design: Any, groups: Any, job: Job) -> SpadeResult:
    if settings.k > batch.events:
        raise InputError(f"k is {settings.k:,}, but the samples have only {batch.events:,} events. Lower k.")
    design, groups, identity = _annotations(batch, design, groups, settings.k)
    reserve = job.check(batch, identity | asdict(settings), distinct=settings.k)
    check_reserve(reserve, settings.k)

    densities = np.empty((len(batch.inputs), len(DIAGNOSTICS)))

    def downsampled() -> Iterator[Downsampled]:
        shared = (settings, job.backend, batch.events)
        for index, sample in job.map("Downsampling", _downsample, batch.inputs, shared, Downsampled):
            densities[index] = sample.diagnostics
            yield sample

    pool = pool_cells(downsampled(), reserve, settings)
    tree = job.step("Clustering", _cluster, pool, (settings, job.backend), Tree)
    result = _label_batch(batch, SpadeModel(tree, batch.recipe, settings), design, groups, job)
    measured = pd.DataFrame(densities, result.diagnostics.index, DIAGNOSTICS).astype({"kept": int, "outliers": int})
    return replace(result, diagnostics=result.diagnostics.join(measured))


def run_apply(batch: Batch, model: SpadeModel, design: Any, groups: Any, job: Job) -> SpadeResult:
    design, groups, identity = _annotations(batch, design, groups, model.tree.k)
    job.check(batch, identity | {"tree": model.tree.digest()})
    return _label_batch(batch, model, design, groups, job)


def _annotations(batch: Batch, design: Any, groups: Any, k: int) -> tuple[Any, Any, dict[str, Any]]:
    """The checked design and groups, and their contents as part of a run's identity."""
    if design is not None:
        design = read_design(design, batch.paths)
    if groups is not None:
        groups = check_integer("groups", groups, 1, k) if isinstance(groups, Integral) else read_groups(groups, k)
    contents = [given.to_csv() if hasattr(given, "to_csv") else given for given in (design, groups)]
    return design, groups, {"annotations": contents}


def _downsample(sample: Input, shared: tuple[Settings, str, int]) -> Downsampled:
    settings, backend, batch_events = shared
    return downsample(sample.points(), settings, get_backend(backend), batch_events)


def _cluster(pool: Array, shared: tuple[Settings, str]) -> Tree:
    return fit_tree(pool, shared[0], get_backend(shared[1]))


@dataclass(frozen=True, eq=False)
class Labelled:
    labels: Array  # empty once written to a folder
    far_events: int
    counts: Array  # of the nodes, and then of the groups
    values: Array


def _label(sample: Input, shared: tuple[Tree, Array, str, Path | None]) -> Labelled:
    tree, group_of_node, backend, folder = shared
    events = sample.source.read()
    linear = sample.compensation.apply(events)
    labels, distances = tree.upsample(sample.scaled(linear), get_backend(backend))
    columns, transform = (
        list(sample.columns.values()),
        partial(apply_transforms, transforms=list(sample.transforms.values())),
    )
    parts = [summarise(linear, columns, labels, tree.k, transform)]
    if group_of_node.any():
        parts.append(summarise(linear, columns, group_of_node[labels], group_of_node.max(), transform))
    if folder:
        write_copy(folder, sample, events, labels)
    counts, values = (np.concatenate([part.counts for part in parts]), np.hstack([part.values for part in parts]))
    return Labelled(labels[:0].copy() if folder else labels, int((distances > tree.far_distance).sum()), counts, values)


def _label_batch(batch: Batch, model: SpadeModel, design: Any, groups: Any, job: Job) -> SpadeResult:
    tree, folder = model.tree, job.folder.path.absolute() if job.folder else None
    groups = suggest_groups(tree, groups) if isinstance(groups, int) else groups
    group_of_node, group_names = np.zeros(tree.k + 1, np.int32), pd.Index([])
    if groups is not None:
        codes, group_names = pd.factorize(groups)
        group_of_node[groups.index] = codes + 1

    def copy_is_gone(sample: Input) -> bool:
        return folder is not None and not copy_path(folder, sample).exists()

    shared = (tree, group_of_node, job.backend, folder)
    results = job.gather("Upsampling", _label, batch.inputs, shared, Labelled, copy_is_gone)
    sizes, markers = (
        np.array([each.source.size for each in batch.inputs]),
        [list(each.columns) for each in batch.inputs],
    )

    def table(rows: slice, labels: pd.Index) -> pd.DataFrame:
        summaries = [Summary(each.counts[rows], each.values[:, rows]) for each in results]
        return summary_table(summaries, batch.names, markers, sizes.tolist(), labels)

    files, far = [str(each.source.path or "") for each in batch.inputs], [each.far_events for each in results]
    diagnostics = {"file": files, "events": sizes, "far_percent": 100 * np.array(far) / sizes}
    return SpadeResult(
        model,
        () if folder else tuple(each.labels for each in results),
        table(slice(tree.k), pd.RangeIndex(1, tree.k + 1, name="node")),
        pd.DataFrame(diagnostics, pd.Index(batch.names, name="sample")),
        design,
        groups,
        None if groups is None else table(slice(tree.k, None), group_names.rename("group")),
    )
