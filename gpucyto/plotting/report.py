"""report.html: one file that works offline. Its template, styles and script modules are in page/."""

import base64
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from gpucyto.engine.arrays import Array
from gpucyto.io.files import writing
from gpucyto.plotting.canvas import DISTINCT_COLORS, category_colors
from gpucyto.plotting.trees import FOLD_COLORS, MEDIAN_COLORS

PAGE = Path(__file__).with_name("page")


def write_page(path: Path, data: Mapping[str, Any], applied: Mapping[str, str]) -> None:
    """`data` is what the script reads, and `applied` is shown as a table.

    An import map holds each module as a data URL, so that the browser links them and nothing needs bundling.
    """
    looks = {
        "groupColors": [to_hex(color) for color in category_colors(DISTINCT_COLORS)],
        "ramps": {"median": _ramp(MEDIAN_COLORS), "change": _ramp(FOLD_COLORS)},
    }
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = templates.get_template("report.html").stream(
        data={**data, **looks},
        applied=applied,
        modules={script.stem: _data_url(script) for script in sorted(PAGE.glob("*/*.js"))},
        styles=(PAGE / "report.css").read_text(encoding="utf-8"),
        licences=(PAGE / "vendor" / "LICENSE").read_text(encoding="utf-8"),
    )
    with writing(path) as file:
        page.dump(file, "utf-8", errors="replace")


def packed(values: Array) -> str:
    """Deflated, in base64. All the low bytes come first, since the high ones hardly vary."""
    little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    planes = little_endian.view(np.uint8).reshape(-1, values.itemsize).T
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # noise has no repeats to search for
    return base64.b64encode(packer.compress(planes.tobytes()) + packer.flush()).decode()


def numbers(values: Any) -> list[float | None]:
    """For JSON, which has no NaN."""
    return [
        None if not math.isfinite(value) else value if value % 1 == 0 else float(f"{value:.5g}")
        for value in values.tolist()
    ]


def _data_url(script: Path) -> str:
    return f"data:text/javascript;base64,{base64.b64encode(script.read_bytes()).decode()}"


def _ramp(name: str) -> list[str]:
    return [to_hex(color) for color in colormaps[name](np.linspace(0, 1, 65))]
