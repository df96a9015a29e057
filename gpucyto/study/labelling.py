"""The second read of a batch: labelling every event, and summarising each node and group."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.io.design import read_design
from gpucyto.options import Design, Groups
from gpucyto.populations.hierarchy import Grouping
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.runtime.copies import Copies, NamedCodes, StoredLabels, UnwrittenLabels
from gpucyto.runtime.job import Job
from gpucyto.stats.quality import (
    MEASURED_EVENTS,
    UsualSample,
    distribution_table,
    events_used,
    percentiles_of,
    with_flags,
)
from gpucyto.stats.summary import SummaryTable, with_groups
from gpucyto.study.cells import KEPT_CELLS, cell_table, some_cells
from gpucyto.study.groups import CheckedGroups, checked_groups, groups_of
from gpucyto.study.run import Run
from gpucyto.study.sample_pass import NodeFinder, label_sample

if TYPE_CHECKING:
    import gpucyto as gc


class Annotations(NamedTuple):
    """The user's design and groups, checked before the long work starts."""

    design: pd.DataFrame | None
    groups: CheckedGroups

    @classmethod
    def read(cls, design: Design | None, groups: Groups | None, batch: Batch, k: int) -> Self:
        samples = None if design is None else read_design(design, batch.paths)
        return cls(samples, checked_groups(groups, k))

    def contents(self) -> dict[str, Any]:
        """As part of a run's identity."""
        groups = self.groups[0] if isinstance(self.groups, tuple) else self.groups
        return {"design": None if self.design is None else self.design.to_csv(), "groups": groups}


@dataclass(frozen=True, eq=False)
class Labelled:
    """One sample's result, as plain arrays for its checkpoint."""

    labels: Array  # empty once written to a folder
    far_events: int
    counts: Array  # of the nodes, and then of the groups
    values: Array  # their statistics
    percentiles: Array  # of the sample's antibodies
    passing: Array  # [node and then group, expression]
    cells: Array  # a few for figures: the node, and then the antibodies


