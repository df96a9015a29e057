"""Figures of a whole batch. Each function takes Matplotlib axes, or makes them, and returns them."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from gpucyto.report.canvas import ABSENT, axes_or_new, label_ticks, text
from gpucyto.workflows.template import Template

SIZE = (9.0, 7.5)
MOST_NAMED = 40


def plot_distances(distances: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """A heatmap of `sample_distances`, with like samples next to each other."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    pairs = distances.to_numpy()[np.triu_indices(len(distances), 1)]
    order = leaves_list(linkage(pairs, "average")) if len(pairs) else [0]
    ax, ordered = axes_or_new(ax, SIZE), distances.iloc[order, order]
    ax.figure.colorbar(ax.imshow(ordered, "magma", vmin=0), ax=ax, label="QF distance")
    label_ticks(ax, ordered.columns, ordered.index)
    return ax


def plot_mds(distances: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The samples as points, by classical multidimensional scaling. In a large batch the outermost are named."""
    squares = distances.to_numpy() ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    spreads, directions = np.linalg.eigh(np.pad(-centred / 2, (0, 1)))  # padded, so that there are two
    spreads = np.maximum(spreads[::-1], 0)
    points = directions[:-1, :-3:-1] * np.sqrt(spreads[:2])
    ax = axes_or_new(ax, SIZE)
    ax.scatter(*points.T)
    for at in np.argsort(-squares.mean(axis=1))[:MOST_NAMED]:
        ax.annotate(text(distances.index[at]), points[at], (0, 5), textcoords="offset points", fontsize=7, ha="center")
    shares = spreads / (spreads.sum() or 1)
    ax.set(xlabel=f"MDS 1 ({shares[0]:.0%})", ylabel=f"MDS 2 ({shares[1]:.0%})")
    ax.set_aspect("equal", "datalim")
    ax.margins(0.15)
    return ax


def plot_frequencies(template: Template, *, ax: Axes | None = None) -> Axes:
    """The percent of each sample in each meta-cluster. Grey is absent."""
    ax, table = axes_or_new(ax, SIZE), template.frequencies
    palette = colormaps["viridis"].with_extremes(bad=ABSENT)
    image = ax.imshow(table.where(table > 0), palette, LogNorm(0.1, 100), aspect="auto", interpolation="nearest")
    label_ticks(ax, table.columns, table.index)
    ax.set_ylabel("population")
    ax.figure.colorbar(image, ax=ax, label="percent of the sample")
    return ax
