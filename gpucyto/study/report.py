"""The interactive page of a run."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.options import Default, PathLike
from gpucyto.plotting.report import numbers, packed, write_page
from gpucyto.plotting.trees import WEAK_SUPPORT, names_on_page
from gpucyto.preprocess.design_roles import batch_column, one_spelling, values_of
from gpucyto.study.comparison import FOUND_BELOW, Comparison
from gpucyto.study.node_values import TINY_PERCENT, named_groups, narrowest_scale, node_radii, tree_shape
from gpucyto.study.report_data import cells_on_page, comparison_on_page, levels_on_page, markers_on_page
from gpucyto.study.run import Run
from gpucyto.study.stored import RunLike, as_run

SMALLEST_GROUP = 3  # of the samples that share a value in a column of the design
SHOWN_DIAGNOSTICS = {
    "events": "events",
    "gate_percent": "in gate, %",
    "far_percent": "far, %",
    "brightness": "brightness",
}


@documented
def write_report(result: RunLike, path: PathLike, comparisons: Sequence[Comparison] = ()) -> None:
    """Write the interactive page of a run: one file that works offline. Its cells are rounded, and name no sample.

    Parameters
    ----------
    {result}
    path
        The HTML file to write.
    comparisons
        Results of `compare` on this run, to show beside the tree.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(samples=2, events=1000).samples, k=20)
    >>> gc.write_report(result, "report.html")
    """
    run = as_run(result)
    comparisons = [comparisons] if isinstance(comparisons, Comparison) else comparisons
    counts = run.counts.to_numpy().T
    references = run.design["reference"] if run.design is not None else pd.Series("", run.samples)
    groups = "" if run.groups is None else run.groups.to_csv()
    data = {
        "name": run.name or ("SPADE run" if run.model else "Matched batch"),
        "key": f"{run.graph.name} {zlib.crc32(groups.encode())}",  # under which a browser keeps its groups
        "tree": run.graph.name,
        "samples": run.samples,
        "references": run.diagnostics.index.get_indexer(references).tolist(),
        "design": _design(run, comparisons),
        "batches": _batches(run),
        "diagnostics": _diagnostics(run),
        "positions": run.graph.positions.round(3).tolist(),
        "edges": np.column_stack([run.edges - 1, run.support < WEAK_SUPPORT]).tolist(),
        "counts": packed(np.vstack([counts, counts.sum(axis=0)]).astype(np.int32)),
        "radii": packed((1000 * node_radii(run)).round().astype(np.int16)),
        "levels": levels_on_page(run),
        "names": run.grouping and names_on_page(tree_shape(run, None), named_groups(run, run.grouping)),
        "totals": [*run.totals.tolist(), int(run.totals.sum())],
        "suggested": (run.suggest_groups() if run.model else run.populations.index).tolist(),
        **markers_on_page(run),
        "cells": cells_on_page(run),
        "comparisons": [comparison_on_page(run, comparison) for comparison in comparisons],
        "leastEvents": Default.least_events,
        "leastChange": narrowest_scale(run) / 2,
        "tinyPercent": TINY_PERCENT,
        "background": float(run.graph.background),
        "foundBelow": FOUND_BELOW,
    }
    write_page(Path(path), data, _applied(run))


def _design(run: Run, comparisons: Sequence[Comparison]) -> dict[str, list[str]]:
    """Only columns that a test used, or that put samples in groups: the page is mailed, and others may name patients.

    A comparison may have been made with another design than the run's.
    """
    design = pd.DataFrame(index=run.samples) if run.design is None else run.design.drop(columns="reference")
    design = design[[name for name in design if values_of(design[name]).value_counts().min() >= SMALLEST_GROUP]]
    for contrast in (comparison.contrast for comparison in comparisons):
        levels = contrast.samples["level"].reindex(run.samples)
        design = design.assign(**{contrast.by: levels.fillna(design.get(contrast.by, ""))})
    return {name: one_spelling(column).tolist() for name, column in design.items()}


def _batches(run: Run) -> list[dict[str, Any]]:
    """Each one's number of samples, and the markers that alignment moved furthest."""
    if run.design is None or not (column := batch_column(run.design)):
        return []
    moves = pd.DataFrame() if run.alignment is None else run.alignment
    batches = []
    for name, samples in values_of(run.design[column]).value_counts(sort=False).items():
        furthest = moves.loc[name].sort_values(key=abs, ascending=False).head(3) if name in moves.index else {}
        moved = ", ".join(f"{marker} {move:+.2f}" for marker, move in furthest.items())
        batches.append({"name": name, "samples": samples, "moved": moved})
    return batches


def _diagnostics(run: Run) -> dict[str, list[Any]]:
    shown = {
        title: numbers(run.diagnostics[name]) for name, title in SHOWN_DIAGNOSTICS.items() if name in run.diagnostics
    }
    return shown | {"flags": run.diagnostics["flags"].tolist()}


def _applied(run: Run) -> dict[str, str]:
    recipe = run.recipe
    by_transform = defaultdict(list)
    for marker in run.markers:
        by_transform[str(recipe.transforms[marker])].append(marker)
    by_reason = defaultdict(list)
    for name, reason in recipe.left_out.items():
        if name not in run.signalling_markers:
            by_reason[reason].append(name)
    settings = (
        {name.replace("_", " "): value for name, value in asdict(run.model.settings).items()} if run.model else {}
    )
    compensated = run.diagnostics.get("compensation", pd.Series(dtype=str)).value_counts()
    applied = {
        "Markers": "; ".join(f"{', '.join(markers)} ({transform})" for transform, markers in by_transform.items()),
        "Only measured": ", ".join(run.signalling_markers),
        "Compensation": "; ".join(f"{how} ({count:,} of {len(run.samples):,})" for how, count in compensated.items()),
        "Gate": str(recipe.gate or "none"),
        "Left out": "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()),
        "SPADE": ", ".join(f"{name} {value}" for name, value in settings.items() if value is not None),
    }
    return {name: text for name, text in applied.items() if text}
