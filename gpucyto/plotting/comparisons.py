"""Drawing the tests between conditions."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import ABSENT, MOST_TICKS, Page, category_colors, label_ticks, text
from gpucyto.plotting.trees import FOLD_COLORS

JITTER = 0.3  # the width over which a condition's points are spread
GOLDEN = 0.618  # multiples of it spread evenly, however many there are
MOST_NAMED = 8  # conditions under a panel


class Panel(NamedTuple):
    title: str
    note: str
    is_found: bool
    values: Array  # of each unit


def units_page(panels: int) -> Page:
    columns = min(panels, max(4, math.ceil(math.sqrt(1.5 * panels))))
    rows = math.ceil(panels / columns)
    return Page(2.3 * columns + 0.5, 2.5 * rows + 0.7, rows, columns)


def draw_units(
    axes: Any, panels: Sequence[Panel], units: pd.DataFrame, levels: list[str], unit: str, title: str
) -> None:
    """`units` has each one's subject, level and arm. A subject's are joined, and a bar is a condition's mean."""
    places = pd.Index(levels).get_indexer(units["level"])
    subjects = pd.factorize(units["subject"])[0]
    xs = places + JITTER * (subjects * GOLDEN % 1 - 0.5)
    order = np.lexsort((places, subjects))
    joined = np.column_stack([order[:-1], order[1:]])[np.diff(subjects[order]) == 0]
    arm_codes, arms = pd.factorize(units["arm"], sort=True)
    codes = arm_codes if len(arms) > 1 else places
    colors = category_colors(codes.max() + 1)[codes]
    thinness = min(1, 6 / math.sqrt(len(units)))
    step = math.ceil(len(levels) / MOST_NAMED)
    for ax, panel in zip(np.ravel(axes), panels, strict=False):
        points = np.column_stack([xs, panel.values])
        ax.add_collection(LineCollection(list(points[joined]), colors="#aaaaaa", linewidths=0.7 * thinness, zorder=1))
        ax.scatter(xs, panel.values, 16 * thinness**2, colors, linewidths=0, clip_on=False, zorder=2)
        means = pd.Series(panel.values).groupby(places).mean()
        ax.hlines(means, means.index - 0.25, means.index + 0.25, color="black", linewidth=1.2)
        name = textwrap.fill(panel.title, 30, break_on_hyphens=False, max_lines=2)
        ax.set_title(text(f"{name}\n{panel.note}"), fontsize=8, y=1, fontweight="bold" if panel.is_found else None)
        names = [text(textwrap.shorten(name, 40)) for name in levels[::step]]
        ax.set_xticks(range(0, len(levels), step), names, rotation=30 * (len(" ".join(names)) > 26))
        ax.set(xlim=(-0.5, len(levels) - 0.5), ylim=(np.fmin.reduce(panel.values, initial=0), None))
        ax.yaxis.set_major_locator(MaxNLocator(4))
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
    for ax in np.ravel(axes)[len(panels) :]:
        ax.set_axis_off()
    figure = np.ravel(axes)[0].figure
    figure.supylabel(unit, fontsize=9)
    figure.suptitle(text(title), fontsize=9, y=1 - 0.08 / figure.bbox.height * figure.dpi)
    if len(arms) > 1:
        keys = [np.ravel(axes)[0].scatter([], [], color=color) for color in category_colors(len(arms))]
        figure.legend(keys, list(map(text, arms)), loc="lower right", ncols=len(arms), fontsize=8, frameon=False)


def changes_page(rows: int, markers: int) -> Page:
    return Page(min(5.5 + 0.36 * markers, 30), 2.8 + 0.24 * min(rows, MOST_TICKS))


def draw_changes(ax: Axes, effects: pd.DataFrame, is_found: Array, reach: float, title: str) -> None:
    """`effects` has a row per population and a column per marker. `reach` is that of the colour scale."""
    palette = colormaps[FOLD_COLORS].with_extremes(bad=ABSENT)
    image = ax.imshow(effects, palette, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    rows, columns = np.nonzero(is_found)
    size = min(4, 200 / len(effects))
    ax.plot(columns, rows, "o", color="black", markeredgecolor="white", markeredgewidth=size / 8, markersize=size)
    label_ticks(ax, effects.columns, effects.index)
    ax.set_title(text(title), fontsize=9)
    ax.figure.colorbar(image, ax=ax, label="difference of transformed medians", pad=0.02)
