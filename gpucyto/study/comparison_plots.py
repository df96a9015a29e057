"""Figures of a comparison between two conditions."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpucyto.docstrings import documented
from gpucyto.errors import InputError
from gpucyto.plotting import comparisons, trees
from gpucyto.plotting.canvas import save
from gpucyto.plotting.trees import Coloring
from gpucyto.preprocess.names.lookup import find_name
from gpucyto.study.comparison import FOUND_BELOW, Comparison
from gpucyto.study.node_values import named_groups, narrowest_scale, tree_shape
from gpucyto.study.report import write_report

MOST_PANELS = 24


def plot_abundance(comparison: Comparison, *, axes: Any = None) -> Any:
    """Draw each population's percent of the samples by condition, with a line for each pair and a bar for the mean.

    The panels are in the order of their p values, and at most 24 are drawn. A title is bold where q is under 0.05.

    Parameters
    ----------
    comparison
        Of `compare`.
    axes
        An array of Matplotlib axes, one for each population to draw. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(events=1000, markers=6)
    >>> found = gc.fit_spade(batch.samples, k=20, design=batch.design).compare("condition", reference="reference")
    >>> gc.plot_abundance(found).flat[0].figure.savefig("abundance.png")
    """
    contrast = comparison.contrast
    shown = comparison.abundance.sort_values("p", kind="stable").head(MOST_PANELS if axes is None else np.size(axes))
    reference, condition = contrast.by_unit(comparison.percents.to_numpy().T)
    panels = [
        comparisons.Abundance(
            title=str(row["group"]) if comparison.key == "group" else f"node {row['node']:.0f}",
            note=f"log2 ratio {row['effect']:+.2f}, q = {row['q']:.2g}" if row["q"] >= 0 else "not tested",
            is_found=row["q"] < FOUND_BELOW,
            percents=(reference[:, at], condition[:, at]),
        )
        for at, row in shown.iterrows()
    ]
    axes = np.atleast_1d(comparisons.abundance_page(len(panels)).axes_or_new(axes))
    comparisons.draw_abundance(axes, panels, (contrast.reference, contrast.condition), paired=bool(contrast.paired_by))
    return axes


@documented
def plot_changes(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw the change of each marker in each population. A dot marks q under 0.05, and grey is too few events to test.

    Parameters
    ----------
    comparison
        Of `compare`.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(events=1000, markers=18)
    >>> result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=20, design=batch.design)
    >>> gc.plot_changes(result.compare("condition", reference="reference")).figure.savefig("changes.png")
    """
    effects = _tested_effects(comparison)
    is_found = (comparison.markers["q"] < FOUND_BELOW).to_numpy().reshape(effects.shape)
    title = f"{comparison.contrast}\ndot: q < {FOUND_BELOW}, grey: not tested"
    axes: Axes = comparisons.changes_page(*effects.shape).axes_or_new(ax)
    comparisons.draw_changes(axes, effects, is_found, _reach(effects, narrowest_scale(comparison.run) / 2), title)
    return axes


@documented
def plot_effects(comparison: Comparison, marker: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the tree, coloured by each population's or node's change. Grey is not tested.

    Parameters
    ----------
    comparison
        Of `compare`.
    marker
        The marker whose change to show. By default, the change in abundance.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(events=1000, markers=18)
    >>> result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=20, design=batch.design)
    >>> gc.plot_effects(result.compare("condition", reference="reference"), "pS6").figure.savefig("ps6.png")
    """
    run = comparison.run
    if marker is None:
        table = comparison.abundance.set_index(comparison.key)
        effects = table["effect"].where(table["p"].notna())
        title = "Abundance"
        unit = "log2 ratio of shares"
        least_reach = 1.0
    else:
        by_marker = _tested_effects(comparison)
        title = by_marker.columns[find_name(marker, list(by_marker), "the comparison")]
        effects = by_marker[title]
        unit = "difference of transformed medians"
        least_reach = narrowest_scale(run) / 2
    if run.groups is not None and comparison.key == "group":
        effects = run.groups.map(effects).reindex(run.counts.index)
    limits = _reach(effects, least_reach) * np.array([-1, 1])
    coloring = Coloring(effects.to_numpy(), limits, f"{title}: {comparison.contrast}", trees.FOLD_COLORS, unit)
    axes: Axes = trees.TREE_PAGE.axes_or_new(ax)
    trees.draw_tree(axes, tree_shape(run, None), coloring, run.grouping and named_groups(run, run.grouping))
    return axes


def write_figures(comparison: Comparison, folder: Path, suffix: str) -> None:
    """The report, and the figures. The marker on the tree is the one that changes most."""
    write_report(comparison.run, folder / "report.html", [comparison])
    page = comparisons.abundance_page(min(len(comparison.abundance), MOST_PANELS))
    save(plot_abundance(comparison, axes=page.grid_for_file(top=0.6, between=0.85)), folder / f"abundance.{suffix}")
    save(plot_effects(comparison, ax=trees.TREE_PAGE.for_file()), folder / f"tree_abundance.{suffix}")
    if comparison.markers["p"].notna().any():
        effects = _tested_effects(comparison)
        save(
            plot_changes(comparison, ax=comparisons.changes_page(*effects.shape).for_file()),
            folder / f"markers.{suffix}",
        )
        most_changed = effects.abs().max().idxmax()
        save(plot_effects(comparison, most_changed, ax=trees.TREE_PAGE.for_file()), folder / f"tree_marker.{suffix}")


def _tested_effects(comparison: Comparison) -> pd.DataFrame:
    """A row per group or node, and a column per marker."""
    table = comparison.markers
    if table.empty:
        raise InputError("The comparison has no markers: the tree was built on every antibody.")
    effects = table["effect"].where(table["p"].notna()).to_numpy().reshape(len(comparison.percents), -1)
    return pd.DataFrame(effects, comparison.percents.index, table["marker"][: effects.shape[1]].tolist())


def _reach(effects: "pd.DataFrame | pd.Series[float]", least: float) -> float:
    """Of a colour scale that cuts nothing off, and on which small changes stay pale."""
    return float(np.fmax.reduce(np.abs(effects.to_numpy()), axis=None, initial=least))
