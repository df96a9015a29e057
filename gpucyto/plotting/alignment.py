"""Drawing each marker by batch, before and after alignment."""

import math
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from gpucyto.plotting.canvas import Page, category_colors, save, text
from gpucyto.preprocess.alignment.view import AlignmentView

MOST_MARKERS = 48


def write_alignment(view: AlignmentView, path: Path) -> None:
    """A panel for each marker. Heights are roots of shares, with the batches as measured above the aligned ones."""
    markers = list(view.moves.columns[:MOST_MARKERS])
    columns = min(len(markers), max(4, math.ceil(math.sqrt(1.5 * len(markers)))))
    rows = math.ceil(len(markers) / columns)
    axes = np.ravel(Page(2.3 * columns + 2.4, 1.9 * rows + 0.8, rows, columns).grid_for_file(left=0.6, right=1.8))
    colors = category_colors(len(view.shown))
    for at, (ax, marker) in enumerate(zip(axes, markers, strict=False)):
        middles = (view.edges[at, 1:] + view.edges[at, :-1]) / 2
        heights = np.sqrt(view.shares[:, :, at])
        reach = 1.05 * max(heights[:, :, 1:].max(), heights.max() / 3)  # a mass cytometer's zeros are cut off
        for floor, own in zip((1, 0), heights, strict=True):
            lines = [np.column_stack([middles, floor + 0.95 * np.minimum(height / reach, 1)]) for height in own]
            ax.add_collection(LineCollection(lines, colors=list(colors), linewidths=0.9))
        ax.axhline(1, color="#888888", linewidth=0.5)
        ax.set(xlim=view.edges[at, [0, -1]], ylim=(0, 2), yticks=[])
        if at % columns == 0:
            ax.set_yticks([1.5, 0.5], ["before", "after"])
        ax.set_title(text(marker), fontsize=9, y=1)
        ax.locator_params(axis="x", nbins=4)
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right", "left"]].set_visible(False)
    for ax in axes[len(markers) :]:
        ax.set_axis_off()
    keys = [Line2D([], [], color=color) for color in colors]
    title = (
        "batch" if len(view.shown) == len(view.moves) else f"{len(view.shown)} of {len(view.moves):,},\nwhich move most"
    )
    axes[0].figure.legend(
        keys, [text(name[:22]) for name in view.shown], loc="center right", title=title, fontsize=8, frameon=False
    )
    save(axes, path)
