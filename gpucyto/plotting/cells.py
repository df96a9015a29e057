"""Drawing single cells: on two markers, or in an embedding."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import ABSENT, DISTINCT_COLORS, Page, category_colors, text
from gpucyto.plotting.trees import MEDIAN_COLORS

CELLS_PAGE = Page(6, 6)
EMBEDDING_PAGE = Page(9, 7)
CHOSEN = "#1a56a0"
CUT = "#b02a1a"
BINS = 64
MARGIN = 0.14  # of the axes, for a histogram


def draw_cells(ax: Axes, cells: pd.DataFrame, weights: Array, is_chosen: Array, cuts: pd.DataFrame) -> None:
    """`cells` has the two markers. The histograms beside them count each cell by its weight."""
    _dots(ax, cells.to_numpy()[~is_chosen], color="#b5b5b5")
    _dots(ax, cells.to_numpy()[is_chosen], color=CHOSEN)
    top = ax.inset_axes((0, 1.01, 1, MARGIN), sharex=ax)
    side = ax.inset_axes((1.01, 0, MARGIN, 1), sharey=ax)
    directions: list[tuple[Axes, Any, Any]] = [(top, "vertical", ax.axvline), (side, "horizontal", ax.axhline)]
    for (marker, values), (margin, orientation, draw_line) in zip(cells.items(), directions, strict=True):
        edges = np.histogram_bin_edges(values, BINS)
        for rows, look in ((slice(None), {"color": ABSENT, "fill": True}), (is_chosen, {"color": CHOSEN})):
            heights = np.histogram(values[rows], edges, weights=weights[rows])[0]
            margin.stairs(heights / max(heights.max(), 1e-9), edges, orientation=orientation, **look)
        margin.set_axis_off()
        for value in cuts.loc[cuts["marker"] == marker, "value"].unique():
            draw_line(value, color=CUT, linestyle="--", linewidth=1)
    ax.set(xlabel=text(cells.columns[0]), ylabel=text(cells.columns[1]))


def draw_embedding(ax: Axes, places: Array, values: pd.Series) -> None:
    """Numbers get a colour bar, and names a legend. The cells are shuffled, so that no sample lies on top."""
    order = np.random.default_rng(0).permutation(len(places))
    if pd.api.types.is_numeric_dtype(values):
        low, high = values.quantile([0.01, 0.99])
        dots = _dots(ax, places[order], c=values.to_numpy()[order], cmap=MEDIAN_COLORS, vmin=low, vmax=high)
        ax.figure.colorbar(dots, ax=ax, shrink=0.5, extend="both", label="transformed value")
    else:
        named = pd.Categorical(values)
        colors = np.vstack([category_colors(len(named.categories)), [0.83, 0.83, 0.83, 1]])  # grey for no name
        _dots(ax, places[order], color=colors[named.codes[order]])
        keys = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors[:-1]]
        if len(keys) <= DISTINCT_COLORS:
            ax.legend(keys, map(text, named.categories), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    ax.set(title=text(values.name), xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])


def _dots(ax: Axes, places: Array, **look: Any) -> Any:
    size = np.clip(30_000 / max(len(places), 1), 1.5, 6)
    return ax.scatter(places[:, 0], places[:, 1], size, linewidths=0, rasterized=True, **look)
