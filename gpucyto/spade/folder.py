"""The tables of a SPADE run's folder: writing them, and reading them back."""

from pathlib import Path

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.gml import write_gml
from gpucyto.io.tables import read_written_table, write_table
from gpucyto.runtime.copies import StoredLabels
from gpucyto.runtime.folder import read_record
from gpucyto.spade.saved import TREE_FILE, FittedTree
from gpucyto.spade.tables import SpadeTables


def write_tables(result: SpadeTables, folder: Path) -> None:
    result.save(folder / TREE_FILE)
    tables = {
        "nodes": result.nodes,
        "counts": result.counts.reset_index(allow_duplicates=True),
        "samples": result.diagnostics.reset_index(),
        "edges": pd.DataFrame(result.edges, columns=["parent", "child"]).assign(support=result.support),
    }
    if result.design is not None:
        tables["design"] = result.design.reset_index()
        tables["fold"] = result.fold_changes()
    if result.groups is not None:
        tables["groups"] = result.groups.reset_index()
        tables["populations"] = result.populations.reset_index()
        tables["group_counts"] = result.group_counts.reset_index(allow_duplicates=True)
        tables["group_statistics"] = result.group_statistics
        if result.design is not None:
            tables["group_fold"] = result.fold_changes(by_group=True)
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)

    centers = pd.DataFrame(result.centers, columns=result.markers)
    nodes = pd.DataFrame({"count": result.counts.sum(axis=1), "group": result.groups})
    write_gml(folder / "mst.gml", centers, nodes, result.model.positions, tables["edges"])


def read_tables(folder: Path, kind: type[FittedTree]) -> SpadeTables:
    """`kind` is the class of the result's model."""
    record = read_record(folder)
    model = kind.load(folder)
    nodes = read_written_table(folder / "nodes.csv", text=["sample"])
    diagnostics = read_written_table(folder / "samples.csv", text=["sample", "file"]).set_index("sample")
    diagnostics["flags"] = diagnostics["flags"].fillna("").astype(str) if "flags" in diagnostics else ""
    expected = pd.MultiIndex.from_product([diagnostics.index, range(1, model.tree.k + 1)])
    if "node" not in nodes or not expected.equals(pd.MultiIndex.from_frame(nodes[["sample", "node"]])):
        raise InputError(f"{folder / 'nodes.csv'} has been changed: it needs a row per sample and node, in order.")

    design = groups = group_statistics = None
    if (folder / "design.csv").exists():
        design = read_written_table(folder / "design.csv", text=None).set_index("file")
    if (folder / "groups.csv").exists():
        groups = read_written_table(folder / "groups.csv", text=["group"]).set_index("node")["group"]
        group_statistics = read_written_table(folder / "group_statistics.csv", text=["sample", "group"])
    labels = StoredLabels.of_run(folder, record["files"], list(diagnostics.index))
    return SpadeTables(model, labels, nodes, diagnostics, design, groups, group_statistics)
