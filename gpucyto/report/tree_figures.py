"""Figures of a SPADE tree. Each function takes Matplotlib axes, or makes them, and returns them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.design import read_groups
from gpucyto.io.markers import listed
from gpucyto.report.canvas import ABSENT, axes_or_new, category_colors, label_ticks, text
from gpucyto.report.node_values import node_radii, node_values
from gpucyto.workflows.result import SpadeResult

TREE_SIZE = (9.0, 7.0)
MEDIAN_COLORS, FOLD_COLORS = "viridis", "RdBu_r"


def plot_tree(
    result: SpadeResult,
    color: str | ArrayLike | None = None,
    *,
    sample: str | None = None,
    fold: bool = False,
    groups: Any = True,
    ax: Axes | None = None,
) -> Axes:
    """The tree, with nodes sized by their share of the events. Empty nodes are grey.

    color: a marker, whose scale is shared by all samples; or a value for each node, such as a column of
        `population_shares`. The default is each node's percent of the events.
    sample: one sample to show. The default is all of them together.
    fold: show the marker's fold change instead of its median.
    groups: node groups to outline, or whether to outline the run's own.
    """
    row, groups = _row(result, sample), result.groups if groups is True else groups
    groups = result.suggest_groups(groups) if type(groups) is int else groups
    values, limits, title = _coloring(result, color, row, fold)
    ax = axes_or_new(ax, TREE_SIZE)
    if groups is not None and groups is not False:
        _outline(ax, result.model.positions, result.edges, read_groups(groups, result.k))
    nodes = _draw_tree(ax, result, row, values, limits, fold)
    ax.figure.colorbar(nodes, ax=ax, shrink=0.5, pad=0.01, fraction=0.04)
    ax.set_title(text(title if sample is None else f"{title}, {result.samples[row]}"))
    return ax


def plot_marker_grid(
    result: SpadeResult,
    markers: Sequence[str] | None = None,
    *,
    sample: str | None = None,
    fold: bool = False,
    axes: Any = None,
) -> Any:
    """A small tree for each marker. The default is the markers that the tree was built on."""
    markers = listed(result.markers if markers is None else markers)
    axes, row = axes_or_new(axes, *grid_shape(result, len(markers))), _row(result, sample)
    if np.size(axes) < len(markers):
        raise InputError(f"{len(markers)} markers need as many axes, not {np.size(axes)}.")
    for at, ax in enumerate(np.ravel(axes)):
        if at < len(markers):
            values, limits, title = _coloring(result, markers[at], row, fold)
            _scale_bar(ax, _draw_tree(ax, result, row, values, limits, fold))
            ax.set_title(text(title), y=1)  # a given height spares Matplotlib a search for room
        ax.set_axis_off()
    return axes


def plot_heatmap(
    result: SpadeResult, markers: Sequence[str] | None = None, *, sample: str | None = None, ax: Axes | None = None
) -> Axes:
    """Median of each marker (rows) in each node (columns). Nodes of one branch stand together."""
    names = [result.find_marker(name) for name in listed(result.markers if markers is None else markers)]
    values = node_values(result, names, fold=False)
    shown = values.pooled if sample is None else values.by_sample[:, _row(result, sample)]
    ax, (low, high) = axes_or_new(ax, heatmap_size(len(names))), values.limits.T[:, :, None]
    palette = colormaps[MEDIAN_COLORS].with_extremes(bad=ABSENT)
    image = ax.imshow((shown - low) / (high - low), palette, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    label_ticks(ax, range(1, result.k + 1), names)
    ax.set_xlabel("node")
    ax.figure.colorbar(image, ax=ax, label="median, from 5th to 95th percentile", pad=0.01)
    return ax


def grid_shape(result: SpadeResult, panels: int) -> tuple[tuple[float, float], int, int]:
    columns = math.ceil(math.sqrt(panels))
    rows, (width, height) = -(-panels // columns), np.ptp(result.model.positions, axis=0) + 3
    return (4.2 * columns, (0.5 + 3.6 * max(height / width, 0.4)) * rows), rows, columns


def heatmap_size(markers: int) -> tuple[float, float]:
    return 12, min(2.2 + 0.2 * markers, 14)


def _row(result: SpadeResult, sample: str | None) -> int:
    return -1 if sample is None else result.samples.index(result.find_sample(sample))


def _draw_tree(ax: Axes, result: SpadeResult, row: int, values: Array, limits: Array, fold: bool) -> EllipseCollection:
    positions, palette = (
        result.model.positions,
        colormaps[FOLD_COLORS if fold else MEDIAN_COLORS].with_extremes(bad=ABSENT),
    )
    ax.add_collection(
        LineCollection(list(positions[result.edges - 1]), colors="#777777", linewidths=0.6, zorder=2), autolim=False
    )
    style = {"cmap": palette, "norm": Normalize(*limits), "edgecolors": "#444444", "linewidths": 0.3, "zorder": 3}
    nodes = _discs(ax, positions, 2 * node_radii(result)[row], **style)
    nodes.set_array(np.ma.masked_invalid(values))
    (left, bottom), (right, top) = positions.min(axis=0) - 1.5, positions.max(axis=0) + 1.5
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return nodes


def _scale_bar(ax: Axes, nodes: EllipseCollection) -> None:
    """A strip under the tree. A colorbar on axes of its own takes longer to draw than the tree does."""
    strip = np.linspace(0, 1, 32)
    ax.pcolormesh(0.35 + 0.3 * strip, [0, 0.02], [strip[1:]], cmap=nodes.get_cmap(), transform=ax.transAxes)
    for x, limit, side in zip((0.34, 0.66), nodes.get_clim(), ("right", "left"), strict=True):
        ax.text(x, 0, f"{limit:.3g}" if abs(limit) > 0.005 else "0", transform=ax.transAxes, ha=side, fontsize=8)


def _coloring(result: SpadeResult, color: Any, row: int, fold: bool) -> tuple[Array, Array, str]:
    if isinstance(color, str):
        marker = result.find_marker(color)
        found = node_values(result, [marker], fold=fold)
        values = found.pooled[0] if row < 0 else found.by_sample[0, row]
        if fold and result.design is not None and row >= 0 and not result.design["reference"].iloc[row]:
            raise InputError(f"{result.samples[row]} has no reference, so it has no fold change.")
        return values, found.limits[0], f"{marker} fold change" if fold else marker
    if fold:
        raise InputError("A fold change needs a marker.")
    if color is None:
        counts = result.counts.sum(axis=1) if row < 0 else result.counts.iloc[:, row]
        limits = np.percentile(result.nodes["percent"], [5, 95])
        return (100 * counts / counts.sum()).where(counts > 0).to_numpy(), limits, "percent of events"
    values = pd.to_numeric(np.ravel(color), errors="coerce").astype(float)
    if values.shape != (result.k,) or not np.isfinite(values).any():
        raise InputError(f"color must be a marker, or a number for each of the {result.k} nodes.")
    return values, np.array([np.nanmin(values), np.nanmax(values)]), str(getattr(color, "name", None) or "")


def _discs(ax: Axes, centers: Array, diameters: Any, **style: Any) -> EllipseCollection:
    discs = EllipseCollection(
        diameters, diameters, 0, units="xy", offsets=centers, offset_transform=ax.transData, **style
    )
    ax.add_collection(discs, autolim=False)
    return discs


def _outline(ax: Axes, positions: Array, edges: Array, groups: pd.Series) -> None:
    """A bubble is its nodes and edges drawn wide in its colour, and then a little less wide in white."""
    names = groups.unique()
    for name, color in zip(names, category_colors(len(names)), strict=True):
        nodes = groups.index[groups == name].to_numpy()
        start, end = positions[edges[np.isin(edges, nodes).all(axis=1)].T - 1]
        across = (end - start)[:, ::-1] * [1, -1] / np.linalg.norm(end - start, axis=1, keepdims=True)
        for radius, fill in ((0.68, color), (0.6, "white")):
            corners = np.stack(
                [start + radius * across, end + radius * across, end - radius * across, start - radius * across], 1
            )
            ax.add_collection(PolyCollection(list(corners), facecolors=[fill], zorder=1))
            _discs(ax, positions[nodes - 1], 2 * radius, facecolors=[fill], zorder=1)
        middle = positions[nodes - 1].mean(axis=0)
        spots = positions[nodes - 1][:, None] + 1.8 * np.array([[0, 1], [0, -1], [1.4, 0], [-1.4, 0]])
        spots = spots.reshape(-1, 2)
        room = np.linalg.norm(spots[:, None] - positions, axis=2).min(axis=1)
        x, y = spots[np.argmax(np.minimum(room, 1.8) - 0.02 * np.linalg.norm(spots - middle, axis=1))]
        ax.text(x, y, text(name), color=0.75 * color[:3], fontsize=9, weight="bold", ha="center", va="center", zorder=4)
