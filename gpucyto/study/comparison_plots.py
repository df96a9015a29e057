"""Figures of a comparison between conditions."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.plotting import comparisons, trees
from gpucyto.plotting.canvas import save
from gpucyto.plotting.trees import Coloring
from gpucyto.preprocess.names.lookup import find_name
from gpucyto.study.comparison import FOUND_BELOW, TITLES, Comparison
from gpucyto.study.node_values import named_groups, narrowest_scale, tree_shape
from gpucyto.study.report import write_report

MOST_PANELS = 36


def plot_abundance(comparison: Comparison, *, axes: Any = None) -> Any:
    """Draw each population's abundance in every condition, with a line for each subject and a bar for the mean.

    The panels are in the order of their p values, and the title says if there are more than the 36 that are drawn. A
    panel's title is bold where q is under 0.05.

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
    tested = comparison.tested
    values = pd.DataFrame(tested.abundances(), columns=tested.counts.index)
    return _draw_units(
        comparison, comparison.abundance, lambda row: values[row[comparison.key]], TITLES[tested.of], axes
    )


def plot_responses(comparison: Comparison, *, positive: bool = False, axes: Any = None) -> Any:
    """Draw the markers that change most clearly, as `plot_abundance` draws the populations.

    Parameters
    ----------
    comparison
        Of `compare`.
    positive
        Whether to draw the shares of positive cells, in place of the medians.
    axes
        An array of Matplotlib axes, one for each population and marker to draw. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(events=1000, markers=16)
    >>> result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=20, design=batch.design)
    >>> gc.plot_responses(result.compare("condition", reference="reference")).flat[0].figure.savefig("responses.png")
    """
    tested = comparison.tested
    table = comparison.positive if positive else comparison.markers
    if table.empty:
        raise InputError(f"The comparison has no {'positive cells' if positive else 'markers'} to draw.")

    def values(row: pd.Series) -> Array:
        by_row = 100 * np.divide(*tested.positives(row["marker"])) if positive else tested.medians(row["marker"])
        return np.asarray(by_row[:, tested.counts.index.get_loc(row[comparison.key])])

    return _draw_units(
        comparison, table, values, "percent of the population" if positive else "transformed median", axes
    )


def _clearest(comparison: Comparison, table: pd.DataFrame) -> pd.DataFrame:
    """Each population and marker once, with the condition that has its lowest p."""
    return table.sort_values("p", kind="stable").drop_duplicates(list(table.filter([comparison.key, "marker"])))


def _draw_units(
    comparison: Comparison, table: pd.DataFrame, values: Callable[[pd.Series], Any], unit: str, axes: Any
) -> Any:
    contrast = comparison.contrast
    rows = _clearest(comparison, table)
    panels = []
    for _, row in rows.head(MOST_PANELS if axes is None else np.size(axes)).iterrows():
        name = str(row["group"]) if comparison.key == "group" else f"node {row['node']}"
        effect = f"{row['condition']}: " * (len(contrast.sides) > 1) + f"{row['effect']:+.2f}, q = {row['q']:.2g}"
        title = f"{row['marker']} in {name}" if "marker" in row else name
        by_unit = contrast.by_unit(np.asarray(values(row), float)[:, None])[:, 0]
        panels.append(
            comparisons.Panel(title, effect if row["q"] >= 0 else "not tested", row["q"] < FOUND_BELOW, by_unit)
        )
    axes = np.atleast_1d(comparisons.units_page(len(panels)).axes_or_new(axes))
    more = f"The {len(panels)} of {len(rows):,} with the lowest p. " if len(panels) < len(rows) else ""
    title = textwrap.fill(f"{more}{contrast}", 36 * comparisons.units_page(len(panels)).columns, max_lines=2)
    comparisons.draw_units(axes, panels, contrast.units, contrast.levels, unit, title)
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
    effects = _by_marker(comparison, "effect")
    is_found = _by_marker(comparison, "q").to_numpy() < FOUND_BELOW
    title = f"{textwrap.fill(str(comparison.contrast), 80)}\ndot: q < {FOUND_BELOW}, grey: not tested"
    axes: Axes = comparisons.changes_page(*effects.shape).axes_or_new(ax)
    comparisons.draw_changes(axes, effects, is_found, _reach(effects, narrowest_scale(comparison.run) / 2), title)
    return axes


