"""The second read of a batch: labelling every event, and summarising each node and group."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.io.design import read_design
from gpucyto.options import Design, Groups
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.runtime.copies import NamedCodes, StoredLabels, copy_path, write_copy
from gpucyto.runtime.job import Job
from gpucyto.spade.folder import write_tables
from gpucyto.spade.groups import CheckedGroups, checked_groups, groups_of
from gpucyto.spade.saved import FittedTree
from gpucyto.spade.steps.tree import Tree
from gpucyto.spade.tables import SpadeTables
from gpucyto.stats.quality import MEASURED_EVENTS, UsualSample, distribution_table, percentiles_of, with_flags
from gpucyto.stats.summary import Summary, summarise, summary_table


@dataclass(frozen=True, eq=False)
class Annotations:
    """The user's design and groups, checked before the long work starts."""

    design: pd.DataFrame | None
    groups: CheckedGroups

    @classmethod
    def read(cls, design: "Design | None", groups: "Groups | None", batch: Batch, k: int) -> "Annotations":
        samples = None if design is None else read_design(design, batch.paths)
        return cls(samples, checked_groups(groups, k))

    def groups_of(self, model: FittedTree) -> pd.Series | None:
        return groups_of(model, self.groups)

    def contents(self) -> dict[str, Any]:
        """As part of a run's identity."""
        return {name: given.to_csv() if hasattr(given, "to_csv") else given for name, given in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Labelled:
    """One sample's result, as plain arrays for its checkpoint."""

    labels: Array  # empty once written to a folder
    far_events: int
    counts: Array  # of the nodes, and then of the groups
    values: Array  # their statistics
    percentiles: Array  # of the sample's antibodies

    def summary(self, rows: slice) -> Summary:
        return Summary(self.counts[rows], self.values[:, rows])


@dataclass(frozen=True, eq=False)
class Label:
    """The task of labelling and summarising one sample."""

    tree: Tree
    group_of_node: Array  # from 1, or 0 for a node in no group
    group_names: list[str]
    backend: str
    folder: Path | None

    def __call__(self, sample: Values) -> Labelled:
        nodes, distances = self.tree.upsample(sample.points, get_backend(self.backend))
        labels = sample.for_all_events(nodes)
        columns = list(sample.sample.columns.values())
        transforms = list(sample.transforms.values())
        summaries = [summarise(sample.linear, columns, transforms, labels, self.tree.k)]
        groups = self.group_of_node[labels]
        if self.group_names:
            summaries.append(summarise(sample.linear, columns, transforms, groups, len(self.group_names)))
        if self.folder:
            write_copy(self.folder, sample, labels, NamedCodes(groups, self.group_names))
        return Labelled(
            labels=np.empty(0, labels.dtype) if self.folder else labels,
            far_events=int((distances > self.tree.far_distance).sum()),
            counts=np.concatenate([each.counts for each in summaries]),
            values=np.hstack([each.values for each in summaries]),
            percentiles=percentiles_of(sample.transformed(sample.sample.antibodies, at_most=MEASURED_EVENTS)),
        )


def label_batch(
    batch: Batch, model: FittedTree, annotations: Annotations, job: Job, densities: pd.DataFrame | None = None
) -> SpadeTables:
    """Label the batch and fill the job's folder, if it has one. `densities` are more diagnostics, by sample."""
    tree = model.tree
    groups = annotations.groups_of(model)
    names = [] if groups is None else groups.unique().tolist()
    group_of_node = np.zeros(tree.k + 1, np.int32)
    if groups is not None:
        group_of_node[groups.index] = pd.factorize(groups)[0] + 1

    folder = job.out.absolute() if job.out else None
    copies = [copy_path(folder, sample) for sample in batch.inputs] if folder else None
    task = Label(tree, group_of_node, names, job.backend, folder)
    results = job.gather("Upsampling", task, batch.inputs, checkpoint=Labelled, copies=copies)

    diagnostics = job.events_in_gate(batch)
    sizes = diagnostics.get("in_gate", diagnostics["events"]).to_numpy()

    def table(rows: slice, labels: pd.Index) -> pd.DataFrame:
        markers = [list(sample.columns) for sample in batch.inputs]
        return summary_table([each.summary(rows) for each in results], batch.names, markers, sizes.tolist(), labels)

    antibodies = [sample.antibodies for sample in batch.inputs]
    distributions = distribution_table(batch.names, antibodies, [each.percentiles for each in results])
    diagnostics.insert(0, "file", [str(path or "") for path in batch.paths.values()])
    diagnostics["far_percent"] = 100 * np.array([each.far_events for each in results]) / np.maximum(sizes, 1)
    usual = model.usual_sample or UsualSample.of(diagnostics, distributions, model.recipe.markers)
    diagnostics = with_flags(diagnostics, distributions, model.recipe.markers, usual)
    diagnostics["compensation"] = [sample.compensation.description for sample in batch.inputs]
    if densities is not None:  # the batch is the tree's own
        model = replace(model, usual_sample=usual)
    result = SpadeTables(
        model,
        labels=StoredLabels.of_files(copies) if copies else tuple(each.labels for each in results),
        nodes=table(slice(tree.k), pd.RangeIndex(1, tree.k + 1, name="node")),
        diagnostics=diagnostics if densities is None else diagnostics.join(densities),
        design=annotations.design,
        distributions=distributions,
        name=folder.resolve().name if folder else "",
    )
    if groups is not None:
        statistics = table(slice(tree.k, None), pd.Index(names, name="group"))
        result = replace(result, groups=groups, group_statistics=statistics)
    if job.out:
        with job.stage("Tables and figures"):
            from gpucyto.spade.plots import write_figures  # Matplotlib takes a second to import

            write_tables(result, job.out)
            write_figures(result, job.out, job.options.figures, batch.gate_view)
    return result
