"""What the interactive page shows of a run. The page counts nodes, samples and markers from 0."""

import math
import statistics
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.options import Default, PathLike
from gpucyto.plotting.report import packed, write_page
from gpucyto.plotting.trees import WEAK_SUPPORT, names_on_page
from gpucyto.preprocess.design_roles import one_spelling, values_of
from gpucyto.preprocess.scale.transforms import Transform, apply_transforms
from gpucyto.study.comparison import FOUND_BELOW, Comparison
from gpucyto.study.node_values import narrowest_scale, node_folds, node_medians, node_radii, tree_shape
from gpucyto.study.run import Run
from gpucyto.study.stored import RunLike, as_run

MISSING = -32768
SMALLEST_GROUP = 3  # of the samples that share a value in a column of the design
# Medians are kept to about four digits. So that the file stays small, each of these numbers of them costs one.
FEWER_DIGITS_FROM = (2_000_000, 8_000_000)
SHOWN_DIAGNOSTICS = {
    "events": "events",
    "gate_percent": "in gate, %",
    "far_percent": "far, %",
    "brightness": "brightness",
}


@documented
def write_report(result: RunLike, path: PathLike, comparisons: Sequence[Comparison] = ()) -> None:
    """Write the interactive page of a run: one file that works offline, and holds no events.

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
    populations = _populations(run)
    transforms = list(dict.fromkeys(_transform(run, name) for name in run.measured_markers))
    size = len(run.measured_markers) * counts.size
    lost_digits = sum(size >= limit for limit in FEWER_DIGITS_FROM)
    references = run.design["reference"] if run.design is not None else pd.Series("", run.samples)
    groups = "" if run.groups is None else run.groups.to_csv()
    data = {
        "name": run.name or ("SPADE run" if run.model else "Matched batch"),
        "key": f"{run.graph.name} {zlib.crc32(groups.encode())}",  # under which a browser keeps its groups
        "tree": run.graph.name,
        "samples": run.samples,
        "references": run.diagnostics.index.get_indexer(references).tolist(),
        "design": _design(run, comparisons),
        "diagnostics": _diagnostics(run),
        "positions": run.graph.positions.round(3).tolist(),
        "edges": np.column_stack([run.edges - 1, run.support < WEAK_SUPPORT]).tolist(),
        "counts": packed(np.vstack([counts, counts.sum(axis=0)]).astype(np.int32)),
        "radii": packed((1000 * node_radii(run)).round().astype(np.int16)),
        "populations": populations,
        "names": None if run.groups is None else names_on_page(tree_shape(run, None), run.groups),
        "totals": [*run.totals.tolist(), int(run.totals.sum())],
        "suggested": (run.suggest_groups() if run.model else run.populations.index).tolist(),
        "markers": _markers(run, transforms, lost_digits),
        "transforms": [_way_back(transform) for transform in transforms],
        "rawDigits": 2 if lost_digits else 3,
        "comparisons": [_comparison(run, comparison) for comparison in comparisons],
        "leastEvents": Default.least_events,
        "leastChange": narrowest_scale(run) / 2,
        "background": float(run.graph.background),
        "foundBelow": FOUND_BELOW,
    }
    write_page(Path(path), data, _applied(run))


def _populations(run: Run) -> list[dict[str, Any]]:
    if run.groups is None:
        return []
    members = run.groups.groupby(run.groups).groups
    return [
        {"name": name, "nodes": (members[name] - 1).tolist(), "stability": stability if stability >= 0 else None}
        for name, stability in run.populations["stability"].items()
    ]


def _markers(run: Run, transforms: list[Transform], lost_digits: int) -> list[dict[str, Any]]:
    kinds = dict.fromkeys(run.signalling_markers, "other") | dict.fromkeys(run.markers, "tree")
    tables = [run.node_statistics] if run.groups is None else [run.node_statistics, run.statistics_of_groups()]

    def describe(name: str) -> dict[str, Any]:
        limits = node_medians(run, name).limits
        folds = [node_folds(run, name, table) for table in tables if run.has_references]
        medians = np.hstack([table.medians_of(name) for table in tables], dtype=float)
        changes = np.hstack([np.vstack([each.by_sample, each.pooled]) for each in folds] or [np.empty(0)], dtype=float)
        reach = np.fmax.reduce(np.abs(np.append(medians, changes)), initial=narrowest_scale(run))
        exponent = math.ceil(math.log10(reach / -(MISSING + 1)))
        exponent = max(exponent, math.floor(math.log10(narrowest_scale(run) / 500))) + lost_digits
        return {
            "name": name,
            "kind": kinds.get(name, "technical"),
            "transform": transforms.index(_transform(run, name)),
            "limits": limits.tolist(),
            "changeLimits": (folds[0].limits if folds else limits).tolist(),
            "step": 10.0**exponent,
            "digits": max(-exponent - (not lost_digits), 0),
            "medians": _in_steps(medians, 10.0**exponent),
            "changes": _in_steps(changes, 10.0**exponent),
        }

    return [describe(name) for name in run.measured_markers]


def _transform(run: Run, marker: str) -> Transform:
    """A folder of format 1 or 2 has only its tree's recipe, which lacks the markers that later files added."""
    return run.recipe.transforms.get(marker) or statistics.mode(run.recipe.transforms.values())


