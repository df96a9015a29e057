"""Figures of QFMatch. Each function takes Matplotlib axes, or makes them, and returns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.markers import find_name
from gpucyto.report.canvas import axes_or_new, category_colors, label_ticks, text
from gpucyto.workflows.match_result import MatchResult

MARKS = {"match": "#1b9e3e", "split": "#8e44ad", "refused": "#d62728"}
SIDE_COLORS = ("#1f77b4", "#ff7f0e")
SCORES_SIZE, PAIR_SIZE, DIFFERENCES_SIZE = (8.0, 7.0), (11.0, 5.5), (12.0, 7.0)
DRAWN_EVENTS, MOST_NAMED = 20_000, 20


def plot_scores(result: MatchResult, *, ax: Axes | None = None) -> Axes:
    """The table of scores, with matches, splits and refused pairs marked (Figure 3 of the paper)."""
    ax, scores = axes_or_new(ax, SCORES_SIZE), result.scores
    image = ax.imshow(scores, "Blues_r", vmin=0, aspect="auto")
    if max(scores.shape) <= MOST_NAMED:
        for (row, column), score in np.ndenumerate(scores.to_numpy()):
            shade = "white" if image.norm(score) < 0.4 else "black"
            ax.text(column, row, f"{score:.2f}", ha="center", va="center", fontsize=8, color=shade)
    marked = [
        (a, b, "match" if len(each.a + each.b) == 2 else "split")
        for each in result.matches
        for a in each.a
        for b in each.b
    ]
    for a, b, kind in marked + [(row.a, row.b, "refused") for row in result.refused.itertuples()]:
        corner = (scores.columns.get_loc(b) - 0.45, scores.index.get_loc(a) - 0.45)
        ax.add_patch(
            Rectangle(corner, 0.9, 0.9, fill=False, edgecolor=MARKS[kind], linewidth=min(3, 60 / max(scores.shape)))
        )
    label_ticks(ax, scores.columns, scores.index)
    ax.set(ylabel=text(result.samples[0]), xlabel=text(result.samples[1]))
    keys = [Line2D([], [], color=color, linewidth=3) for color in MARKS.values()]
    ax.legend(keys, list(MARKS), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    ax.figure.colorbar(image, ax=ax, label="QF distance")
    return ax


def plot_match(result: MatchResult, markers: Sequence[str] | None = None, *, axes: Any = None) -> Any:
    """The two samples side by side, with matched populations in one colour (Figure 6). Unmatched ones are black.

    The axes are two `markers` or, if there are more and none are given, the first two principal components.
    """
    sides = result.events()
    steps = [max(1, len(side.points) // DRAWN_EVENTS) for side in sides]
    drawn, names = _plane(
        [side.points[::step] for side, step in zip(sides, steps, strict=True)], result.markers, markers
    )
    axes, colors = axes_or_new(axes, PAIR_SIZE, 1, 2), category_colors(len(result.matches))
    for at, (ax, side, points) in enumerate(zip(axes, sides, drawn, strict=True)):
        matched = {
            name: color for each, color in zip(result.matches, colors, strict=True) for name in (each.a, each.b)[at]
        }
        palette = np.array([(0.83, 0.83, 0.83, 1), *(matched.get(name, (0, 0, 0, 1)) for name in side.labels.names)])
        codes = side.labels.codes[:: steps[at]]
        for code in np.unique(codes):
            ax.plot(*points[codes == code].T, ".", color=palette[code], markersize=1.5, alpha=0.5, rasterized=True)
            if code and len(side.labels.names) <= MOST_NAMED:
                box = {"facecolor": "white", "edgecolor": palette[code], "alpha": 0.85, "boxstyle": "round"}
                ax.text(
                    *np.median(points[codes == code], axis=0),
                    text(side.labels.names[code - 1]),
                    fontsize=8,
                    ha="center",
                    bbox=box,
                )
        ax.set(title=text(result.samples[at]), xlabel=text(names[0]), ylabel=text(names[1]))
    axes[1].sharex(axes[0])
    axes[1].sharey(axes[0])
    axes[0].update_datalim(drawn[1])
    axes[0].autoscale()
    return axes


def plot_differences(result: MatchResult, population: Any, *, axes: Any = None) -> Any:
    """Where a matched population differs most (Figure 7): the top markers above, and the top pairs below."""
    tables = result.populations(population)
    ranked = result.differences(population)
    axes = axes_or_new(axes, DIFFERENCES_SIZE, 2, 3)
    for row, top in zip(axes, (ranked[ranked["second"] == ""], ranked[ranked["second"] != ""]), strict=True):
        for ax in row[len(top) :]:
            ax.set_axis_off()
        for ax, (first, second, distance) in zip(row, top.itertuples(index=False), strict=False):
            _overlay(ax, tables, first, second)
            ax.set_title(f"QF {distance:.3f}")
    names = next(each.names for each in result.matches if each is population or population in each.a)
    axes[0][0].figure.suptitle(text(" against ".join(names)))
    axes[0][0].legend([Line2D([], [], color=color) for color in SIDE_COLORS], map(text, result.samples), fontsize=8)
    return axes


def _overlay(ax: Axes, tables: Sequence[pd.DataFrame], first: str, second: str) -> None:
    edges = np.histogram_bin_edges(pd.concat([table[first] for table in tables]), 60)
    for table, color in zip(tables, SIDE_COLORS, strict=True):
        if second:
            some = table.iloc[:: max(1, len(table) // 3000)]
            ax.plot(some[first], some[second], ".", color=color, markersize=2, alpha=0.4, rasterized=True)
        else:
            ax.stairs(100 * np.histogram(table[first], edges)[0] / len(table), edges, color=color)
    ax.set(xlabel=text(first), ylabel=text(second or "percent"))


def _plane(samples: list[Array], names: Sequence[str], typed: Sequence[str] | None) -> tuple[list[Array], list[str]]:
    if typed is not None:
        if len(typed) != 2:
            raise InputError(f"A scatter plot takes two markers, not {len(typed)}.")
        columns = [find_name(name, names, "the match") for name in typed]
        return [each[:, columns] for each in samples], [names[at] for at in columns]
    if len(names) == 1:
        return [np.column_stack([each, np.linspace(0, 100, len(each))]) for each in samples], [
            names[0],
            "percent of file",
        ]
    if len(names) == 2:
        return samples, list(names)
    directions = np.linalg.eigh(np.cov(np.concatenate(samples).T))[1][:, :-3:-1]
    return [each @ directions for each in samples], ["principal component 1", "principal component 2"]
