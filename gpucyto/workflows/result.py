"""What SPADE found in a batch, and its files in a run folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.design import find_sample, read_design
from gpucyto.io.files import PathLike, reading
from gpucyto.io.markers import find_name
from gpucyto.io.tables import write_table, written_text
from gpucyto.spade.groups import suggest_groups
from gpucyto.spade.statistics import fold_table
from gpucyto.workflows.folder import read_record
from gpucyto.workflows.model import TREE_FILE, SpadeModel, load_tree


@dataclass(frozen=True, eq=False)
class SpadeResult:
    """Nodes are numbered 1 to k. The tables are described in docs/results.md."""

    model: SpadeModel
    labels: tuple[Array, ...] = field(repr=False)  # each event's node, per sample; empty if kept on disk
    nodes: pd.DataFrame = field(repr=False)  # a row per sample and node
    diagnostics: pd.DataFrame = field(repr=False)  # a row per sample
    design: pd.DataFrame | None = field(default=None, repr=False)  # a row per sample
    groups: pd.Series | None = field(default=None, repr=False)  # each grouped node's group
    group_statistics: pd.DataFrame | None = field(default=None, repr=False)  # a row per sample and group

    @property
    def k(self) -> int:
        return self.model.tree.k

    @property
    def edges(self) -> Array:
        return self.model.tree.edges

    @property
    def centers(self) -> Array:
        return self.model.tree.centers

    @property
    def markers(self) -> tuple[str, ...]:
        """The markers that the tree was built on: the columns of `centers`."""
        return self.model.recipe.markers

    @property
    def measured_markers(self) -> list[str]:
        return [column.removeprefix("median_") for column in self.nodes if column.startswith("median_")]

    @property
    def samples(self) -> list[str]:
        return list(self.diagnostics.index)

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Events by node (rows) and sample (columns), as diffcyt and edgeR take them."""
        return self.by_node("count")

    def by_node(self, column: str) -> pd.DataFrame:
        """One column of `nodes`, by node (rows) and sample (columns)."""
        column = self.nodes.columns[find_name(column, list(self.nodes), "the table of nodes")]
        values = self.nodes[column].to_numpy().reshape(-1, self.k).T
        return pd.DataFrame(values, pd.RangeIndex(1, self.k + 1, name="node"), self.samples)

    def fold_changes(self, design: Any = None, *, by_group: bool = False) -> pd.DataFrame:
        """Each sample against its own reference. `design` defaults to the one that the run was given."""
        design = self.design if design is None else read_design(design, self._files())
        if design is None:
            raise InputError("Fold changes need a design table, with the columns file and reference.")
        table = self.group_statistics if by_group else self.nodes
        if table is None:
            raise InputError("The run was given no groups.")
        return fold_table(table, design["reference"])

    def suggest_groups(self, count: int = 10) -> pd.Series:
        return suggest_groups(self.model.tree, count)

    def population_shares(self, populations: Sequence[ArrayLike]) -> pd.DataFrame:
        """The share of each node's events (rows) in each gated population (columns). Give an array per sample."""
        gates = [np.asarray(each, object) for each in populations]
        if [each.shape for each in gates] != [each.shape for each in self.labels]:
            raise InputError("populations needs an array for each sample, with a name for each of its events.")
        nodes = pd.Series(np.concatenate(self.labels), name="node")
        counts = pd.crosstab(nodes, pd.Series(np.concatenate(gates), name="population"))
        return counts.reindex(self.counts.index, fill_value=0).div(self.counts.sum(axis=1), axis=0)

    def predict(self, samples: Any, **options: Any) -> "SpadeResult":
        """Map later samples onto this tree. The options are those of `apply_tree`."""
        return self.model.predict(samples, **options)

    def save(self, path: PathLike) -> None:
        """Save the tree, for `load_tree`."""
        self.model.save(path)

    def find_marker(self, typed: str) -> str:
        return self.measured_markers[find_name(typed, self.measured_markers, "the run")]

    def find_sample(self, typed: str) -> str:
        if name := find_sample(str(typed), self._files(), "The run"):
            return name
        raise InputError(f'The run has no sample "{typed}". Its first is "{self.samples[0]}".')

    def _files(self) -> dict[str, Path | None]:
        return {str(name): Path(file) if file else None for name, file in self.diagnostics["file"].items()}


def write_tables(result: SpadeResult, folder: Path) -> None:
    result.save(folder / TREE_FILE)
    tables = {
        "nodes": result.nodes,
        "counts": result.counts.reset_index(allow_duplicates=True),
        "samples": result.diagnostics.reset_index(),
    }
    if result.design is not None:
        tables |= {"design": result.design.reset_index(), "fold": result.fold_changes()}
    if result.groups is not None:
        tables |= {"groups": result.groups.reset_index(), "group_statistics": result.group_statistics}
        if result.design is not None:
            tables["group_fold"] = result.fold_changes(by_group=True)
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)


def load_run(folder: PathLike) -> SpadeResult:
    """The tree and tables of a folder written by `gpucyto spade` or `apply`. The labels stay in its files."""
    folder = Path(folder)
    read_record(folder)
    model, nodes = load_tree(folder), _read(folder / "nodes.csv", ["sample"])
    diagnostics = _read(folder / "samples.csv", ["sample", "file"]).set_index("sample")
    expected = pd.MultiIndex.from_product([diagnostics.index, range(1, model.tree.k + 1)])
    if "node" not in nodes or not expected.equals(pd.MultiIndex.from_frame(nodes[["sample", "node"]])):
        raise InputError(f"{folder / 'nodes.csv'} has been changed: it needs a row per sample and node, in order.")
    more: dict[str, Any] = {}
    if (folder / "design.csv").exists():
        more["design"] = _read(folder / "design.csv", ["file"], dtype=str).set_index("file").fillna("")
    if (folder / "groups.csv").exists():
        more["groups"] = _read(folder / "groups.csv", ["group"]).set_index("node")["group"]
        more["group_statistics"] = _read(folder / "group_statistics.csv", ["sample", "group"])
    return SpadeResult(model, (), nodes, diagnostics, **more)


def _read(path: Path, text: list[str], dtype: Any = None) -> pd.DataFrame:
    with reading(path) as file:
        try:
            table = pd.read_csv(file, dtype=dtype or dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
            for column in table if dtype else text:
                table[column] = table[column].fillna("").map(written_text)
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} is not as the run wrote it: {error}") from None
    return table