def _in_steps(values: Array, step: float) -> str:
    return packed(np.nan_to_num((values / step).round(), nan=MISSING).astype(np.int16))


def _way_back(transform: Transform) -> dict[str, Any]:
    """What the page needs to undo a transform. Logicle is nearly a straight line over an arcsinh."""
    if transform.kind == "none":
        return {"name": "as stored"}
    if transform.kind == "arcsinh":
        return {"name": str(transform), "cofactor": transform.parameter}
    cofactor = transform.parameter / 5000
    arcsinhs = np.linspace(-15, 15, 301)
    values = apply_transforms((cofactor * np.sinh(arcsinhs)).astype(np.float32)[:, None], [transform])
    return {"name": str(transform), "cofactor": cofactor, "knots": [values[:, 0].tolist(), arcsinhs.round(1).tolist()]}


def _design(run: Run, comparisons: Sequence[Comparison]) -> dict[str, list[str]]:
    """Only columns that a test used, or that put samples in groups: the page is mailed, and others may name patients.

    A comparison may have been made with another design than the run's.
    """
    design = pd.DataFrame(index=run.samples) if run.design is None else run.design.drop(columns="reference")
    design = design[[name for name in design if values_of(design[name]).value_counts().min() >= SMALLEST_GROUP]]
    for contrast in (comparison.contrast for comparison in comparisons):
        sides = contrast.samples["level"]
        design = design.assign(**{contrast.by: sides.reindex(run.samples).fillna(design.get(contrast.by, ""))})
    return {name: one_spelling(column).tolist() for name, column in design.items()}


def _diagnostics(run: Run) -> dict[str, list[Any]]:
    shown = {
        title: _numbers(run.diagnostics[name]) for name, title in SHOWN_DIAGNOSTICS.items() if name in run.diagnostics
    }
    return shown | {"flags": run.diagnostics["flags"].tolist()}


def _comparison(run: Run, comparison: Comparison) -> dict[str, Any]:
    contrast = comparison.contrast
    if comparison.run.graph.name != run.graph.name or comparison.run.samples != run.samples:
        raise InputError(f'The comparison "{contrast}" is of another run.')
    labels = comparison.percents.index
    if comparison.key == "node":
        rows = [{"name": f"node {node}", "nodes": [node - 1]} for node in labels]
    else:
        rows = _populations(comparison.run)

    abundance = comparison.abundance.assign(marker=None).rename(columns=lambda name: name.removeprefix("percent_"))
    markers = comparison.markers.rename(columns=lambda name: name.removeprefix("median_"))
    places = {name: at for at, name in enumerate(run.measured_markers)}
    table = pd.concat([each for each in (abundance, markers) if len(each)])
    tests = {name: _numbers(table[name]) for name in ("effect", "p", "q", "reference", "condition")}
    tests["row"] = labels.get_indexer(table[comparison.key]).tolist()
    tests["marker"] = [places.get(name) for name in table["marker"]]

    return {
        "title": str(contrast),
        "key": comparison.key,
        "by": contrast.by,
        "reference": contrast.reference,
        "rows": rows,
        "tests": [dict(zip(tests, test, strict=True)) for test in zip(*tests.values(), strict=True)],
    }


def _numbers(values: "Array | pd.Series[float]") -> list[Any]:
    """For JSON, which has no NaN."""
    return [
        None if math.isnan(value) else value if value % 1 == 0 else float(f"{value:.5g}") for value in values.tolist()
    ]


def _applied(run: Run) -> dict[str, str]:
    recipe = run.recipe
    by_transform = defaultdict(list)
    for marker in run.markers:
        by_transform[str(recipe.transforms[marker])].append(marker)
    by_reason = defaultdict(list)
    for name, reason in recipe.left_out.items():
        by_reason[reason].append(name)
    settings = (
        {name.replace("_", " "): value for name, value in asdict(run.model.settings).items()} if run.model else {}
    )
    compensated = run.diagnostics.get("compensation", pd.Series(dtype=str)).value_counts()
    applied = {
        "Markers": "; ".join(f"{', '.join(markers)} ({transform})" for transform, markers in by_transform.items()),
        "Compensation": "; ".join(f"{how} ({count:,} of {len(run.samples):,})" for how, count in compensated.items()),
        "Gate": str(recipe.gate or "none"),
        "Left out": "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items()),
        "SPADE": ", ".join(f"{name} {value}" for name, value in settings.items() if value is not None),
    }
    return {name: text for name, text in applied.items() if text}
