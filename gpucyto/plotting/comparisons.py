"""Drawing the tests between two conditions."""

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
from gpucyto.plotting.canvas import ABSENT, MOST_TICKS, Page, label_ticks, text
from gpucyto.plotting.trees import FOLD_COLORS

SIDE_COLORS = ("#4477aa", "#cc3311")
JITTER = 0.3  # the width over which a condition's points are spread
GOLDEN = 0.618  # multiples of it spread evenly, however many there are


class Abundance(NamedTuple):
    title: str
    note: str
    is_found: bool
    percents: tuple[Array, Array]  # of the reference's units, and of the condition's


def abundance_page(panels: int) -> Page:
    columns = min(panels, max(4, math.ceil(math.sqrt(1.5 * panels))))
    rows = math.ceil(panels / columns)
    return Page(2.3 * columns + 0.5, 2.5 * rows + 0.3, rows, columns)


def draw_abundance(axes: Any, panels: Sequence[Abundance], conditions: Sequence[str], *, paired: bool) -> None:
    for ax, panel in zip(np.ravel(axes), panels, strict=False):
        xs = [side + JITTER * (np.arange(len(own)) * GOLDEN % 1 - 0.5) for side, own in enumerate(panel.percents)]
        thinness = min(1, 4 / math.sqrt(len(xs[0])))
        if paired:
            ends = np.stack([np.column_stack(side) for side in zip(xs, panel.percents, strict=True)], axis=1)
            ax.add_collection(LineCollection(list(ends), colors="#999999", linewidths=0.7 * thinness, zorder=1))
        for side, (x, percents) in enumerate(zip(xs, panel.percents, strict=True)):
            ax.plot(x, percents, "o", color=SIDE_COLORS[side], markersize=4 * thinness, clip_on=False)
            ax.plot([side - 0.25, side + 0.25], [percents.mean()] * 2, color="black", linewidth=1.2)
        title = textwrap.fill(panel.title, 28, break_on_hyphens=False, max_lines=2)
        ax.set_title(f"{text(title)}\n{panel.note}", fontsize=8, y=1, fontweight="bold" if panel.is_found else None)
        ax.set_xticks([0, 1], [text(textwrap.shorten(name, 40)) for name in conditions])
        ax.set(xlim=(-0.5, 1.5), ylim=(0, None))
        ax.yaxis.set_major_locator(MaxNLocator(4))
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
    for ax in np.ravel(axes)[len(panels) :]:
        ax.set_axis_off()
    np.ravel(axes)[0].figure.supylabel("percent of the sample", fontsize=9)


def changes_page(rows: int, markers: int) -> Page:
    return Page(min(4.5 + 0.36 * markers, 20), 2.4 + 0.24 * min(rows, MOST_TICKS))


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
