"""Drawing a tree of coloured nodes, alone or in a grid."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.font_manager import FontProperties

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import ABSENT, Page, category_colors, discs, text, with_gaps
from gpucyto.plotting.name_placement import NO_GROUP, PlacedName
from gpucyto.plotting.outlines import LONGEST_LINE, best_framing, outline_groups, wrapped

TREE_PAGE = Page(9, 7)
PAGE_ROOM = (900, 680)  # pixels of the report's tree on a laptop
PAGE_FONT = 12
MEDIAN_COLORS = "viridis"
FOLD_COLORS = "RdBu_r"
WEAK_SUPPORT = 0.02  # an edge with less joins nodes that hardly touch, and is dotted


class TreeShape(NamedTuple):
    positions: Array
    radii: Array
    edges: Array  # pairs of nodes, numbered from 1
    support: Array  # of each edge


class Coloring(NamedTuple):
    values: Array  # for each node: a number, where NaN is grey, or else a colour
    limits: Array
    title: str
    colors: str = MEDIAN_COLORS
    unit: str = ""

    @property
    def cut(self) -> Literal["neither", "min", "max", "both"]:
        """The ends of the scale that some values lie beyond."""
        is_cut_above = (self.values > self.limits[1]).any()
        if (self.values < self.limits[0]).any():
            return "both" if is_cut_above else "min"
        return "max" if is_cut_above else "neither"


def draw_tree(ax: Axes, shape: TreeShape, coloring: Coloring, groups: pd.Series | None) -> list[PlacedName]:
    """`groups` has the name of each grouped node, by its number. Returns the names that found room."""
    nodes = _draw_nodes(ax, shape, coloring)
    if coloring.values.ndim == 1:
        ax.figure.colorbar(nodes, ax=ax, shrink=0.5, pad=0.01, fraction=0.04, extend=coloring.cut, label=coloring.unit)
    ax.set_title(text(coloring.title))
    if groups is None:
        return []
    group_of_node, names = _codes(groups, len(shape.radii))
    in_grey = coloring.colors == FOLD_COLORS  # a red or blue outline would be taken for a change
    return outline_groups(ax, shape.positions, shape.radii, shape.edges, group_of_node, names, in_grey=in_grey)


def by_population(groups: pd.Series, outlined: pd.Series, nodes: int) -> Coloring:
    """The colour of the outline that a population lies in, in a shade of its own."""
    colors = np.tile(to_rgba(ABSENT), (nodes, 1))
    for color, (_, own) in zip(category_colors(outlined.nunique()), groups.groupby(outlined, sort=False), strict=True):
        codes, names = pd.factorize(own)
        shades = (np.linspace(-0.45, 0.65, len(names)) if len(names) > 1 else np.zeros(1))[codes, None]
        colors[own.index - 1, :3] = color[:3] + np.where(shades > 0, 1 - color[:3], color[:3]) * shades
    return Coloring(colors, np.array([0, 1]), "Populations")


def names_on_page(shape: TreeShape, groups: pd.Series) -> dict[str, Any]:
    """The frame of the report's tree, and where each group's name goes, in the units of the layout."""
    group_of_node, names = _codes(groups, len(shape.radii))
    font = FontProperties(size=PAGE_FONT, weight="bold")
    framing = best_framing(*shape[:3], group_of_node, list(map(wrapped, names)), font, np.array(PAGE_ROOM))
    places = {
        each.group: {"anchor": each.anchor, "start": each.leader_start, "center": each.center} for each in framing.names
    }
    return {
        "frame": framing.frame.tolist(),
        "fontSize": PAGE_FONT / framing.points_per_unit,
        "longestLine": LONGEST_LINE,
        "places": [[name, places.get(group)] for group, name in enumerate(names)],
    }


def _codes(groups: pd.Series, nodes: int) -> tuple[Array, list[str]]:
    codes, names = pd.factorize(groups)
    group_of_node = np.full(nodes, NO_GROUP)
    group_of_node[groups.index - 1] = codes
    return group_of_node, list(names)


def draw_grid(axes: Any, shape: TreeShape, colorings: Sequence[Coloring]) -> None:
    for ax, coloring in zip(np.ravel(axes), colorings, strict=False):
        _draw_nodes(ax, shape, coloring)
        _scale_bar(ax, coloring)
        ax.set_title(text(coloring.title), y=1)  # a given height spares Matplotlib a search for room
    for ax in np.ravel(axes):
        ax.set_axis_off()


def grid_page(positions: Array, panels: int) -> Page:
    columns = math.ceil(math.sqrt(panels))
    rows = math.ceil(panels / columns)
    width, height = np.ptp(positions, axis=0) + 3
    return Page(4.2 * columns, (0.7 + 3.6 * max(height / width, 0.4)) * rows, rows, columns)


def _draw_nodes(ax: Axes, shape: TreeShape, coloring: Coloring) -> EllipseCollection:
    pen = min(0.6, 15 / math.sqrt(len(shape.radii)))  # finer in large trees, where lines would hide the nodes' colours
    is_weak = shape.support < WEAK_SUPPORT
    for edges, style in ((shape.edges[~is_weak], "-"), (shape.edges[is_weak], ":")):
        lines = LineCollection(
            [with_gaps(shape.positions[edges - 1])], colors="#666666", linewidths=pen, linestyles=style
        )
        ax.add_collection(lines, autolim=False)
    palette = colormaps[coloring.colors].with_extremes(bad=ABSENT)
    look = {"cmap": palette, "norm": Normalize(*coloring.limits), "edgecolors": "#333333", "linewidths": pen / 2}
    nodes = discs(ax, shape.positions, shape.radii, zorder=3, **look)
    if coloring.values.ndim == 1:
        nodes.set_array(np.ma.masked_invalid(coloring.values))
    else:
        nodes.set_facecolor(list(coloring.values))

    low = (shape.positions - shape.radii[:, None]).min(axis=0)
    high = (shape.positions + shape.radii[:, None]).max(axis=0)
    margin = 0.02 * (high - low).max()
    room_for_scale = 3 * margin
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - room_for_scale, high[1] + margin), aspect="equal")
    ax.set_axis_off()
    return nodes


def _scale_bar(ax: Axes, coloring: Coloring) -> None:
    """A strip under the tree. A colorbar on axes of its own takes longer to draw than the tree does."""
    strip = np.linspace(0, 1, 32)
    ax.pcolormesh(0.35 + 0.3 * strip, [0, 0.02], [strip[1:]], cmap=coloring.colors, transform=ax.transAxes)
    low, high = (f"{limit:.3g}" if abs(limit) > 0.005 else "0" for limit in coloring.limits)
    if coloring.cut in ("min", "both"):
        low = f"≤ {low}"
    if coloring.cut in ("max", "both"):
        high = f"≥ {high}"
    ax.text(0.34, 0, low, transform=ax.transAxes, ha="right", fontsize=8)
    ax.text(0.66, 0, high, transform=ax.transAxes, ha="left", fontsize=8)
