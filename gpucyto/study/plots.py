"""Figures of a run."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.options import Groups
from gpucyto.plotting import cuts, heatmaps, samples, trees
from gpucyto.plotting.canvas import Page, start_saving
from gpucyto.plotting.trees import Coloring
from gpucyto.populations.hierarchy import Grouping
from gpucyto.populations.thresholds import Ruler
from gpucyto.preprocess.gates.view import GateView
from gpucyto.preprocess.names.lookup import find_name, listed
from gpucyto.stats.summary import weighted_mean
from gpucyto.study.groups import checked_groups, groups_of
from gpucyto.study.node_values import named_groups, node_folds, node_medians, population_limits, tree_shape
from gpucyto.study.report import write_report
from gpucyto.study.run import Run
from gpucyto.study.stored import RunLike, as_run

MOST_MARKER_PANELS = 49
MOST_FOLD_PANELS = 16


@documented
def plot_tree(
    result: RunLike,
    color: str | ArrayLike | None = None,
    *,
    sample: str | None = None,
    fold: bool = False,
    groups: Groups | bool | None = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree, with nodes sized by their share of the events. Empty nodes are grey.

    An edge between nodes that hardly touch is dotted. A pointed end on the colour bar means that values lie beyond it.

    Parameters
    ----------
    {result}
    color
        A marker, whose scale is shared by all samples. Or a value for each node, such as a column of
        `Run.population_shares`. By default, the population or, with no groups, the percent of the events.
    {sample}
    fold
        Whether to show the marker's fold change instead of its median.
    groups
        The groups of nodes to outline and name: True or ``"auto"`` for the run's own, a number, a table, or None.
        Where they are many, their lineages are named.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=2, events=2000)
    >>> result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=30, design=batch.design)
    >>> gc.plot_tree(result, "pS6", fold=True).figure.savefig("ps6.png")
    """
    result = as_run(result)
    row = _row(result, sample)
    grouping = _groups(result, groups)
    outlined = grouping and named_groups(result, grouping)
    if color is None and not fold and grouping:
        coloring = trees.by_population(grouping.groups, outlined, result.k)
    else:
        coloring = _coloring(result, color, row, fold)
    if row is not None:
        coloring = coloring._replace(title=f"{coloring.title}, {result.samples[row]}")
    axes: Axes = trees.TREE_PAGE.axes_or_new(ax)
    trees.draw_tree(axes, tree_shape(result, row), coloring, outlined)
    return axes


@documented
def plot_marker_grid(
    result: RunLike,
    markers: Sequence[str] | None = None,
    *,
    sample: str | None = None,
    fold: bool = False,
    axes: Any = None,
) -> Any:
    """Draw a small tree for each marker.

    Parameters
    ----------
    {result}
    markers
        By default, those that the tree was built on.
    {sample}
    fold
        Whether to show fold changes instead of medians.
    axes
        An array of Matplotlib axes, at least one for each marker. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(samples=1, events=2000).samples, k=30)
    >>> gc.plot_marker_grid(result, ["CD3", "CD4", "CD8", "CD20"]).shape
    (2, 2)
    """
    result = as_run(result)
    row = _row(result, sample)
    colorings = [_coloring(result, name, row, fold) for name in listed(result.markers if markers is None else markers)]
    axes = trees.grid_page(result.graph.positions, len(colorings)).axes_or_new(axes)
    trees.draw_grid(_enough(axes, colorings), tree_shape(result, row), colorings)
    return axes


