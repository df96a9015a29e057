"""The tables of a SPADE run's folder: writing them, and reading them back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.gml import write_gml
from gpucyto.io.tables import read_written_table, write_parts, write_table
from gpucyto.runtime.copies import StoredLabels
from gpucyto.runtime.folder import read_record
from gpucyto.spade.saved import TREE_FILE, FittedTree
from gpucyto.spade.tables import SpadeTables
from gpucyto.stats.summary import Statistics


def write_core_tables(result: SpadeTables, folder: Path) -> None:
    """All that `read_tables` needs."""
    result.save(folder / TREE_FILE)
    write_parts(folder / "nodes.csv", result.node_statistics.parts())
    tables = {
        "samples": result.diagnostics.reset_index(),
        "distributions": result.distributions,
        "design": None if result.design is None else result.design.reset_index(),
        "groups": None if result.groups is None else result.groups.reset_index().assign(tree=result.model.tree.name),
        "group_statistics": result.group_statistics,
    }
    _write_each(tables, folder)


def write_tables(result: SpadeTables, folder: Path) -> None:
    write_core_tables(result, folder)
    tables = {
        "counts": result.counts.reset_index(allow_duplicates=True),
        "edges": pd.DataFrame(result.edges, columns=["parent", "child"]).assign(support=result.support),
    }
    if result.has_references:
        tables["fold"] = result.fold_changes()
    if result.groups is not None:
        tables["populations"] = result.populations.reset_index()
        tables["group_counts"] = result.group_counts.reset_index(allow_duplicates=True)
        if result.has_references:
            tables["group_fold"] = result.fold_changes(by_group=True)
    _write_each(tables, folder)

    centers = pd.DataFrame(result.centers, columns=result.markers)
    nodes = pd.DataFrame({"count": result.counts.sum(axis=1), "group": result.groups})
    write_gml(folder / "mst.gml", centers, nodes, result.model.positions, tables["edges"])


def _write_each(tables: Mapping[str, pd.DataFrame | None], folder: Path) -> None:
    for name, table in tables.items():
        if table is not None:
            write_table(folder / f"{name}.csv", table)


def read_run(folder: Path, kind: type[FittedTree]) -> SpadeTables:
    """`kind` is the class of the result's model."""
    tables = read_tables(folder, kind, partial(StoredLabels.of_run, folder, read_record(folder)["files"]))
    return replace(tables, name=folder.resolve().name)


def read_run_design(folder: Path) -> pd.DataFrame | None:
    path = folder / "design.csv"
    return read_written_table(path, text=None).set_index("file") if path.exists() else None


def read_tables(folder: Path, kind: type[FittedTree], labels_of: Callable[[list[str]], Sequence[Array]]) -> SpadeTables:
    """`labels_of` is given the samples' names."""
    model = kind.load(folder)
    nodes = read_written_table(folder / "nodes.csv", text=["sample"])
    diagnostics = read_written_table(folder / "samples.csv", text=["sample", "file"]).set_index("sample")
    diagnostics["flags"] = diagnostics["flags"].astype(str).fillna("") if "flags" in diagnostics else ""
    if "same_events_as" in diagnostics:
        diagnostics = read_written_table(
            folder / "samples.csv", text=["sample", "file", "flags", "same_events_as"]
        ).set_index("sample")
    expected = pd.MultiIndex.from_product([diagnostics.index, range(1, model.tree.k + 1)])
    if "node" not in nodes or not expected.equals(pd.MultiIndex.from_frame(nodes[["sample", "node"]])):
        raise InputError(f"{folder / 'nodes.csv'} has been changed: it needs a row per sample and node, in order.")

    groups = group_statistics = distributions = None
    if (folder / "distributions.csv").exists():
        distributions = read_written_table(folder / "distributions.csv", text=["sample", "marker"])
    if (folder / "groups.csv").exists():
        groups = read_written_table(folder / "groups.csv", text=["group"]).set_index("node")["group"]
        group_statistics = read_written_table(folder / "group_statistics.csv", text=["sample", "group"])
    labels = labels_of(list(diagnostics.index))
    return SpadeTables(
        model,
        labels,
        Statistics.of(nodes, len(diagnostics)),
        diagnostics,
        read_run_design(folder),
        groups,
        group_statistics,
        distributions,
    )
