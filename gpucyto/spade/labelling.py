"""The second read of a batch: labelling every event, and summarising each node and group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.io.design import NodeGroups, read_design
from gpucyto.options import Design, Groups
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.runtime.copies import Copies, NamedCodes, StoredLabels, UnwrittenLabels
from gpucyto.runtime.job import Job
from gpucyto.spade.folder import write_tables
from gpucyto.spade.groups import CheckedGroups, checked_groups, groups_of
from gpucyto.spade.sample_pass import label_sample
from gpucyto.spade.saved import FittedTree
from gpucyto.spade.steps.tree import Tree
from gpucyto.spade.tables import SpadeTables
from gpucyto.stats.quality import MEASURED_EVENTS, UsualSample, distribution_table, percentiles_of, with_flags
from gpucyto.stats.summary import SummaryTable


@dataclass(frozen=True, eq=False)
class Annotations:
    """The user's design and groups, checked before the long work starts."""

    design: pd.DataFrame | None
    groups: CheckedGroups

    @classmethod
    def read(cls, design: Design | None, groups: Groups | None, batch: Batch, k: int) -> Self:
        samples = None if design is None else read_design(design, batch.paths)
        return cls(samples, checked_groups(groups, k))

    def groups_of(self, model: FittedTree) -> pd.Series | None:
        return groups_of(model, self.groups)

    def contents(self) -> dict[str, Any]:
        """As part of a run's identity."""
        groups = self.groups.groups.to_csv() if isinstance(self.groups, NodeGroups) else self.groups
        return {"design": None if self.design is None else self.design.to_csv(), "groups": groups}


@dataclass(frozen=True, eq=False)
class Labelled:
    """One sample's result, as plain arrays for its checkpoint."""

    labels: Array  # empty once written to a folder
    far_events: int
    counts: Array  # of the nodes, and then of the groups
    values: Array  # their statistics
    percentiles: Array  # of the sample's antibodies


@dataclass(frozen=True, eq=False)
class Label:
    """The task of labelling and summarising one sample."""

    tree: Tree
    group_of_node: Array  # from 1, or 0 for a node in no group
    group_names: list[str]
    backend: str
    copies: Copies | None

    def __call__(self, sample: Values) -> Labelled:
        labels, far_events, summary = label_sample(sample, self.tree, self.group_of_node, get_backend(self.backend))
        if self.copies:
            self.copies.write(sample, labels, NamedCodes(self.group_of_node[labels], self.group_names))
        some = slice(None, None, -(-len(sample) // MEASURED_EVENTS) or 1)
        return Labelled(
            labels=np.empty(0, labels.dtype) if self.copies else labels,
            far_events=far_events,
            counts=summary.counts,
            values=summary.values,
            percentiles=percentiles_of(sample.transformed(sample.sample.antibodies, some)),
        )


def label_batch(
    batch: Batch, model: FittedTree, annotations: Annotations, job: Job, densities: pd.DataFrame | None = None
) -> SpadeTables:
    """Label the batch and fill the job's folder, if it has one. `densities` are more diagnostics, by sample."""
    result = _tables_of_batch(batch, model, annotations, job, densities)
    if job.out:
        with job.stage("Tables and figures"):
            from gpucyto.spade.plots import write_figures  # Matplotlib takes a second to import

            write_tables(result, job.out)
            write_figures(result, job.out, job.options.figures, batch.gate_view)
    return result


def _tables_of_batch(
    batch: Batch, model: FittedTree, annotations: Annotations, job: Job, densities: pd.DataFrame | None
) -> SpadeTables:
    tree = model.tree
    groups = annotations.groups_of(model)
    names = [] if groups is None else groups.unique().tolist()
    group_of_node = np.zeros(tree.k + 1, np.int32)
    if groups is not None:
        group_of_node[groups.index] = pd.factorize(groups)[0] + 1

    copies = job.copies()
    paths = copies.paths(batch.inputs) if copies else None
    markers = [list(sample.columns) for sample in batch.inputs]
    of_nodes = SummaryTable(batch.names, markers, pd.RangeIndex(1, tree.k + 1, name="node"))
    of_groups = SummaryTable(batch.names, markers, pd.Index(names, name="group"))
    task = Label(tree, group_of_node, names, job.backend, copies)
    by_sample = {}
    for at, found in job.map("Upsampling", task, batch.inputs, checkpoint=Labelled, copies=paths):
        of_nodes.fill(at, found.counts[: tree.k], found.values[:, : tree.k])
        of_groups.fill(at, found.counts[tree.k :], found.values[:, tree.k :])
        by_sample[at] = replace(found, counts=np.empty(0), values=np.empty(0))
    results = [by_sample[at] for at in range(len(batch.inputs))]

    labels: Sequence[Array] = tuple(each.labels for each in results)
    if copies:
        labels = StoredLabels.of_files(paths) if paths else UnwrittenLabels(len(results))
    antibodies = [sample.antibodies for sample in batch.inputs]
    distributions = distribution_table(batch.names, antibodies, [each.percentiles for each in results])
    sizes = of_nodes.counts.sum(axis=1)
    diagnostics = job.events_in_gate(batch)
    diagnostics.insert(0, "file", [str(path or "") for path in batch.paths.values()])
    diagnostics["far_percent"] = 100 * np.array([each.far_events for each in results]) / np.maximum(sizes, 1)
    if batch.repeats:
        diagnostics["same_events_as"] = [batch.repeats.get(name, "") for name in batch.names]
    usual = model.usual_sample or UsualSample.of(diagnostics, distributions, model.recipe.markers)
    diagnostics = with_flags(diagnostics, distributions, model.recipe.markers, usual)
    diagnostics["compensation"] = [sample.compensation.description for sample in batch.inputs]
    if densities is not None:  # the batch is the tree's own
        diagnostics = diagnostics.join(densities)
        model = replace(model, usual_sample=usual)

    return SpadeTables(
        model,
        labels,
        node_statistics=of_nodes.finish(sizes),
        diagnostics=diagnostics,
        design=annotations.design,
        groups=groups,
        group_statistics=None if groups is None else of_groups.finish(sizes).whole(),
        distributions=distributions,
        name=job.out.resolve().name if job.out else "",
    )