@documented
def plot_heatmap(
    result: RunLike,
    markers: Sequence[str] | None = None,
    *,
    sample: str | None = None,
    groups: Groups | bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the median of each marker in each node or, with `groups`, in each population beside its size.

    Parameters
    ----------
    {result}
    markers
        By default, those that the tree was built on.
    {sample}
    groups
        True or ``"auto"`` for the run's populations, a number, or a table. Groups other than the run's show the mean
        of their nodes' medians, weighted by events.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(samples=1, events=2000).samples, k=30)
    >>> gc.plot_heatmap(result, groups=True).figure.savefig("populations.png")
    """
    result = as_run(result)
    names = [result.find_marker(name) for name in listed(result.markers if markers is None else markers)]
    row = _row(result, sample)
    shown = _groups(result, groups)
    medians = np.empty((result.k, len(names)))
    low, high = limits = np.empty((2, len(names)))
    for place, name in enumerate(names):  # one at a time, since each holds every sample's
        found = node_medians(result, name)
        medians[:, place] = found.of_sample(row)
        limits[:, place] = found.limits
    axes: Axes = _heatmap_page(shown, len(names)).axes_or_new(ax)
    if shown is None:
        heatmaps.draw_nodes(axes, ((medians - low) / (high - low)).T, names)
        return axes

    counts = result.counts.sum(axis=1) if row is None else result.counts.iloc[:, row]
    table = result.describe_groups(shown.groups)
    if shown is result.grouping:
        values = _group_medians(result, names, row)
    else:
        weights = [counts.where(counts.index.isin(shown.members[name]), 0).to_numpy()[:, None] for name in table.index]
        values = np.array([weighted_mean(medians, own) for own in weights])
    table["percent"] = [100 * counts[shown.members[name]].sum() for name in table.index]
    table["percent"] /= max(result.totals.sum() if row is None else result.totals.iloc[row], 1)
    low, high = population_limits(result, values, table["percent"].to_numpy())
    order = [name for name in shown.paths if name in table.index]
    scaled = pd.DataFrame((values - low) / (high - low), table.index, names).loc[order]
    heatmaps.draw_populations(axes, scaled, table.loc[order], [shown.paths[name][0] for name in order])
    return axes


@documented
def plot_distributions(result: RunLike, markers: Sequence[str] | None = None, *, axes: Any = None) -> Any:
    """Draw each marker's distribution in each sample, as cumulative curves. A dim sample's lie to the left.

    Among more than 18 samples, only the flagged ones have colours.

    Parameters
    ----------
    {result}
    markers
        By default, those that the tree was built on.
    axes
        An array of Matplotlib axes, at least one for each marker. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(events=1000, markers=6).samples, k=20)
    >>> gc.plot_distributions(result).flat[0].figure.savefig("distributions.png")
    """
    result = as_run(result)
    if result.distributions is None:
        raise InputError("This run is of format 1, which has no distributions. Apply its tree to its files.")
    antibodies = result.distributions["marker"].unique().tolist()
    typed = listed(result.markers if markers is None else markers)
    names = [antibodies[find_name(name, antibodies, "the run")] for name in typed]
    if axes is None:
        axes = samples.distributions_page(len(names)).axes_or_new(None)
        np.ravel(axes)[0].figure.get_layout_engine().set(rect=(0, 0, 0.82, 1))  # room for the legend
    samples.draw_distributions(_enough(axes, names), result.distributions, names, result.diagnostics["flags"])
    return np.atleast_1d(axes)


@documented
def plot_cuts(result: RunLike, *, axes: Any = None) -> Any:
    """Draw the thresholds of the cell types, level by level, each on a histogram of the cells that it was set among.

    A cut that parts many cells with no valley behind it is red.

    Parameters
    ----------
    {result}
    axes
        An array of Matplotlib axes, at least one for each parent and marker. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> samples = gc.datasets.simulate_batch(samples=1, events=3000, markers=6).samples
    >>> gc.plot_cuts(gc.fit_spade(samples, cell_types="human", k=30)).flat[0].figure.savefig("cuts.png")
    """
    model = as_run(result).fitted()
    if model.cuts.empty:
        raise InputError("This run has no cell types, so it has no cuts.")
    axes = np.atleast_1d(cuts.page(model.cuts).axes_or_new(axes))
    middles = Ruler(model.tree.background, model.tree.marker_range).middles
    cuts.draw_cuts(_enough(axes, cuts.panels(model.cuts)), model.cuts, middles, model.tree.cuts["histogram"])
    return axes


def _enough(axes: Any, panels: Sequence[object]) -> Any:
    if np.size(axes) < len(panels):
        raise InputError(f"{len(panels)} markers need as many axes, not {np.size(axes)}.")
    return axes


def _heatmap_page(groups: Grouping | None, markers: int) -> Page:
    return heatmaps.nodes_page(markers) if groups is None else heatmaps.populations_page(len(groups.leaves), markers)


def _group_medians(result: Run, markers: Sequence[str], row: int | None) -> Array:
    """[group, marker], from the events of the run's own groups."""
    table = result.statistics_of_groups()
    values = np.dstack([table.medians_of(name) for name in markers])
    return weighted_mean(values, result.group_counts.to_numpy().T[:, :, None]) if row is None else values[row]


