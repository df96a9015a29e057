"""What all figures share."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpucyto.engine.arrays import Array
from gpucyto.errors import check_choice
from gpucyto.io.files import writing

FORMATS = ("png", "pdf", "svg")
ABSENT = "#d4d4d4"
_TAB20 = colormaps["tab20"](np.r_[0:14:2, 16:20:2, 1:14:2, 17:20:2])  # strong ones first, and no grey


def text(name: object) -> str:
    """A user's text, which Matplotlib must not take for mathematics."""
    return str(name).replace("$", r"\$")


def category_colors(count: int) -> Array:
    return _TAB20[np.arange(count) % len(_TAB20)]


def axes_or_new(ax: Any, size: tuple[float, float], rows: int = 1, columns: int = 1) -> Any:
    """The caller's axes, or new ones in a pyplot figure, which a notebook then shows."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(rows, columns, figsize=size, layout="constrained")[1]


def new_axes(size: tuple[float, float], rows: int = 1, columns: int = 1) -> Any:
    """Axes for a file, which need no window and no pyplot."""
    return Figure(figsize=size, layout="constrained").subplots(rows, columns)


def new_grid(size: tuple[float, float], rows: int, columns: int) -> Any:
    """The same for panels without ticks, which a fixed layout draws in half the time."""
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.1 / size[1], "top": 1 - 0.4 / size[1], "wspace": 0.02}
    return Figure(figsize=size).subplots(rows, columns, gridspec_kw=margins)


def label_ticks(ax: Axes, columns: Any, rows: Any, most: int = 60) -> None:
    """Name the cells of an image, skipping some where there are many."""
    for axis, names, rotation in ((ax.xaxis, columns, 90), (ax.yaxis, rows, 0)):
        step = -(-len(names) // most)
        axis.set_ticks(
            range(0, len(names), step), [text(name) for name in names[::step]], fontsize=8, rotation=rotation
        )


def save(axes: Any, path: Path) -> None:
    kind = check_choice(f"The format of {path}", path.suffix[1:].lower(), FORMATS)
    with writing(path) as file:
        figure = np.ravel(axes)[0].figure
        figure.savefig(file, format=kind, dpi=min(130, 2600 / figure.get_figwidth()))
