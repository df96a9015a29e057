"""Figures of a whole batch."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import ABSENT, Page, label_ticks, text

BATCH_PAGE = Page(9, 7.5)
MOST_NAMED = 40


@documented
def plot_distances(distances: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the distances between samples as a heatmap, with like samples next to each other.

    Parameters
    ----------
    distances
        A table from `sample_distances`.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> distances = gc.sample_distances(gc.datasets.simulate_batch(events=1000).samples)
    >>> gc.plot_distances(distances).figure.savefig("distances.png")
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    pairs = distances.to_numpy()[np.triu_indices(len(distances), 1)]
    order = leaves_list(linkage(pairs, "average")) if len(pairs) else [0]
    ordered = distances.iloc[order, order]
    axes: Axes = BATCH_PAGE.axes_or_new(ax)
    axes.figure.colorbar(axes.imshow(ordered, "magma", vmin=0), ax=axes, label="QF distance")
    label_ticks(axes, ordered.columns, ordered.index)
    return axes


@documented
def plot_mds(distances: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the samples as points, by classical multidimensional scaling. In a large batch the outermost are named.

    Parameters
    ----------
    distances
        A table from `sample_distances`.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> distances = gc.sample_distances(gc.datasets.simulate_batch(events=1000).samples)
    >>> gc.plot_mds(distances).figure.savefig("mds.png")
    """
    squares = distances.to_numpy() ** 2
    points, shares = _classical_scaling(squares)
    axes: Axes = BATCH_PAGE.axes_or_new(ax)
    axes.scatter(*points.T)
    for at in np.argsort(-squares.mean(axis=1))[:MOST_NAMED]:
        name = text(distances.index[at])
        axes.annotate(name, points[at], (0, 5), textcoords="offset points", fontsize=7, ha="center")
    axes.set(xlabel=f"MDS 1 ({shares[0]:.0%})", ylabel=f"MDS 2 ({shares[1]:.0%})")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.15)
    return axes


def _classical_scaling(squares: Array) -> tuple[Array, Array]:
    """Points in a plane with about these squared distances, and the share of the variance on each axis."""
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    variances, directions = np.linalg.eigh(np.pad(-centred / 2, (0, 1)))  # padded, so that one sample has two axes
    variances = np.maximum(variances[::-1], 0)
    largest_two = directions[:-1, ::-1][:, :2]
    return largest_two * np.sqrt(variances[:2]), variances / (variances.sum() or 1)


def draw_frequencies(ax: Axes, percents: pd.DataFrame, rows_title: str) -> None:
    """`percents` has a row per population and a column per sample."""
    palette = colormaps["viridis"].with_extremes(bad=ABSENT)
    image = ax.imshow(percents.where(percents > 0), palette, LogNorm(0.1, 100), aspect="auto", interpolation="nearest")
    label_ticks(ax, percents.columns, percents.index)
    ax.set_ylabel(rows_title)
    ax.figure.colorbar(image, ax=ax, label="percent of the sample")
