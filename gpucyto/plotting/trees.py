"""Drawing a tree of nodes, and a heatmap of their markers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import Normalize

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import ABSENT, Page, category_colors, label_ticks, text

TREE_PAGE = Page(9, 7)
MEDIAN_COLORS = "viridis"
FOLD_COLORS = "RdBu_r"


class TreeShape(NamedTuple):
    positions: Array
    edges: Array  # pairs of nodes, numbered from 1
    radii: Array


class Coloring(NamedTuple):
    values: Array  # for each node; NaN is grey
    limits: Array
    title: str
    colors: str = MEDIAN_COLORS


def draw_tree(ax: Axes, shape: TreeShape, coloring: Coloring, groups: pd.Series | None) -> None:
    if groups is not None:
        _outline(ax, shape.positions, shape.edges, groups)
    nodes = _draw_nodes(ax, shape, coloring)
    ax.figure.colorbar(nodes, ax=ax, shrink=0.5, pad=0.01, fraction=0.04)
    ax.set_title(text(coloring.title))


def draw_grid(axes: Any, shape: TreeShape, colorings: Sequence[Coloring]) -> None:
    for ax, coloring in zip(np.ravel(axes), colorings, strict=False):
        _scale_bar(ax, _draw_nodes(ax, shape, coloring))
        ax.set_title(text(coloring.title), y=1)  # a given height spares Matplotlib a search for room
    for ax in np.ravel(axes):
        ax.set_axis_off()


def draw_heatmap(ax: Axes, scaled: Array, markers: Sequence[str]) -> None:
    """`scaled` has a row per marker and a column per node, from 0 to 1."""
    palette = colormaps[MEDIAN_COLORS].with_extremes(bad=ABSENT)
    image = ax.imshow(scaled, palette, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    label_ticks(ax, range(1, scaled.shape[1] + 1), markers)
    ax.set_xlabel("node")
    ax.figure.colorbar(image, ax=ax, label="median, from 5th to 95th percentile", pad=0.01)


def grid_page(positions: Array, panels: int) -> Page:
    columns = math.ceil(math.sqrt(panels))
    rows = math.ceil(panels / columns)
    width, height = np.ptp(positions, axis=0) + 3
    return Page(4.2 * columns, (0.5 + 3.6 * max(height / width, 0.4)) * rows, rows, columns)


def heatmap_page(markers: int) -> Page:
    return Page(12, min(2.2 + 0.2 * markers, 14))


def _draw_nodes(ax: Axes, shape: TreeShape, coloring: Coloring) -> EllipseCollection:
    lines = LineCollection(list(shape.positions[shape.edges - 1]), colors="#777777", linewidths=0.6, zorder=2)
    ax.add_collection(lines, autolim=False)
    palette = colormaps[coloring.colors].with_extremes(bad=ABSENT)
    style = {"cmap": palette, "norm": Normalize(*coloring.limits), "edgecolors": "#444444", "linewidths": 0.3}
    nodes = _discs(ax, shape.positions, 2 * shape.radii, zorder=3, **style)
    nodes.set_array(np.ma.masked_invalid(coloring.values))
    left, bottom = shape.positions.min(axis=0) - 1.5
    right, top = shape.positions.max(axis=0) + 1.5
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return nodes


def _scale_bar(ax: Axes, nodes: EllipseCollection) -> None:
    """A strip under the tree. A colorbar on axes of its own takes longer to draw than the tree does."""
    strip = np.linspace(0, 1, 32)
    ax.pcolormesh(0.35 + 0.3 * strip, [0, 0.02], [strip[1:]], cmap=nodes.get_cmap(), transform=ax.transAxes)
    for x, limit, side in zip((0.34, 0.66), nodes.get_clim(), ("right", "left"), strict=True):
        ax.text(x, 0, f"{limit:.3g}" if abs(limit) > 0.005 else "0", transform=ax.transAxes, ha=side, fontsize=8)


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
