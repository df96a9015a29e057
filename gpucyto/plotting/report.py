"""report.html: one file that works offline. Its template, script and styles are in page/."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from gpucyto.engine.arrays import Array
from gpucyto.io.files import write_text
from gpucyto.plotting.canvas import category_colors

PAGE = Path(__file__).with_name("page")


def write_page(path: Path, data: Mapping[str, Any], settings: Mapping[str, Any], diagnostics: pd.DataFrame) -> None:
    """`data` is what the script reads. The other two are shown as tables."""
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE), autoescape=True)
    page = templates.get_template("report.html").render(
        data={**data, "groupColors": [to_hex(color) for color in category_colors(18)]},
        settings=settings,
        diagnostics=diagnostics,
        script=(PAGE / "report.js").read_text(encoding="utf-8"),
        styles=(PAGE / "report.css").read_text(encoding="utf-8"),
    )
    write_text(path, page)


def packed(values: Array) -> str:
    """Float32 in base64, which the script unpacks far faster than it could parse numbers."""
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def color_ramp(name: str) -> list[str]:
    return [to_hex(color) for color in colormaps[name](np.linspace(0, 1, 64))]
