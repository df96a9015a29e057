"""Drawing what was read of the samples: where a gate cuts, and each marker's distribution."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator, StrMethodFormatter

from gpucyto.engine.arrays import Array, slices
from gpucyto.plotting.canvas import DISTINCT_COLORS, Page, category_colors, save, text, with_gaps
from gpucyto.preprocess.gates.view import Cut, GateView

KEPT = "#2166ac"
REMOVED = "#bbbbbb"
UNNAMED = "#99999988"
LIMIT = "#cc3311"
BINS = 80
LINEAR_SPAN = 30  # a channel whose values stay within so many times their lower quartile is drawn on a linear axis
MOST_CUTS = 16
MOST_LINES = 100  # in a panel of distributions


def write_gate(view: GateView, path: Path) -> None:
    """A panel for each cut: a histogram with its limits, or a scatter plot of two channels."""
    cuts = view.cuts[:MOST_CUTS]
    columns = min(max(len(cuts), 2), 4)
    rows = max(math.ceil(len(cuts) / columns), 1)
    axes = np.ravel(Page(3.8 * columns, 3.2 * rows + 0.7, rows, columns).for_file())
    for ax, cut in zip(axes, cuts, strict=False):
        (_draw_histogram if len(cut.values) == 1 else _draw_scatter)(ax, cut)
    for ax in axes[len(cuts) :]:
        ax.set_axis_off()
    figure = axes[0].figure
    figure.suptitle(text(textwrap.fill(view.gate, 45 * columns, max_lines=2)), fontsize=10)
    keys = [Line2D([], [], color=color, linewidth=6) for color in (KEPT, REMOVED)]
    figure.legend(keys, ["kept", "gated out"], loc="outside lower center", ncols=2, frameon=False)
    save(axes, path)


def _draw_histogram(ax: Axes, cut: Cut) -> None:
    [(name, values)] = cut.values.items()
    edges = _scale_axis(ax, "x", name, values, cut.limits)
    shown = [np.clip(values[cut.states == state], edges[0], edges[-1]) for state in (1, 0)]
    kept, removed = (np.histogram(each, edges)[0] for each in shown)
    ax.stairs(kept + removed, edges, fill=True, color=REMOVED)
    ax.stairs(kept, edges, fill=True, color=KEPT)
    for limit in cut.limits:
        ax.axvline(limit, color=LIMIT, linewidth=1)
    ax.set_title(text(cut.title), fontsize=10)
    ax.set_ylabel("events shown")


def _draw_scatter(ax: Axes, cut: Cut) -> None:
    (x_name, xs), (y_name, ys) = cut.values.items()
    _scale_axis(ax, "x", x_name, xs)
    _scale_axis(ax, "y", y_name, ys)
    for state, color in ((0, REMOVED), (1, KEPT)):
        shown = cut.states == state
        ax.plot(
            xs[shown],
            ys[shown],
            ".",
            color=color,
            markersize=max(1.5, 200 / math.sqrt(len(xs) + 1000)),
            markeredgewidth=0,
            rasterized=True,
        )
    ax.set_title(text(cut.title), fontsize=10)


def _scale_axis(ax: Axes, which: str, name: str, values: Array, limits: Sequence[float] = ()) -> Array:
    """Linear or arcsinh, with its ticks in linear units, as a gate has them. Returns the edges of even bins."""
    known = np.append(values[np.isfinite(values)], limits).astype(np.float64)
    low, quartile, high = np.quantile(known if len(known) else [0], [0.001, 0.25, 0.999])
    low = min([low, *limits])
    high = max([high, *limits, low + 1e-6 * (abs(low) + 1)])
    axis = ax.xaxis if which == "x" else ax.yaxis
    if high < 20 or high < LINEAR_SPAN * quartile:
        edges = np.linspace(low, high, BINS + 1)
        axis.set_major_locator(MaxNLocator(4))
    else:
        width = 10.0 ** math.ceil(math.log10(max(high, -low) / 10**3.5))
        edges = width * np.sinh(np.linspace(math.asinh(low / width), math.asinh(high / width), BINS + 1))
        getattr(ax, f"set_{which}scale")("asinh", linear_width=width)
        decades = width * 10.0 ** np.arange(1, 5)
        axis.set_major_locator(FixedLocator([*-decades, 0, *decades]))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(StrMethodFormatter("{x:,.8g}"))
    ax.set(**{f"{which}lim": (edges[0], edges[-1]), f"{which}label": text(name)})
    ax.tick_params(labelsize=8)
    return edges


def distributions_page(markers: int) -> Page:
    columns = math.ceil(math.sqrt(1.5 * markers))
    rows = math.ceil(markers / columns)
    return Page(2.3 * columns + 3, max(1.9 * rows + 0.6, 3), rows, columns)


def draw_distributions(axes: Any, table: pd.DataFrame, markers: Sequence[str], flags: pd.Series) -> None:
    """A cumulative curve per sample and marker, from its percentiles. Among many samples, the flagged have colours."""
    named = flags.index if len(flags) <= DISTINCT_COLORS else flags.index[flags != ""][:DISTINCT_COLORS]
    colors = dict(zip(named, map(tuple, category_colors(len(named))), strict=True))
    percents = [int(column[1:]) for column in table.columns[2:]]
    by_marker = table.groupby("marker")
    for ax, marker in zip(np.ravel(axes), markers, strict=False):
        own = by_marker.get_group(marker)
        values = own.iloc[:, 2:].to_numpy()
        curves = np.stack([values, np.broadcast_to(percents, values.shape)], axis=2)
        is_named = own["sample"].isin(named).to_numpy()
        unnamed = curves[~is_named]
        others = [with_gaps(unnamed[some]) for some in slices(len(unnamed), math.ceil(len(unnamed) / MOST_LINES))]
        inks = [UNNAMED] * len(others) + [colors[name] for name in own["sample"][is_named]]
        ax.add_collection(LineCollection([*others, *curves[is_named]], colors=inks, linewidths=0.9))
        ax.autoscale_view()
        ax.set_title(text(marker), fontsize=9, y=1)
        ax.set(ylim=(0, 100), yticks=[0, 100])
        ax.xaxis.set_major_locator(MaxNLocator(3))
        place = ax.get_subplotspec()
        ax.tick_params(labelsize=7, labelleft=place is None or place.is_first_col())
    for ax in np.ravel(axes)[len(markers) :]:
        ax.set_axis_off()
    figure = np.ravel(axes)[0].figure
    figure.supxlabel("transformed value", fontsize=9)
    figure.supylabel("percent of events below", fontsize=9)
    labels = [f"{name}\n({flags[name]})" if flags[name] else name for name in named]
    keys = [Line2D([], [], color=color) for color in colors.values()]
    if len(named) < len(flags):
        labels.append("not flagged" if flags.astype(bool).sum() == len(named) else "other samples")
        keys.append(Line2D([], [], color=UNNAMED, alpha=1))
    figure.legend(keys, map(text, labels), loc="upper right", fontsize=7, frameon=False)
