"""What all figures share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from PIL import Image

from gpucyto.engine.arrays import Array
from gpucyto.engine.threads import meanwhile
from gpucyto.errors import check_choice
from gpucyto.io.files import writing
from gpucyto.options import ImageFormat

ABSENT = "#d4d4d4"
MOST_TICKS = 60
DOTS_PER_INCH = 130
MOST_DOTS = 2600  # across a figure
_TAB20 = colormaps["tab20"](np.r_[0:14:2, 16:20:2, 1:14:2, 17:20:2])  # strong ones first, and no grey
DISTINCT_COLORS = len(_TAB20)  # `category_colors` then repeats


class Page(NamedTuple):
    """A figure's size in inches, and its grid of axes."""

    width: float
    height: float
    rows: int = 1
    columns: int = 1

    def axes_or_new(self, given: Any) -> Any:
        """The caller's axes, or new ones in a pyplot figure, which a notebook then shows."""
        if given is not None:
            return given
        from matplotlib import pyplot

        return pyplot.subplots(self.rows, self.columns, figsize=(self.width, self.height), layout="constrained")[1]

    def for_file(self) -> Any:
        """Axes that need no window and no pyplot."""
        return Figure(figsize=(self.width, self.height), layout="constrained").subplots(self.rows, self.columns)

    def grid_for_file(self, *, left: float = 0.75, right: float = 0.1, top: float = 0.35, between: float = 0.55) -> Any:
        """The same for many panels, which fixed margins draw in half the time. These are in inches."""
        margins = {"left": left / self.width, "right": 1 - right / self.width, "bottom": 0.6 / self.height}
        spacing = {
            "top": 1 - top / self.height,
            "wspace": left / 3,  # of a panel's width: about as much room for its ticks
            "hspace": between / (self.height / self.rows - between),
        }
        return Figure(figsize=(self.width, self.height)).subplots(
            self.rows, self.columns, gridspec_kw=margins | spacing
        )

    def bare_for_file(self) -> Any:
        """The same for panels without ticks."""
        margins = {"left": 0.01, "right": 0.99, "bottom": 0.1 / self.height, "top": 1 - 0.4 / self.height}
        figure = Figure(figsize=(self.width, self.height))
        return figure.subplots(self.rows, self.columns, gridspec_kw=margins | {"wspace": 0.02})


def text(name: object) -> str:
    """A user's text, which Matplotlib must not take for mathematics."""
    return str(name).replace("$", r"\$")


def category_colors(count: int) -> Array:
    return _TAB20[np.arange(count) % DISTINCT_COLORS]


def discs(ax: Axes, centers: Array, radii: Array, **style: Any) -> EllipseCollection:
    """Circles whose sizes are in data units."""
    diameters = 2 * radii
    circles = EllipseCollection(
        diameters, diameters, 0, units="xy", offsets=centers, offset_transform=ax.transData, **style
    )
    ax.add_collection(circles, autolim=False)
    return circles


def with_gaps(lines: Array) -> Array:
    """From [line, point, axis], one line with gaps, since each line has a cost of its own."""
    return np.pad(lines, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)


def label_ticks(ax: Axes, columns: Any, rows: Any) -> None:
    """Name the cells of an image, skipping some where there are many."""
    for axis, names, rotation in ((ax.xaxis, columns, 90), (ax.yaxis, rows, 0)):
        step = -(-len(names) // MOST_TICKS)
        labels = [text(name) for name in names[::step]]
        axis.set_ticks(range(0, len(names), step), labels, fontsize=8, rotation=rotation)


def save(axes: Any, path: Path) -> None:
    """Write the axes' figure."""
    start_saving(axes, path)()


def start_saving(axes: Any, path: Path) -> Callable[[], None]:
    """Draw the axes' figure. Returns a function that waits for its file, since a PNG is compressed on another core."""
    kind = check_choice(f"The format of {path}", path.suffix[1:].lower(), get_args(ImageFormat))
    figure = np.ravel(axes)[0].figure
    dpi = min(DOTS_PER_INCH, MOST_DOTS / figure.get_figwidth())
    if kind != "png":
        with writing(path) as file:
            figure.savefig(file, format=kind, dpi=dpi)
        return lambda: None

    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # once, where `savefig` draws a second time to lay the figure out

    def compress() -> None:
        with writing(path) as file:
            Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(file, "png", dpi=(dpi, dpi))

    return meanwhile(compress)
