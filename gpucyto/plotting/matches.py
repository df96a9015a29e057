"""Drawing the scores, events and differences of two matched samples."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from gpucyto.engine.arrays import Array
from gpucyto.plotting.canvas import Page, label_ticks, text

SCORES_PAGE = Page(8, 7)
PAIR_PAGE = Page(11, 5.5, columns=2)
DIFFERENCES_PAGE = Page(12, 7, rows=2, columns=3)
MARKS = {"match": "#1b9e3e", "split": "#8e44ad", "doubtful": "#f39c12", "refused": "#d62728"}
SIDE_COLORS = ("#1f77b4", "#ff7f0e")
BACKGROUND = (0.83, 0.83, 0.83, 1.0)
SMALLER_MATCHES = (0.65, 0.65, 0.65, 1.0)
MOST_NAMED = 20
OVERLAID_EVENTS = 3000


class Scatter(NamedTuple):
    """One sample's events in a plane."""

    title: str
    points: Array
    codes: Array  # each event's population from 1, or 0 for background
    names: Sequence[Any]  # of the populations
    colors: Sequence[Any]


def draw_scores(ax: Axes, scores: pd.DataFrame, marks: Iterable[tuple[Any, Any, str]], samples: Sequence[str]) -> None:
    """Each mark is a row's name, a column's name, and one of MARKS. Doubtful ones are dotted."""
    image = ax.imshow(scores, "Blues_r", vmin=0, aspect="auto")
    if max(scores.shape) <= MOST_NAMED:
        for (row, column), score in np.ndenumerate(scores.to_numpy()):
            shade = "white" if score < 0.4 * image.get_clim()[1] else "black"
            ax.text(column, row, f"{score:.2f}", ha="center", va="center", fontsize=8, color=shade)
    width = min(3, 60 / max(scores.shape))
    for a, b, kind in marks:
        corner = (scores.columns.get_loc(b) - 0.45, scores.index.get_loc(a) - 0.45)
        ax.add_patch(
            Rectangle(corner, 0.9, 0.9, fill=False, edgecolor=MARKS[kind], linewidth=width, linestyle=_dashes(kind))
        )
    label_ticks(ax, scores.columns, scores.index)
    ax.set(ylabel=text(samples[0]), xlabel=text(samples[1]))
    keys = [Line2D([], [], color=color, linewidth=3, linestyle=_dashes(kind)) for kind, color in MARKS.items()]
    ax.legend(keys, list(MARKS), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(MARKS), frameon=False)
    ax.figure.colorbar(image, ax=ax, label="QF distance")


def _dashes(kind: str) -> Literal["-", ":"]:
    return ":" if kind == "doubtful" else "-"


def draw_pair(axes: Any, samples: Sequence[Scatter], axis_names: Sequence[str]) -> None:
    for ax, sample in zip(axes, samples, strict=True):
        _draw_events(ax, sample)
        ax.set(title=text(sample.title), xlabel=text(axis_names[0]), ylabel=text(axis_names[1]))
    axes[1].sharex(axes[0])
    axes[1].sharey(axes[0])
    axes[0].update_datalim(samples[1].points)
    axes[0].autoscale()


def _draw_events(ax: Axes, sample: Scatter) -> None:
    """All the events of one colour are drawn together, so the time does not grow with the number of populations."""
    colors = [BACKGROUND, *(tuple(color) for color in sample.colors)]
    present = dict.fromkeys(colors[code] for code in np.unique(sample.codes))
    for color in sorted(present, key=lambda color: color not in (BACKGROUND, SMALLER_MATCHES)):  # greys underneath
        has_color = np.array([own == color for own in colors])[sample.codes]
        ax.plot(*sample.points[has_color].T, ".", color=color, markersize=1.5, alpha=0.5, rasterized=True)
    if len(sample.names) <= MOST_NAMED:
        for code in np.unique(sample.codes[sample.codes > 0]):
            x, y = np.median(sample.points[sample.codes == code], axis=0)
            box = {"facecolor": "white", "edgecolor": colors[code], "alpha": 0.85, "boxstyle": "round"}
            ax.text(x, y, text(sample.names[code - 1]), fontsize=8, ha="center", bbox=box)


def draw_differences(
    axes: Any, events: Sequence[pd.DataFrame], ranked: pd.DataFrame, title: str, samples: Sequence[str]
) -> None:
    """The first row of axes shows the top single markers of `ranked`, and the second its top pairs."""
    is_single = ranked["second"] == ""
    for row, top in zip(axes, (ranked[is_single], ranked[~is_single]), strict=True):
        for ax in row[len(top) :]:
            ax.set_axis_off()
        for ax, (first, second, distance) in zip(row, top.itertuples(index=False), strict=False):
            _overlay(ax, events, first, second)
            ax.set_title(f"QF {distance:.3f}")
    axes[0][0].figure.suptitle(text(title))
    axes[0][0].legend([Line2D([], [], color=color) for color in SIDE_COLORS], map(text, samples), fontsize=8)


def _overlay(ax: Axes, tables: Sequence[pd.DataFrame], first: str, second: str) -> None:
    shown = [table[[first, second] if second else [first]] for table in tables]
    tables = [table[np.isfinite(table).all(axis=1)] for table in shown]
    edges = np.histogram_bin_edges(pd.concat([table[first] for table in tables]), 60)
    for table, color in zip(tables, SIDE_COLORS, strict=True):
        if second:
            some = table.iloc[:: max(1, len(table) // OVERLAID_EVENTS)]
            ax.plot(some[first], some[second], ".", color=color, markersize=2, alpha=0.4, rasterized=True)
        else:
            ax.stairs(100 * np.histogram(table[first], edges)[0] / len(table), edges, color=color)
    ax.set(xlabel=text(first), ylabel=text(second or "percent"))
