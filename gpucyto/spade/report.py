"""What the interactive page shows of a SPADE result."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gpucyto.options import PathLike
from gpucyto.plotting.report import color_ramp, packed, write_page
from gpucyto.plotting.trees import FOLD_COLORS, MEDIAN_COLORS
from gpucyto.spade.node_values import NodeValues, node_folds, node_medians, node_radii
from gpucyto.spade.tables import SpadeTables


def write_report(result: SpadeTables, path: PathLike, comparisons: Any = ()) -> None:
    """Write the interactive page of a SPADE result: one file that works offline, and holds no events.

    Parameters
    ----------
    result
        A `SpadeResult`.
    path
        The HTML file to write.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(samples=2, events=1000).samples, k=20)
    >>> gc.write_report(result, "report.html")
    """
    markers = result.measured_markers
    references = [""] * len(result.samples) if result.design is None else result.design["reference"].tolist()
    counts = result.counts.to_numpy().T
    data = {
        "samples": result.samples,
        "references": references,
        "markers": markers,
        "positions": result.model.positions.round(3).tolist(),
        "edges": result.edges.tolist(),
        "counts": np.vstack([counts, counts.sum(axis=0)]).tolist(),
        "radii": packed(node_radii(result)),
        "median": _statistic(node_medians(result, markers), MEDIAN_COLORS),
        "fold": _statistic(node_folds(result, markers), FOLD_COLORS) if any(references) else None,
        "groups": [] if result.groups is None else [[int(node), name] for node, name in result.groups.items()],
        "suggested": result.suggest_groups().tolist(),
    }
    write_page(Path(path), data, _settings(result), result.diagnostics.drop(columns="file"))


def _statistic(values: NodeValues, colors: str) -> dict[str, Any]:
    return {
        "values": packed(np.concatenate([values.by_sample, values.pooled[:, None]], axis=1)),
        "limits": values.limits.tolist(),
        "colors": color_ramp(colors),
    }


def _settings(result: SpadeTables) -> dict[str, Any]:
    settings = {name: value for name, value in asdict(result.model.settings).items() if value is not None}
    transforms = dict.fromkeys(str(result.model.recipe.transforms[name]) for name in result.markers)
    return settings | {"markers": ", ".join(result.markers), "transforms": "; ".join(transforms)}
