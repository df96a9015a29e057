"""Outlining and naming the groups of a tree on Matplotlib axes.

A name's size in data units depends on the axis limits, and the limits must leave room for the names. So the limits come
first: the figure is laid out to learn the size of the axes, a few ever wider frames of that shape are tried around the
tree, and the one in which the names fit best is kept. If the axes shrink later, as when a figure is resized or gains
a panel, the names shrink with the tree, so they still overlap nothing. They stay text in a PDF or an SVG.
"""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from scipy.spatial import KDTree

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import category_colors, discs, text
from gpucyto.plotting.name_placement import MOST_NAMES, NO_GROUP, PlacedName, place_names

OUTLINE_GAP = 0.01  # from a node to its outline, as a share of the tree's width, so it looks the same at every k
OUTLINE_SHARE = 0.35  # of the gap to another group's node: under a half, so that outlines stay apart
TINT = 0.2  # of a group's colour inside its outline: pale, so that it is not taken for a node's colour
LIGHTEST_INK = 0.36  # the brightness at which small coloured text can still be read
LUMA = (0.3, 0.59, 0.11)  # the brightness of red, green and blue
LARGEST_FONT = 7.5  # points: a name of three markers is then an eighth of a 9 inch figure
SMALLEST_FONT = 5.0  # smaller cannot be read in print
FONTS_ACROSS = 65  # the axes' least width in font sizes, which leaves room for names on both sides of the tree
LINE_HEIGHT = 1.25  # in font sizes, with a little room between names
NAME_PADDING = 0.25  # in font sizes, between a name and its leader
WIDTH_SLACK = 1.08  # small text comes out wider than its outlines when it is fitted to pixels
LONGEST_LINE = 22  # characters: about three markers
ZOOMS = (1.02, 1.12, 1.25, 1.4, 1.6)  # the frames to try, as multiples of the tightest
UNNAMED_COST = 0.5  # the tree may shrink by about a third to fit one more name
PLACE_COST = 0.04  # and by about 4% to shorten the mean leader by a line of text


class Framing(NamedTuple):
    frame: Array  # [[left, bottom], [right, top]]
    points_per_unit: float
    names: list[PlacedName]
    cost: float


class ShrinkingText(Text):
    """Text that is never taller, in data units, than when it was placed."""

    def __init__(self, x: float, y: float, words: str, *, points_per_unit: float, **style: Any) -> None:
        super().__init__(x, y, words, **style)
        self.full_size = self.get_fontproperties().get_size_in_points()
        self.points_per_unit = points_per_unit

    def draw(self, renderer: RendererBase) -> None:
        left, right = self.get_transform().transform([(0, 0), (1, 0)])[:, 0]
        points_per_unit = abs(right - left) * 72 / self.figure.dpi
        self.get_fontproperties().set_size(self.full_size * min(1, points_per_unit / self.points_per_unit))
        super().draw(renderer)


def outline_groups(
    ax: Axes, positions: Array, radii: Array, edges: Array, groups: Array, names: Sequence[str], *, in_grey: bool
) -> list[PlacedName]:
    """Outline and name the groups of a drawn tree, and return the names that found room.

    `groups` holds each node's index in `names`, or NO_GROUP.
    """
    colors = np.full((len(names), 3), 0.55) if in_grey else category_colors(len(names))[:, :3]
    inks = colors * np.minimum(1, LIGHTEST_INK / (colors @ LUMA))[:, None]
    outer_radii = radii + _outline_gaps(positions, radii, groups)
    # Drawn with a border and then again without one, which hides the borders inside a group.
    _fill_groups(ax, positions, outer_radii, edges, groups, (colors + inks) / 2, border=1.2)
    _fill_groups(ax, positions, outer_radii, edges, groups, 1 - TINT * (1 - colors), border=0)

    room = _size_in_points(ax)  # after the title and the colourbar, which take some of it
    font = FontProperties(size=np.clip(room[0] / FONTS_ACROSS, SMALLEST_FONT, LARGEST_FONT))
    labels = list(map(wrapped, names))
    framing = best_framing(positions, radii, edges, groups, labels, font, room)
    ax.set(xlim=framing.frame[:, 0], ylim=framing.frame[:, 1], aspect="equal")
    for name in framing.names:
        _write_name(ax, name, labels[name.group], inks[name.group], font, framing.points_per_unit)
    return framing.names