def draw_figure(
    result: Run,
    markers: Sequence[str] = (),
    *,
    sample: str | None = None,
    fold: bool = False,
    heatmap: bool = False,
    groups: Groups | bool | None = True,
) -> Any:
    """The axes, for a file, of the heatmap, a grid of several markers, or else the tree."""
    if heatmap and fold:
        raise InputError("The heatmap shows medians, so it does not take --fold.")
    if heatmap:
        page = _heatmap_page(_groups(result, groups), len(markers or result.markers))
        return plot_heatmap(result, markers or None, sample=sample, groups=groups, ax=page.for_file())
    if len(markers) > 1:
        page = trees.grid_page(result.graph.positions, len(markers))
        return plot_marker_grid(result, markers, sample=sample, fold=fold, axes=page.bare_for_file())
    color = markers[0] if markers else None
    return plot_tree(result, color, sample=sample, fold=fold, groups=groups, ax=trees.TREE_PAGE.for_file())


def write_figures(result: Run, folder: Path, suffix: str, gate: GateView | None) -> None:
    """The report and the figures of a run's folder."""
    with ExitStack() as waits:
        for name, axes in _figures(result) if suffix != "none" else ():
            waits.callback(start_saving(axes, folder / "figures" / f"{name}.{suffix}"))
        write_report(result, folder / "report.html")
    if gate and suffix != "none":
        samples.write_gate(gate, folder / "figures" / f"gate.{suffix}")


def _figures(result: Run) -> Iterator[tuple[str, Any]]:
    yield "tree", draw_figure(result)
    if result.model:
        yield "heatmap", draw_figure(result, heatmap=True, groups=None)
    if result.groups is not None:
        yield "populations", draw_figure(result, heatmap=True)
    yield "markers", draw_figure(result, result.markers[:MOST_MARKER_PANELS])
    if result.has_references and result.signalling_markers:
        yield "fold", draw_figure(result, _most_changed(result)[:MOST_FOLD_PANELS], fold=True)
    antibodies = [*result.markers, *result.signalling_markers][:MOST_MARKER_PANELS]
    axes = samples.distributions_page(len(antibodies)).grid_for_file(right=2.4)
    yield "distributions", plot_distributions(result, antibodies, axes=axes)
    if result.model and len(result.model.cuts):
        yield "cuts", plot_cuts(result, axes=cuts.page(result.model.cuts).grid_for_file(top=0.5, between=0.7))


def _most_changed(result: Run) -> list[str]:
    """The signalling markers, by how far the nodes that change most do so in the median sample."""
    by_node = {name: pd.DataFrame(node_folds(result, name).by_sample).median() for name in result.signalling_markers}
    return pd.DataFrame(by_node).abs().quantile(0.9).sort_values(ascending=False).index.tolist()


def _row(result: Run, sample: str | None) -> int | None:
    return None if sample is None else result.samples.index(result.find_sample(sample))


def _groups(result: Run, groups: "Groups | Grouping | bool | None") -> Grouping | None:
    if isinstance(groups, Grouping):
        return groups
    return (
        None if groups is False else groups_of(result, checked_groups("auto" if groups is True else groups, result.k))
    )


def _coloring(result: Run, color: Any, row: int | None, fold: bool) -> Coloring:
    if isinstance(color, str):
        marker = result.find_marker(color)
        return _by_fold(result, marker, row) if fold else _by_median(result, marker, row)
    if fold:
        raise InputError("A fold change needs a marker.")
    if color is None:
        return _by_percent(result, row)
    values = pd.to_numeric(np.ravel(color), errors="coerce").astype(float)
    if values.shape != (result.k,) or not np.isfinite(values).any():
        raise InputError(f"color must be a marker, or a number for each of the {result.k} nodes.")
    return Coloring(values, np.array([np.nanmin(values), np.nanmax(values)]), str(getattr(color, "name", None) or ""))


def _by_median(result: Run, marker: str, row: int | None) -> Coloring:
    medians = node_medians(result, marker)
    return Coloring(medians.of_sample(row), medians.limits, marker, unit="transformed median")


def _by_fold(result: Run, marker: str, row: int | None) -> Coloring:
    if result.design is not None and row is not None and not result.design["reference"].iloc[row]:
        raise InputError(f"{result.samples[row]} has no reference, so it has no fold change.")
    folds = node_folds(result, marker)
    return Coloring(
        folds.of_sample(row),
        folds.limits,
        f"{marker} fold change",
        trees.FOLD_COLORS,
        "difference of transformed medians",
    )


def _by_percent(result: Run, row: int | None) -> Coloring:
    counts = result.counts.sum(axis=1) if row is None else result.counts.iloc[:, row]
    percents = (100 * counts / counts.sum()).where(counts > 0)
    return Coloring(percents.to_numpy(), np.array([0, np.nan_to_num(percents.max(), nan=100)]), "percent of events")
