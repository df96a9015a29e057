"""The tables of a run's folder: writing them, and reading them back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gpucyto as gc
from gpucyto.errors import InputError
from gpucyto.io.design import read_design
from gpucyto.io.files import reading, write_text, writing
from gpucyto.io.gml import write_gml
from gpucyto.io.tables import read_written_table, write_parts, write_table
from gpucyto.populations.hierarchy import Grouping
from gpucyto.preprocess.recipe import Recipe
from gpucyto.preprocess.saved import recipe_from_json, recipe_to_json
from gpucyto.runtime.copies import StoredLabels, UnwrittenLabels
from gpucyto.runtime.folder import read_record
from gpucyto.stats.summary import Statistics
from gpucyto.study.run import Run

TREE_FILE = "tree.npz"
CELLS_FILE = "cells.parquet"
RECIPE_FILE = "recipe.json"  # folders of formats 1 and 2 have only the tree's


def write_core_tables(result: Run, folder: Path) -> None:
    """All that `read_tables` needs."""
    if result.model:
        result.save(folder / TREE_FILE)
    write_text(folder / RECIPE_FILE, json.dumps(recipe_to_json(result.recipe)))
    write_cells(result, folder)
    write_parts(folder / "nodes.csv", result.node_statistics.parts())
    tables = {
        "samples": result.diagnostics.reset_index(),
        "distributions": result.distributions,
        "design": None if result.design is None else result.design.reset_index(),
        "groups": None if result.groups is None else result.groups.reset_index().assign(tree=result.graph.name),
        "group_statistics": result.group_statistics,
    }
    if result.grouping and result.grouping.parents:
        table = result.level_statistics
        tables["parent_statistics"] = table[table["group"].isin(result.grouping.parents)]
    tables["hierarchy"] = result.grouping and result.levels.reset_index()
    _write_each(tables, folder)


def write_cells(result: Run, folder: Path) -> None:
    if result.cells is not None:
        with writing(folder / CELLS_FILE) as file:
            result.cells.to_parquet(file, index=False, use_dictionary=["sample", "node"])


def write_tables(result: Run, folder: Path) -> None:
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
    if result.model and len(result.model.cuts):
        tables["cuts"] = result.model.cuts
    _write_each(tables, folder)

    centers = pd.DataFrame(result.centers, columns=result.markers)
    nodes = pd.DataFrame({"count": result.counts.sum(axis=1), "group": result.groups})
    write_gml(folder / "mst.gml", centers, nodes, result.graph.positions, tables["edges"])


def _write_each(tables: Mapping[str, pd.DataFrame | None], folder: Path) -> None:
    for name, table in tables.items():
        if table is not None:
            write_table(folder / f"{name}.csv", table)


class SampleTables(NamedTuple):
    diagnostics: pd.DataFrame
    design: pd.DataFrame | None


def read_run(folder: Path) -> Run:
    record = read_record(folder)
    if record.get("command") in ("align", "compare", "distances", "demo") or "nodes.csv" not in record["files"]:
        raise InputError(f"{folder} holds no run of spade, apply or match, or one of match from before gpucyto 0.3.")
    run = read_tables(folder, list(record["samples"]), has_tree=TREE_FILE in record["files"])
    labels = StoredLabels.of_run(folder, record["files"], run.samples)
    return replace(run, nodes_of_events=labels, name=folder.resolve().name)


def read_sample_tables(folder: Path, samples: Sequence[str] | None = None) -> SampleTables:
    table = read_written_table(folder / "samples.csv", text=["sample", "file"])
    samples = list(table["sample"]) if samples is None else samples
    diagnostics = _in_order(table, {"sample": samples}, folder / "samples.csv").set_index("sample")
    diagnostics["flags"] = diagnostics["flags"].astype(str).fillna("") if "flags" in diagnostics else ""
    design = folder / "design.csv"
    return SampleTables(diagnostics, read_design(design, dict.fromkeys(samples)) if design.exists() else None)


def read_tables(folder: Path, samples: Sequence[str], *, has_tree: bool) -> Run:
    """Tables are joined by name, so they may have been sorted. Their samples, nodes and counts must agree."""
    model = gc.load_tree(folder) if has_tree else None
    diagnostics, design = read_sample_tables(folder, samples)
    nodes = read_written_table(folder / "nodes.csv", text=["sample"])
    numbers = range(1, (model.tree.k if model else len(nodes) // len(samples)) + 1)
    nodes = _in_order(nodes, {"sample": samples, "node": numbers}, folder / "nodes.csv")
    distributions = None
    if (folder / "distributions.csv").exists():
        distributions = read_written_table(folder / "distributions.csv", text=["sample", "marker"])
    statistics = Statistics.of(nodes, len(samples))
    recipe = model.recipe if model and not (folder / RECIPE_FILE).exists() else _read_recipe(folder / RECIPE_FILE)
    run = Run(
        model, recipe, UnwrittenLabels(len(samples)), statistics, diagnostics, design, distributions=distributions
    )
    if (folder / "alignment.csv").exists():
        run = replace(run, alignment=read_written_table(folder / "alignment.csv", text=["batch"]).set_index("batch"))
    if (folder / CELLS_FILE).exists():
        run = replace(run, cells=_read_cells(folder / CELLS_FILE, run.k))
    if not (folder / "groups.csv").exists():
        return run

    table = read_written_table(folder / "groups.csv", text=["group"])
    if "node" not in table or not table["node"].isin(numbers).all() or table["node"].duplicated().any():
        raise _edited(folder / "groups.csv")
    parents = {}
    if (folder / "hierarchy.csv").exists():
        parents = (
            read_written_table(folder / "hierarchy.csv", text=["group", "parent"])
            .set_index("group")["parent"]
            .to_dict()
        )
    grouping = Grouping.of_parents(table.set_index("node")["group"].to_dict(), parents)
    run = replace(run, grouping=grouping)
    names = [*grouping.leaves, *grouping.parents]
    files = ["group_statistics.csv", "parent_statistics.csv"][: 1 + bool(grouping.parents)]
    table = pd.concat([read_written_table(folder / name, text=["sample", "group"]) for name in files])
    suspects = folder / f"groups.csv or {' or '.join(files)}"
    table = _in_order(table, {"sample": samples, "group": names}, suspects)
    if not np.array_equal(table.get("count", []), run.level_counts.loc[names].to_numpy().T.ravel()):
        raise _edited(suspects)
    return replace(run, level_values=table.drop(columns="percent_of_parent", errors="ignore"))


def _in_order(table: pd.DataFrame, keys: Mapping[str, Iterable[object]], path: Path) -> pd.DataFrame:
    """With one row for each combination of the keys."""
    wanted = pd.MultiIndex.from_product(list(keys.values()))
    if keys.keys() <= set(table) and len(table) == len(wanted):
        places = wanted.get_indexer(pd.MultiIndex.from_frame(table[list(keys)]))
        if np.array_equal(np.sort(places), np.arange(len(wanted))):
            return table.iloc[places.argsort()].reset_index(drop=True)
    raise _edited(path)


def _edited(path: Path) -> InputError:
    return InputError(
        f"{path} has been changed, and no longer fits the run's other tables. Undo that, or run again into a new "
        "folder. To rename or regroup populations, give an edited copy of groups.csv to gpucyto regroup or apply."
    )


def _read_cells(path: Path, k: int) -> pd.DataFrame:
    with reading(path) as file:
        try:
            cells = pd.read_parquet(file)
            if cells["node"].between(1, k).all():
                return cells
        except (ValueError, LookupError, TypeError):
            pass
    raise _edited(path)


def _read_recipe(path: Path) -> Recipe:
    with reading(path) as file:
        try:
            return recipe_from_json(json.load(file))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _edited(path) from None
