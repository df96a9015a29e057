"""Figures of a whole batch."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.plotting.canvas import ABSENT, DISTINCT_COLORS, Page, category_colors, label_ticks, text

BATCH_PAGE = Page(9, 7.5)
MOST_NAMED = 40  # the outermost samples
NAME_SIZE = 7  # points
NAME_DISTANCES = (5, 14, 26, 40)  # points, from a sample to its name. Beyond the first, a line joins them.
DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])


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
def plot_mds(
    distances: pd.DataFrame, color: "pd.Series | Mapping[str, object] | None" = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the samples as points, by classical multidimensional scaling. Names are written where they find room.

    Parameters
    ----------
    distances
        A table from `sample_distances`.
    color
        A value for each sample, by its name, such as ``result.design["condition"]``.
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
    if color is None:
        axes.scatter(*points.T)
    else:
        _scatter_by(axes, points, pd.Series(color).reindex(distances.index))
    axes.set(xlabel=f"MDS 1 ({shares[0]:.0%})", ylabel=f"MDS 2 ({shares[1]:.0%})")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.15)
    outermost = np.argsort(-squares.mean(axis=1))[:MOST_NAMED]
    _name_points(axes, points, {int(at): str(distances.index[at]) for at in outermost})
    return axes


def _scatter_by(ax: Axes, points: Array, values: pd.Series) -> None:
    title = text(values.name or "")
    is_known = (values.notna() & (values != "")).to_numpy()
    if not is_known.any():
        raise InputError("color has a value for none of the samples. Give it by their names.")
    ax.scatter(*points[~is_known].T, color=ABSENT)
    codes, levels = pd.factorize(values[is_known], sort=True)
    numbers = pd.to_numeric(values[is_known], errors="coerce")
    if len(levels) > DISTINCT_COLORS and numbers.notna().all():
        ax.figure.colorbar(ax.scatter(points[is_known, 0], points[is_known, 1], c=numbers), ax=ax, label=title)
        return
    colors = category_colors(len(levels))
    marks = [ax.scatter(*points[is_known][codes == at].T, color=color) for at, color in enumerate(colors)]
    if len(levels) <= DISTINCT_COLORS:
        ax.legend(marks, map(text, levels), title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _name_points(ax: Axes, points: Array, names: Mapping[int, str]) -> None:
    """Each name takes the nearest place inside the axes that is clear of points and other names, if any is."""
    ax.figure.figure.draw_without_rendering()
    pixels_per_point = ax.figure.dpi / 72
    places = ax.transData.transform(points)
    taken: list[Bbox] = []
    for at, name in names.items():
        label = ax.annotate(
            text(name),
            points[at],
            (0, 0),
            textcoords="offset points",
            fontsize=NAME_SIZE,
            ha="center",
            va="center",
            in_layout=False,
        )
        half = np.array(label.get_window_extent().size) / 2 + pixels_per_point
        for distance, direction in product(NAME_DISTANCES, DIRECTIONS):
            middle = places[at] + direction * (half + distance * pixels_per_point / np.linalg.norm(direction))
            box = Bbox(np.array([middle - half, middle + half]))
            covers_a_point = box.padded(3 * pixels_per_point).count_contains(places)
            if not covers_a_point and not box.count_overlaps(taken) and ax.bbox.count_contains(box.corners()) == 4:
                label.set_position(tuple((middle - places[at]) / pixels_per_point))
                taken.append(box)
                if distance > NAME_DISTANCES[0]:
                    end = ax.transData.inverted().transform(middle - direction * half)
                    ax.add_line(Line2D(*np.transpose([points[at], end]), color="#999999", linewidth=0.5, zorder=0))
                break
        else:
            label.remove()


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
