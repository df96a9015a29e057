"""What was found in a batch, whichever method found it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import gpucyto as gc
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_integer
from gpucyto.io.design import SampleFinder, read_design
from gpucyto.io.sources import Source
from gpucyto.methods import PublicFunction
from gpucyto.options import Default, Design, PathLike
from gpucyto.populations.hierarchy import Grouping
from gpucyto.preprocess.design_roles import meaning, some_of
from gpucyto.preprocess.gates.choice import matrices_of
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.later import extend_recipe
from gpucyto.preprocess.names.lookup import find_name
from gpucyto.preprocess.recipe import Recipe
from gpucyto.runtime.copies import UnwrittenLabels
from gpucyto.stats.fold import Pairs, fold_table
from gpucyto.stats.quality import events_used
from gpucyto.stats.summary import Statistics, weighted_mean
from gpucyto.study.graph import Graph


@dataclass(frozen=True, eq=False)
class Run:
    """The populations of a batch and their statistics in each sample, from SPADE or from matching.

    Each event has a node, numbered from 1 to k, and each node a population. Matched clusters have one node for each
    population. `SpadeResult` is another name for this class.

    Attributes
    ----------
    model : SpadeModel or None
        The tree, for later samples. Matched clusters have none.
    diagnostics : pandas.DataFrame
        A row per sample, with ``flags``: what looks wrong with it, or ``""``.
    design : pandas.DataFrame or None
        A row per sample, with its reference and conditions.
    distributions : pandas.DataFrame or None
        A row per sample and antibody, with its percentiles.
    alignment : pandas.DataFrame or None
        How far the brighter half of the cells was moved, by batch (rows) and marker (columns).
    cells : pandas.DataFrame or None
        Up to about 30,000 cells for figures, in which small nodes have more than their share: each one's ``sample``,
        ``node`` and transformed antibodies, aligned where the run aligned them.
    """

    model: "gc.SpadeModel | None"
    recipe: Recipe = field(repr=False)  # as it was applied to these samples
    nodes_of_events: Sequence[Array] = field(repr=False)
    node_statistics: Statistics = field(repr=False)
    diagnostics: pd.DataFrame = field(repr=False)
    design: pd.DataFrame | None = field(default=None, repr=False)
    grouping: Grouping | None = field(default=None, repr=False)
    level_values: pd.DataFrame | None = field(default=None, repr=False)  # by sample: the populations, then the parents
    distributions: pd.DataFrame | None = field(default=None, repr=False)
    alignment: pd.DataFrame | None = field(default=None, repr=False)
    cells: pd.DataFrame | None = field(default=None, repr=False)
    name: str = ""  # of its folder

    if TYPE_CHECKING:
        predict = gc.apply_tree
        compare = gc.compare
        regroup = gc.regroup
    else:
        predict = PublicFunction("apply_tree")
        compare = PublicFunction("compare")
        regroup = PublicFunction("regroup")

    @property
    def labels(self) -> Sequence[Array]:
        """Each event's node, per sample, or 0 outside the gate. Those of a run folder are read when asked for."""
        return self.nodes_of_events

    @property
    def k(self) -> int:
        """The number of nodes."""
        return len(self.node_statistics.held) // len(self.diagnostics)

    @cached_property
    def graph(self) -> Graph:
        """:meta private:"""
        if self.model:
            return self.model.graph
        counts = self.counts.to_numpy().T
        centers = [weighted_mean(self.node_statistics.medians_of(name), counts) for name in self.markers]
        return Graph.of_populations(np.nan_to_num(np.column_stack(centers)), counts.sum(axis=0))

    def fitted(self) -> "gc.SpadeModel":
        """:meta private:"""
        if self.model is None:
            raise InputError("This run matched clusters that were given to it, so it has no SPADE tree.")
        return self.model

    @property
    def groups(self) -> pd.Series | None:
        """Each node's population, or each grouped node's group from a table."""
        return self.grouping and self.grouping.groups

    @property
    def hierarchy(self) -> pd.Series:
        """The parent of every population and of every parent, or ``""`` at the top."""
        return self._grouping().hierarchy

    @cached_property
    def level_statistics(self) -> pd.DataFrame:
        """As `nodes`, with a row per sample and name in the hierarchy, and with ``percent_of_parent``."""
        assert self._grouping() and self.level_values is not None
        counts = self.level_counts
        of_parents = counts.reindex(self.hierarchy).fillna(self.totals).set_axis(counts.index)
        shares = (100 * counts / of_parents.where(of_parents > 0)).loc[self.level_values["group"].unique()]
        return self.level_values.assign(percent_of_parent=shares.to_numpy().T.ravel())

    @cached_property
    def group_statistics(self) -> pd.DataFrame | None:
        """The same of the populations alone."""
        if self.grouping is None:
            return None
        table = self.level_statistics
        return table[table["group"].isin(self.grouping.leaves)].reset_index(drop=True)

    @cached_property
    def level_counts(self) -> pd.DataFrame:
        """Events by name in the hierarchy (rows) and sample (columns)."""
        by_node = self.counts.to_numpy()
        rows = [by_node[np.array(nodes) - 1].sum(axis=0) for nodes in self._grouping().members.values()]
        return pd.DataFrame(rows, self.hierarchy.index, self.samples)

    @cached_property
    def levels(self) -> pd.DataFrame:
        """As `populations`, with a row for every name in the hierarchy, each followed by those below it."""
        grouping = self._grouping()
        depths = pd.Series({name: len(path) for name, path in grouping.paths.items()})
        parts = [self.populations]
        for depth in range(1, depths.max()):
            at_depth = grouping.groups.map(lambda leaf, depth=depth: grouping.paths[leaf][:depth][-1])
            parents = [name for name in grouping.parents if depths[name] == depth]
            parts.append(self.describe_groups(at_depth, are_parents=True).loc[parents])
        table = pd.concat(parts).loc[self.hierarchy.index].drop(columns="number")
        of_parents = table["events"].reindex(self.hierarchy).fillna(self.totals.sum()).to_numpy()
        table = table.assign(percent_of_parent=100 * table["events"] / np.maximum(of_parents, 1))
        return pd.concat([self.hierarchy, depths.rename("level"), table], axis=1).rename_axis("group")

    def events_in(self, population: str, sample: str) -> Array:
        """Whether each event of a sample is in a population, or in any below it.

        Parameters
        ----------
        population
            Any name in the hierarchy.
        sample
            The sample's name, file name or path.
        """
        nodes = self._grouping().members[self.find_population(population)]
        return np.isin(self.nodes_of_events[self.samples.index(self.find_sample(sample))], nodes)

    def events_of_source(self, population: str, source: Source) -> Array:
        """The same for any sample. One that is not the run's own, or whose labels it lacks, is labelled now.

        :meta private:
        """
        [sample] = extend_recipe(
            replace(self.recipe, gate=matrices_of(self.recipe.gate)), [source], Reading(gate="none")
        ).inputs
        fingerprints = self.diagnostics.get("fingerprint", pd.Series())
        own = fingerprints.index[fingerprints == sample.fingerprint]
        if len(own) and not isinstance(self.nodes_of_events, UnwrittenLabels):
            return self.events_in(population, own[0])
        nodes = gc.apply_tree(self, source, groups=None).labels[0]
        return np.isin(nodes, self._grouping().members[self.find_population(population)])

    def find_population(self, typed: str) -> str:
        """The run's name for a population or a parent, in any letter case."""
        names = list(self.hierarchy.index)
        if found := [name for name in names if name == typed] or [
            name for name in names if meaning(name) == meaning(typed)
        ]:
            return str(found[0])
        raise InputError(f'The run has no population "{typed}". It has {some_of(names)}.')

    @property
    def totals(self) -> pd.Series:
        """Each sample's events in the gate, which percents are of."""
        return events_used(self.diagnostics)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """A row per sample and node: its count, its percent, and each marker's statistics."""
        return self.node_statistics.whole()

    @property
    def edges(self) -> Array:
        """The k - 1 pairs of nodes (parent, child)."""
        return self.graph.edges

    @property
    def support(self) -> Array:
        """For each edge, how much its two nodes' cells touch: from 0, not at all, to 1."""
        return self.graph.support

    @property
    def centers(self) -> Array:
        """Each node's centre on the transformed scale. Row i is node i + 1."""
        return self.graph.centers

    @property
    def markers(self) -> tuple[str, ...]:
        """The markers that the tree was built on: the columns of `centers`."""
        return self.recipe.markers

    @property
    def measured_markers(self) -> list[str]:
        """All markers that have statistics."""
        return list(self.node_statistics.medians)

    @property
    def signalling_markers(self) -> list[str]:
        """The antibodies that the tree was not built on."""
        return [name for name in self.measured_markers if name not in (*self.markers, *self.recipe.technical)]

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
        """A row per population: its number in labelled copies, and its nodes, events, percent and stability.

        ``samples`` is the number that it rests on: 1 if all its cells are from one, and n if n have it equally often.
        """
        return self.describe_groups(self._groups())

    def describe_groups(self, groups: pd.Series, *, are_parents: bool = False) -> pd.DataFrame:
        """The table of `populations` for other groups of nodes.

        Parameters
        ----------
        groups
            Each grouped node's group, such as `suggest_groups` gives.
        are_parents
            Whether each group is meant to hold several populations, which then does not lower its stability.
        """
        codes, names = pd.factorize(groups)
        of_node = np.full(self.k, len(names))  # the nodes in no group count as one more
        of_node[groups.index - 1] = codes
        by_node = self.counts.sum(axis=1).to_numpy()
        events = np.bincount(of_node, by_node)[: len(names)].astype(np.int64)
        shares = (self.counts / self.totals.clip(lower=1)).groupby(of_node).sum().to_numpy()[: len(names)]
        table = {
            "number": np.arange(1, len(names) + 1),
            "nodes": np.bincount(codes),
            "events": events,
            "percent": 100 * events / self.totals.sum(),
            "stability": self.model.tree.stability(of_node, are_parents=are_parents)[: len(names)]
            if self.model
            else np.nan,
            "samples": np.square(shares.sum(axis=1)) / np.maximum(np.square(shares).sum(axis=1), 1e-300),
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
        self, design: Design | None = None, *, by_group: bool = False, least_events: int = Default.least_events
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
        return fold_table(table, pairs, self.totals, check_integer("least_events", least_events, 1))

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

    def suggest_grouping(self, count: int | None) -> Grouping:
        """:meta private:"""
        return self.fitted().suggest_grouping(count)

    def suggest_groups(self, count: int | Literal["auto"] = "auto") -> pd.Series:
        """Each node's population, named by its markers. Each is one piece of the tree, and the numbers nest.

        Parameters
        ----------
        count
            The number of populations. By default, as many as the cells show.
        """
        return self.fitted().suggest_groups(count)

    def population_shares(self, populations: Sequence[ArrayLike]) -> pd.DataFrame:
        """The share of each node's events (rows) in each gated population (columns).

        Parameters
        ----------
        populations
            An array for each sample, with the name of each event's population.
        """
        labels = list(self.nodes_of_events)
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
        self.fitted().save(path)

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
        return self._grouping().groups

    def _grouping(self) -> Grouping:
        if self.grouping is None:
            raise InputError("The run was given no groups.")
        return self.grouping

    @cached_property
    def _finder(self) -> SampleFinder:
        return SampleFinder(self._files())

    def _files(self) -> dict[str, Path | None]:
        return {str(name): Path("/", file) if file else None for name, file in self.diagnostics["file"].items()}


SpadeResult = Run
