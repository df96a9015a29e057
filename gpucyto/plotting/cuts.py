"""Drawing the thresholds of cell types on their histograms."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import Page, text

COLUMNS = 6
IN_VALLEY = "#1a56a0"
NO_VALLEY = "#d62728"


def panels(cuts: pd.DataFrame) -> list[pd.DataFrame]:
    """The cuts of each parent and marker."""
    return [own for _, own in cuts.groupby(["parent", "marker"], sort=False)]


def page(cuts: pd.DataFrame) -> Page:
    count = len(panels(cuts))
    columns = min(count, COLUMNS)
    rows = math.ceil(count / columns)
    return Page(0.8 + 2.3 * columns, 0.6 + 1.8 * rows, rows, columns)


def draw_cuts(axes: Any, cuts: pd.DataFrame, middles: Array, histograms: Array) -> None:
    """Heights are roots of counts, so that small peaks show."""
    shown = panels(cuts)
    for ax in np.ravel(axes)[len(shown) :]:
        ax.set_axis_off()
    for ax, own in zip(np.ravel(axes), shown, strict=False):
        heights = np.sqrt(np.unique(histograms[own.index], axis=0))
        ax.fill_between(middles, heights.max(axis=0), color="#e2e2e2", linewidth=0)
        ax.plot(middles, heights.T, color="#777777", linewidth=0.5)
        colors = np.where(own["doubtful"], NO_VALLEY, IN_VALLEY)
        ax.vlines(own["value"], 0, heights.max(), colors=colors, linewidth=1)
        parent, marker = own.iloc[0][["parent", "marker"]]
        ax.set_title(text(f"{marker} in {parent or 'all cells'}"), fontsize=8, y=1)
        ax.set(yticks=[], ylim=(0, None), xlim=(middles[0], middles[-1]))
        ax.tick_params(labelsize=7)
        ax.locator_params(axis="x", nbins=4)
        ax.spines[["left", "top", "right"]].set_visible(False)