def _outline_gaps(positions: Array, radii: Array, groups: Array) -> Array:
    """From each node to its outline, which draws in where another group is close."""
    widest = OUTLINE_GAP * (np.ptp(positions, axis=0).max() + 2 * radii.max())
    pairs = KDTree(positions).query_pairs(2 * radii.max() + widest / OUTLINE_SHARE, output_type="ndarray")
    first, second = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]].T
    between = np.linalg.norm(positions[first] - positions[second], axis=1) - radii[first] - radii[second]
    gaps = np.full(len(positions), widest)
    for nodes in (first, second):
        np.minimum.at(gaps, nodes, OUTLINE_SHARE * between)
    return gaps


def _fill_groups(
    ax: Axes, positions: Array, radii: Array, edges: Array, groups: Array, colors: Array, *, border: float
) -> None:
    """A disc for each node of a group, and a band as wide as the smaller disc for each edge inside a group."""
    parent_groups, child_groups = groups[edges.T - 1]
    inner = edges[(parent_groups == child_groups) & (child_groups != NO_GROUP)] - 1
    start, end = positions[inner.T]
    across = (end - start)[:, ::-1] * [1, -1] / np.linalg.norm(end - start, axis=1, keepdims=True)
    across *= radii[inner].min(axis=1, keepdims=True)
    corners = np.stack([start + across, end + across, end - across, start - across], axis=1)
    ax.add_collection(PolyCollection(list(corners), color=colors[groups[inner[:, 0]]], linewidths=border, zorder=1))
    grouped = groups != NO_GROUP
    discs(ax, positions[grouped], radii[grouped], color=colors[groups[grouped]], linewidths=border, zorder=1)


def wrapped(name: str) -> str:
    return textwrap.fill(name, LONGEST_LINE, break_long_words=False, break_on_hyphens=False)


def best_framing(
    positions: Array,
    radii: Array,
    edges: Array,
    groups: Array,
    labels: Sequence[str],
    font: FontProperties,
    room: Array,
) -> Framing:
    """The frame that best trades a large tree against short leaders and missing names. The room is in points."""
    radii = radii + _outline_gaps(positions, radii, groups)
    sizes = np.array([_label_size(label, font) for label in labels])
    low = (positions - radii[:, None]).min(axis=0)
    high = (positions + radii[:, None]).max(axis=0)
    tried: list[Framing] = []
    for zoom in ZOOMS:
        if any(framing.cost <= zoom for framing in tried):
            break
        points_per_unit = (room / (high - low)).min() / zoom
        frame = (low + high) / 2 + np.outer([-0.5, 0.5], room / points_per_unit)
        names = place_names(positions, radii, edges, groups, sizes / points_per_unit, frame)
        unnamed = min(len(sizes), MOST_NAMES) - len(names)
        mean_place_cost = sum(name.cost for name in names) / max(len(names), 1)
        cost = zoom + UNNAMED_COST * unnamed + PLACE_COST * mean_place_cost
        tried.append(Framing(frame, points_per_unit, names, cost))
    return min(tried, key=lambda framing: framing.cost)


def _write_name(ax: Axes, name: PlacedName, label: str, ink: Array, font: FontProperties, scale: float) -> None:
    style: dict[str, Any] = {"color": ink, "in_layout": False, "zorder": 4}
    x, y = name.center
    ax.add_artist(ShrinkingText(x, y, text(label), points_per_unit=scale, font=font, ha="center", va="center", **style))
    if name.needs_leader:  # it ends in a dot, which tells it from an edge
        xs, ys = np.transpose([name.leader_start, name.anchor])
        ax.plot(xs, ys, linewidth=0.6, marker="o", markersize=1.8, markevery=[1], **style)


def _size_in_points(ax: Axes) -> Array:
    """The room that the axes will have once the figure is laid out."""
    figure = ax.figure.figure  # the whole one, if the axes are in a subfigure
    engine = figure.get_layout_engine()
    if engine is not None:
        engine.execute(figure)
    return np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) * 72 / figure.dpi


def _label_size(label: str, font: FontProperties) -> Array:
    """Width and height in points."""
    lines = label.split("\n")
    width = max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
    size = font.get_size_in_points()
    return np.array([WIDTH_SLACK * width + 2 * NAME_PADDING * size, LINE_HEIGHT * size * len(lines)])
