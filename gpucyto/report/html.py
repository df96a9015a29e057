"""report.html: one file that works offline. Its template, script and styles are in page/."""

import base64
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from gpucyto.engine.arrays import Array
from gpucyto.io.files import PathLike, write_text
from gpucyto.report.canvas import category_colors
from gpucyto.report.node_values import node_radii, node_values
from gpucyto.report.tree_figures import FOLD_COLORS, MEDIAN_COLORS
from gpucyto.workflows.result import SpadeResult

PAGE = Path(__file__).with_name("page")


def write_report(result: SpadeResult, path: PathLike) -> None:
    """Write the interactive page of a SPADE result. It holds node statistics, and no events."""
    markers, design = result.measured_markers, result.design
    references = [""] * len(result.samples) if design is None else design["reference"].tolist()
    counts = result.counts.to_numpy().T
    data = {
        "samples": result.samples,
        "references": references,
        "markers": markers,
        "positions": result.model.positions.round(3).tolist(),
        "edges": result.edges.tolist(),
        "counts": np.vstack([counts, counts.sum(axis=0)]).tolist(),
        "radii": _packed(node_radii(result)),
        "median": _statistic(result, markers, MEDIAN_COLORS, fold=False),
        "fold": _statistic(result, markers, FOLD_COLORS, fold=True) if any(references) else None,
        "groups": [] if result.groups is None else [[int(node), name] for node, name in result.groups.items()],
        "suggested": result.suggest_groups(min(10, result.k)).tolist(),
        "groupColors": [to_hex(color) for color in category_colors(18)],
    }
    recipe = result.model.recipe
    settings = {name: value for name, value in asdict(result.model.settings).items() if value is not None}
    settings |= {"markers": ", ".join(result.markers)}
    settings |= {"transforms": "; ".join(dict.fromkeys(str(recipe.transforms[name]) for name in result.markers))}
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE), autoescape=True)
    page = templates.get_template("report.html").render(
        data=data,
        settings=settings,
        diagnostics=result.diagnostics.drop(columns="file"),
        script=(PAGE / "report.js").read_text(encoding="utf-8"),
        styles=(PAGE / "report.css").read_text(encoding="utf-8"),
    )
    write_text(Path(path), page)


def _statistic(result: SpadeResult, markers: list[str], colors: str, *, fold: bool) -> dict[str, Any]:
    found = node_values(result, markers, fold=fold)
    return {
        "values": _packed(np.concatenate([found.by_sample, found.pooled[:, None]], axis=1)),
        "limits": found.limits.tolist(),
        "colors": [to_hex(color) for color in colormaps[colors](np.linspace(0, 1, 64))],
    }


def _packed(values: Array) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