@dataclass(frozen=True, eq=False)
class Label:
    """The task of labelling and summarising one sample."""

    tree: NodeFinder | None
    group_of_node: Array  # from 1, or 0 for a node in no group
    group_names: list[str]
    levels: Array  # the groups and their parents
    backend: str
    copies: Copies | None
    cells: int  # to keep of each sample

    def __call__(self, sample: Values, given: Array | None = None) -> Labelled:
        nodes = self.tree or np.asarray(given)
        labels, far_events, summary = label_sample(sample, nodes, self.levels, get_backend(self.backend))
        if self.copies:
            self.copies.write(sample, labels, NamedCodes(self.group_of_node[labels], self.group_names))
        some = slice(None, None, -(-len(sample) // MEASURED_EVENTS) or 1)
        passing = np.zeros((len(self.group_of_node), len(sample.sample.positive)), np.int64)
        for at, expression in enumerate(sample.sample.positive):
            passing[:, at] = np.bincount(labels[expression.keeps(sample.stored, sample.linear)], minlength=len(passing))
        return Labelled(
            labels=np.empty(0, labels.dtype) if self.copies else labels,
            far_events=far_events,
            counts=summary.counts,
            values=summary.values,
            percentiles=percentiles_of(sample.transformed(sample.sample.antibodies, some)),
            passing=with_groups(passing, self.levels) if passing.size else np.empty((len(summary.counts), 0)),
            cells=some_cells(sample, labels, self.cells),
        )


def label_by_tree(batch: Batch, model: "gc.SpadeModel", annotations: Annotations, job: Job) -> Run:
    return summarise(batch, model, None, model.tree.k, groups_of(model, annotations.groups), annotations.design, job)


def label_as_given(
    batch: Batch, codes: Sequence[Array], names: Sequence[object], design: pd.DataFrame | None, job: Job
) -> Run:
    """`codes` has each event's place in `names` from 1, or 0."""
    groups = pd.Series(list(map(str, names)), pd.RangeIndex(1, len(names) + 1, name="node"), name="group")
    return summarise(batch, None, codes, len(names), Grouping.flat(groups), design, job)


def summarise(
    batch: Batch,
    model: "gc.SpadeModel | None",
    nodes: Sequence[Array] | None,
    k: int,
    grouping: Grouping | None,
    design: pd.DataFrame | None,
    job: Job,
) -> Run:
    """The events get their `nodes` if those are given, and else the model's."""
    names = grouping.leaves if grouping else []
    group_of_node = np.zeros(k + 1, np.int32)
    if grouping:
        group_of_node[grouping.groups.index] = pd.factorize(grouping.groups)[0] + 1
    levels = grouping.levels(k) if grouping else group_of_node[None]

    copies = job.copies()
    paths = copies.paths(batch.inputs) if copies else None
    markers = [list(sample.columns) for sample in batch.inputs]
    of_nodes = SummaryTable(batch.names, markers, pd.RangeIndex(1, k + 1, name="node"))
    of_groups = SummaryTable(
        batch.names, markers, pd.Index([*names, *(grouping.parents if grouping else ())], name="group")
    )
    task = Label(
        model.tree if model and nodes is None else None,
        group_of_node,
        names,
        levels,
        job.backend,
        copies,
        -(-KEPT_CELLS // len(batch.with_events().inputs)),
    )
    by_sample = {}
    for at, found in job.map(
        "Upsampling" if task.tree else "Summarising",
        task,
        batch.inputs,
        extras=nodes,
        checkpoint=Labelled,
        copies=paths,
    ):
        of_nodes.fill(at, found.counts[:k], found.values[:, :k])
        of_groups.fill(at, found.counts[k:], found.values[:, k:])
        by_sample[at] = replace(found, counts=np.empty(0), values=np.empty(0))
    results = [by_sample[at] for at in range(len(batch.inputs))]

    labels: Sequence[Array] = tuple(each.labels for each in results)
    if copies:
        labels = StoredLabels.of_files(paths) if paths else UnwrittenLabels(len(results))
    antibodies = [sample.antibodies for sample in batch.inputs]
    distributions = distribution_table(batch.names, antibodies, [each.percentiles for each in results])
    diagnostics = job.events_in_gate(batch)
    sizes = events_used(diagnostics).to_numpy()
    diagnostics.insert(0, "file", _without_common_folder(list(batch.paths.values())))
    if task.tree:
        diagnostics["far_percent"] = 100 * np.array([each.far_events for each in results]) / np.maximum(sizes, 1)
    diagnostics["fingerprint"] = [sample.fingerprint for sample in batch.inputs]
    usual = (model and model.usual_sample) or UsualSample.of(diagnostics, distributions, batch.recipe.markers)
    diagnostics = with_flags(diagnostics, distributions, batch.recipe.markers, usual)
    diagnostics["compensation"] = [sample.compensation.description for sample in batch.inputs]

    passing = np.zeros((len(batch.recipe.positive), len(results), of_nodes.counts.shape[1] + of_groups.counts.shape[1]))
    for at, found in enumerate(results):
        passing[: found.passing.shape[1], at] = found.passing.T
    by_node, by_group = (dict(zip(batch.recipe.positive, part, strict=True)) for part in np.split(passing, [k], axis=2))

    return Run(
        model and replace(model, usual_sample=usual),
        batch.recipe,
        labels,
        node_statistics=of_nodes.finish(sizes, by_node),
        diagnostics=diagnostics,
        design=design,
        grouping=grouping,
        level_values=of_groups.finish(sizes, by_group).whole() if grouping else None,
        distributions=distributions,
        cells=cell_table(batch, [each.cells for each in results]),
        name=job.out.resolve().name if job.out else "",
    )


def _without_common_folder(paths: Sequence[Path | None]) -> list[str]:
    """Where the files lie is no part of a result, and may name a user or a patient."""
    folders = [path.absolute().parent.parts for path in paths if path]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (they are compared part by part)
    return ["/".join(path.absolute().parts[shared:]) if path else "" for path in paths]
