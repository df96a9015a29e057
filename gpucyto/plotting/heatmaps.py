"""Drawing the markers of nodes, or of populations with their sizes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import ABSENT, MOST_TICKS, Page, label_ticks
from gpucyto.plotting.trees import MEDIAN_COLORS, Coloring

SIZES_COLUMNS = 4.0  # the width of the bars of sizes, in columns of the heatmap
NOTES_COLUMNS = 3.5  # and of the numbers beside them


def nodes_page(markers: int) -> Page:
    return Page(12, min(2.2 + 0.2 * markers, 14))


def populations_page(populations: int, markers: int) -> Page:
    return Page(min(6.5 + 0.32 * markers, 20), 2.2 + 0.24 * min(populations, MOST_TICKS))


def draw_nodes(ax: Axes, scaled: Array, markers: Sequence[str]) -> None:
    """`scaled` has a row per marker and a column per node, from 0 to 1."""
    image = _image(ax, scaled)
    label_ticks(ax, range(1, scaled.shape[1] + 1), markers)
    ax.set_xlabel("node")
    _colorbar(ax, image, scaled)


def draw_populations(ax: Axes, scaled: pd.DataFrame, table: pd.DataFrame, lineages: Sequence[str]) -> None:
    """`scaled` has a row per population and a column per marker, from 0 to 1. Then come `table`'s numbers."""
    percents = table["percent"].to_numpy()
    stability = table["stability"].to_numpy()
    borders = [row - 0.5 for row in range(1, len(lineages)) if lineages[row] != lineages[row - 1]]
    if len(set(lineages)) < len(lineages):
        ax.hlines(borders, -0.5, scaled.shape[1] - 0.5, color="white", linewidth=2)
    image = _image(ax, scaled.to_numpy())
    label_ticks(ax, scaled.columns, scaled.index)
    rows, markers = scaled.shape
    unit = max(markers / 14, 1)  # so that the numbers keep their room among many markers
    lengths = unit * SIZES_COLUMNS * percents / max(percents.max(), 1e-9)
    ax.barh(np.arange(rows), lengths, left=markers - 0.3, height=0.7, color="#8a8a8a")
    right = markers + unit * (SIZES_COLUMNS + NOTES_COLUMNS)
    if rows <= MOST_TICKS:
        for row, (length, percent, stable) in enumerate(zip(lengths, percents, stability, strict=True)):
            ax.text(markers - 0.15 + length, row, f"{percent:.2g}%", va="center", fontsize=8)
            ax.text(right, row, f"{stable:.2f}" if stable >= 0 else "", ha="right", va="center", fontsize=8)
        ax.text(right, -0.6, "stability" if (stability >= 0).any() else "", ha="right", va="bottom", fontsize=8)
    ax.text(markers - 0.3, -0.6, "share of events", va="bottom", fontsize=8)
    ax.set(xlim=(-0.5, right), ylim=(rows - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    _colorbar(ax, image, scaled.to_numpy())


def _image(ax: Axes, scaled: Array) -> AxesImage:
    palette = colormaps[MEDIAN_COLORS].with_extremes(bad=ABSENT)
    return ax.imshow(
        scaled, palette, vmin=0, vmax=1, aspect="auto", interpolation="nearest", interpolation_stage="data"
    )


def _colorbar(ax: Axes, image: AxesImage, scaled: Array) -> None:
    cut = Coloring(scaled, np.array([0, 1]), "").cut
    ax.figure.colorbar(image, ax=ax, label="median, on each marker's own scale", pad=0.02, extend=cut)
