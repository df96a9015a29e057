"""The tables and figures that each command leaves in its folder."""

from pathlib import Path

import pandas as pd

from gpucyto.io.files import write_text
from gpucyto.io.tables import write_table
from gpucyto.report import batch_figures, match_figures, tree_figures
from gpucyto.report.canvas import new_axes, new_grid, save
from gpucyto.report.gml import write_gml
from gpucyto.report.html import write_report
from gpucyto.workflows.match_result import MatchResult
from gpucyto.workflows.result import SpadeResult, write_tables
from gpucyto.workflows.template import Template

MOST_PANELS = 49
DIFFERENCE_FIGURES = 3  # for the matches with the highest scores


def write_spade(result: SpadeResult, folder: Path, kind: str) -> None:
    """`kind` is the figures' format."""
    write_tables(result, folder)
    write_gml(result, folder / "mst.gml")
    write_report(result, folder / "report.html")
    figures = folder / "figures"
    save(tree_figures.plot_tree(result, ax=new_axes(tree_figures.TREE_SIZE)), figures / f"tree.{kind}")
    save(
        tree_figures.plot_heatmap(result, ax=new_axes(tree_figures.heatmap_size(len(result.markers)))),
        figures / f"heatmap.{kind}",
    )
    grids = {"markers": list(result.markers)}
    if result.design is not None and result.design["reference"].any():
        grids["fold"] = [
            name for name in _most_changed(result.fold_changes()) if name not in result.model.recipe.technical
        ][:16]
    for name, markers in grids.items():
        markers = markers[:MOST_PANELS]
        axes = new_grid(*tree_figures.grid_shape(result, len(markers)))
        save(tree_figures.plot_marker_grid(result, markers, fold=name == "fold", axes=axes), figures / f"{name}.{kind}")


def write_match(result: MatchResult, folder: Path, kind: str) -> None:
    write_table(folder / "matches.csv", result.table)
    write_table(folder / "scores.csv", result.scores.reset_index(allow_duplicates=True))
    write_table(folder / "refused.csv", result.refused)
    write_text(folder / "summary.txt", f"{result}\n")
    save(match_figures.plot_scores(result, ax=new_axes(match_figures.SCORES_SIZE)), folder / f"scores.{kind}")
    if result.sides is None:
        return
    save(match_figures.plot_match(result, axes=new_axes(match_figures.PAIR_SIZE, 1, 2)), folder / f"samples.{kind}")
    ranked = {each.names: result.differences(each) for each in result.matches}
    if ranked:
        write_table(folder / "differences.csv", pd.concat(ranked, names=["a", "b"]).reset_index(["a", "b"]))
    for rank, each in enumerate(sorted(result.matches, key=lambda each: -each.score)[:DIFFERENCE_FIGURES], 1):
        axes = match_figures.plot_differences(result, each, axes=new_axes(match_figures.DIFFERENCES_SIZE, 2, 3))
        save(axes, folder / f"differences_{rank}.{kind}")


def write_template(template: Template, folder: Path, kind: str) -> None:
    write_table(folder / "frequencies.csv", template.frequencies.reset_index(allow_duplicates=True))
    write_table(folder / "members.csv", template.members)
    write_table(folder / "means.csv", template.means.reset_index(allow_duplicates=True))
    save(batch_figures.plot_frequencies(template, ax=new_axes(batch_figures.SIZE)), folder / f"frequencies.{kind}")


def write_distances(distances: pd.DataFrame, folder: Path, kind: str) -> None:
    write_table(folder / "distances.csv", distances.reset_index(allow_duplicates=True))
    save(batch_figures.plot_distances(distances, ax=new_axes(batch_figures.SIZE)), folder / f"distances.{kind}")
    save(batch_figures.plot_mds(distances, ax=new_axes(batch_figures.SIZE)), folder / f"mds.{kind}")


def _most_changed(folds: pd.DataFrame) -> list[str]:
    """Markers by how far the nodes that change most do so, on average over the samples."""
    by_node = folds.filter(regex="^fold_").groupby(folds["node"]).median()
    return [name.removeprefix("fold_") for name in by_node.abs().quantile(0.9).sort_values(ascending=False).index]