@documented
def plot_effects(
    comparison: Comparison, marker: str | None = None, *, condition: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the tree, coloured by each population's or node's change. Grey is not tested.

    Parameters
    ----------
    comparison
        Of `compare`.
    marker
        The marker whose change to show. By default, the change in abundance.
    condition
        Which of several to show. By default, the first.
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
    conditions = list(comparison.contrast.sides)
    condition = conditions[0 if condition is None else find_name(str(condition), conditions, "the comparison")]
    if marker is None:
        table = comparison.abundance
        title = "Abundance"
        unit = "log2 ratio"
        least_reach = 1.0
    else:
        names = _markers(comparison)["marker"].unique().tolist()
        title = names[find_name(marker, names, "the comparison")]
        table = comparison.markers[comparison.markers["marker"] == title]
        unit = "difference of transformed medians"
        least_reach = narrowest_scale(run) / 2
    table = table[table["condition"] == condition].set_index(comparison.key)
    effects = table["effect"].where(table["p"].notna())
    if run.groups is not None and comparison.key == "group":
        effects = run.groups.map(effects).reindex(run.counts.index)
    against = f" against {comparison.contrast.reference}" if comparison.contrast.reference else ""
    limits = _reach(effects, least_reach) * np.array([-1, 1])
    coloring = Coloring(effects.to_numpy(), limits, f"{title}: {condition}{against}", trees.FOLD_COLORS, unit)
    axes: Axes = trees.TREE_PAGE.axes_or_new(ax)
    trees.draw_tree(axes, tree_shape(run, None), coloring, run.grouping and named_groups(run, run.grouping))
    return axes


def write_figures(comparison: Comparison, folder: Path, suffix: str) -> None:
    """The report, and the figures. The marker on the tree is the one that changes most."""
    write_report(comparison.run, folder / "report.html", [comparison])
    if suffix == "none":
        return

    def axes_for(table: pd.DataFrame) -> Any:
        return comparisons.units_page(min(len(_clearest(comparison, table)), MOST_PANELS)).grid_for_file(
            top=1.0, between=1.0
        )

    save(plot_abundance(comparison, axes=axes_for(comparison.abundance)), folder / f"abundance.{suffix}")
    save(plot_effects(comparison, ax=trees.TREE_PAGE.for_file()), folder / f"tree_abundance.{suffix}")
    if len(comparison.positive):
        save(
            plot_responses(comparison, positive=True, axes=axes_for(comparison.positive)), folder / f"positive.{suffix}"
        )
    tested = comparison.markers.dropna(subset="p")
    if len(tested):
        page = comparisons.changes_page(*_by_marker(comparison, "effect").shape)
        save(plot_changes(comparison, ax=page.for_file()), folder / f"markers.{suffix}")
        save(
            plot_responses(comparison, axes=axes_for(tested[tested["p"] <= tested["p"].nsmallest(12).max()])),
            folder / f"responses.{suffix}",
        )
        marker, condition = tested.loc[tested["effect"].abs().idxmax(), ["marker", "condition"]]
        axes = plot_effects(comparison, marker, condition=condition, ax=trees.TREE_PAGE.for_file())
        save(axes, folder / f"tree_marker.{suffix}")


def _markers(comparison: Comparison) -> pd.DataFrame:
    if comparison.markers.empty:
        raise InputError("The comparison has no markers: the tree was built on every antibody.")
    return comparison.markers


def _by_marker(comparison: Comparison, column: str) -> pd.DataFrame:
    """One column of the tests that were made, with a row per group or node, and a column per condition and marker."""
    table = _markers(comparison)
    rows = comparison.tested.counts.index
    conditions = list(comparison.contrast.sides)
    values = table[column].where(table["p"].notna()).to_numpy().reshape(len(conditions), len(rows), -1)
    markers = table["marker"][: values.shape[2]]
    names = [f"{marker}, {each}" if len(conditions) > 1 else marker for each in conditions for marker in markers]
    return pd.DataFrame(np.hstack(list(values)), rows, names)


def _reach(effects: "pd.DataFrame | pd.Series[float]", least: float) -> float:
    """Of a colour scale that cuts nothing off, and on which small changes stay pale."""
    return float(np.fmax.reduce(np.abs(effects.to_numpy()), axis=None, initial=least))
