"""What SPADE found in a batch, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_integer
from gpucyto.io.design import SampleFinder, read_design
from gpucyto.options import Design, PathLike
from gpucyto.preprocess.lookup import find_name
from gpucyto.spade.saved import FittedTree
from gpucyto.stats.fold import LEAST_EVENTS, Pairs, fold_table
from gpucyto.stats.summary import Statistics


@dataclass(frozen=True, eq=False)
class SpadeTables:
    """All of a `SpadeResult` but `predict` and `compare`, which are built on this."""

    model: FittedTree
    labels: Sequence[Array] = field(repr=False)
    node_statistics: Statistics = field(repr=False)
    diagnostics: pd.DataFrame = field(repr=False)
    design: pd.DataFrame | None = field(default=None, repr=False)
    groups: pd.Series | None = field(default=None, repr=False)
    group_statistics: pd.DataFrame | None = field(default=None, repr=False)
    distributions: pd.DataFrame | None = field(default=None, repr=False)
    name: str = ""  # of its folder

    @property
    def k(self) -> int:
        """The number of nodes."""
        return self.model.tree.k

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """A row per sample and node: its count, its percent, and each marker's statistics."""
        return self.node_statistics.whole()

    @property
    def edges(self) -> Array:
        """The k - 1 pairs of nodes (parent, child)."""
        return self.model.tree.edges

    @property
    def support(self) -> Array:
        """For each edge, how much its two nodes' cells touch: from 0, not at all, to 1."""
        return self.model.tree.support

    @property
    def centers(self) -> Array:
        """Each node's centre on the transformed scale. Row i is node i + 1."""
        return self.model.tree.centers

    @property
    def markers(self) -> tuple[str, ...]:
        """The markers that the tree was built on: the columns of `centers`."""
        return self.model.recipe.markers

    @property
    def measured_markers(self) -> list[str]:
        """All markers that have statistics."""
        return list(self.node_statistics.medians)

    @property
    def signalling_markers(self) -> list[str]:
        """The antibodies that the tree was not built on."""
        return [name for name in self.measured_markers if name not in (*self.markers, *self.model.recipe.technical)]

    @property
    def samples(self) -> list[str]:
        """The samples' names, in the order of `labels`."""
        return list(self.diagnostics.index)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Events by node (rows) and sample (columns), as diffcyt and edgeR take them."""
        return self._by_node(self.node_statistics.held["count"])

    @cached_property
    def group_counts(self) -> pd.DataFrame:
        """Events by population (rows) and sample (columns)."""
        return (
            self.counts.groupby(self._groups(), sort=False).sum().reindex(self._groups().unique()).rename_axis("group")
        )

    @cached_property
    def populations(self) -> pd.DataFrame:
        """A row per population: its number in labelled copies, and its nodes, events, percent and stability."""
        return self.describe_groups(self._groups())

    def describe_groups(self, groups: pd.Series) -> pd.DataFrame:
        """The table of `populations` for other groups of nodes.

        Parameters
        ----------
        groups
            Each grouped node's group, such as `suggest_groups` gives.
        """
        codes, names = pd.factorize(groups)
        of_node = np.full(self.k, len(names))  # the nodes in no group count as one more
        of_node[groups.index - 1] = codes
        by_node = self.counts.sum(axis=1).to_numpy()
        events = np.bincount(of_node, by_node)[: len(names)].astype(np.int64)
        table = {
            "number": np.arange(1, len(names) + 1),
            "nodes": np.bincount(codes),
            "events": events,
            "percent": 100 * events / by_node.sum(),
            "stability": self.model.tree.stability(of_node)[: len(names)],
        }
        return pd.DataFrame(table, pd.Index(names, name="group"))

    def by_node(self, column: str) -> pd.DataFrame:
        """One column of `nodes`, by node (rows) and sample (columns).

        Parameters
        ----------
        column
            Such as ``"percent"`` or ``"median_pS6"``.
        """
        return self._by_node(self.nodes.iloc[:, find_name(column, list(self.nodes), "the table of nodes")])

    def fold_changes(
        self, design: Design | None = None, *, by_group: bool = False, least_events: int = LEAST_EVENTS
    ) -> pd.DataFrame:
        """Each sample against its own reference: a row per sample and node, and a ``fold_`` column per marker.

        Parameters
        ----------
        design
            A table of ``file`` and ``reference``. By default, the one that the run was given.
        by_group
            Whether the rows are groups instead of nodes.
        least_events
            A fold change needs so many events on both sides, and a ratio of frequencies on either.
        """
        pairs = self.reference_pairs(design)
        table = self.statistics_of_groups() if by_group else self.node_statistics
        return fold_table(table, pairs, self.counts.sum(), check_integer("least_events", least_events, 1))

    def statistics_of_groups(self) -> Statistics:
        """:meta private:"""
        if self.group_statistics is None:
            raise InputError("The run was given no groups.")
        return Statistics.of(self.group_statistics, len(self.diagnostics))

    def reference_pairs(self, design: Design | None = None) -> Pairs:
        """:meta private:"""
        samples = self.design_or(design)
        if samples is None or not samples["reference"].any():
            raise InputError("Fold changes need a design table, with the columns file and reference.")
        references = samples["reference"][samples["reference"] != ""]
        return Pairs(*map(self.diagnostics.index.get_indexer, (references.index, references)))

    def design_or(self, other: Design | None) -> pd.DataFrame | None:
        """Another design table, if one is given, lined up with the samples. Or else the run's own.

        :meta private:
        """
        return self.design if other is None else read_design(other, self._files())

    @property
    def has_references(self) -> bool:
        """Whether the run's design gives any sample a reference, for fold changes."""
        return self.design is not None and bool(self.design["reference"].any())

    def suggest_groups(self, count: int | Literal["auto"] = "auto") -> pd.Series:
        """Each node's population, named by its markers. Each is one piece of the tree, and the numbers nest.

        Parameters
        ----------
        count
            The number of populations. By default, as many as the cells show.
        """
        return self.model.suggest_groups(count)

    def population_shares(self, populations: Sequence[ArrayLike]) -> pd.DataFrame:
        """The share of each node's events (rows) in each gated population (columns).

        Parameters
        ----------
        populations
            An array for each sample, with the name of each event's population.
        """
        labels = list(self.labels)
        gates = [np.asarray(each, object) for each in populations]
        if [each.shape for each in gates] != [each.shape for each in labels]:
            raise InputError("populations needs an array for each sample, with a name for each of its events.")
        nodes = pd.Series(np.concatenate(labels), name="node")
        counts = pd.crosstab(nodes, pd.Series(np.concatenate(gates), name="population"))
        return counts.reindex(self.counts.index, fill_value=0).div(self.counts.sum(axis=1), axis=0)

    def save(self, path: PathLike) -> None:
        """Save the tree, for `load_tree`.

        Parameters
        ----------
        path
            The file to write, usually ``tree.npz``.
        """
        self.model.save(path)

    def find_marker(self, typed: str) -> str:
        """The run's name for a marker, however it is typed."""
        return self.measured_markers[find_name(typed, self.measured_markers, "the run")]

    def find_sample(self, typed: str) -> str:
        """The run's name for a sample, from its name, file name or path."""
        if name := self._finder.find(str(typed), "The run"):
            return name
        raise InputError(f'The run has no sample "{typed}". Its first is "{self.samples[0]}".')

    def _by_node(self, column: pd.Series) -> pd.DataFrame:
        values = column.to_numpy().reshape(-1, self.k).T
        return pd.DataFrame(values, pd.RangeIndex(1, self.k + 1, name="node"), self.samples)

    def _groups(self) -> pd.Series:
        if self.groups is None:
            raise InputError("The run was given no groups.")
        return self.groups

    @cached_property
    def _finder(self) -> SampleFinder:
        return SampleFinder(self._files())

    def _files(self) -> dict[str, Path | None]:
        return {str(name): Path(file) if file else None for name, file in self.diagnostics["file"].items()}
