"""A run's numbers as the page reads them. It counts nodes, samples and markers from 0."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.plotting.report import numbers, packed
from gpucyto.preprocess.scale.transforms import Transform, apply_transforms
from gpucyto.stats.summary import Statistics
from gpucyto.study.comparison import TITLES, Comparison
from gpucyto.study.embedding import AXES, is_embedded
from gpucyto.study.node_values import narrowest_scale, node_folds, node_medians
from gpucyto.study.run import Run

MISSING = -32768
# Medians are kept to about four digits. So that the file stays small, each of these numbers of them costs one.
FEWER_DIGITS_FROM = (2_000_000, 8_000_000)
CELL_STEPS = 127  # that a cell's value is rounded to. The next number stands for a marker that was not measured.
UMAP_STEPS = 1000
TEST_COLUMNS = ("effect", "low", "high", "p", "q", "before", "after", "n_reference", "n_condition")


def levels_on_page(run: Run) -> list[dict[str, Any]]:
    """The hierarchy, with each name followed by those below it."""
    if run.grouping is None:
        return []
    table = run.levels
    rows = table.index.get_indexer
    cuts = run.model.cuts if run.model else pd.DataFrame(columns=["cell_type", "marker", "value"])
    cuts = cuts.assign(marker=cuts["marker"].map(run.measured_markers.index))
    return [
        {
            "name": name,
            "nodes": [int(node) - 1 for node in run.grouping.members[name]],
            "parent": int(parent),
            "isLeaf": name in run.grouping.leaves,
            "stability": stability,
            "samples": samples,
            "cuts": cuts.loc[cuts["cell_type"] == name, ["marker", "value"]].to_dict("records"),
        }
        for name, parent, stability, samples in zip(
            table.index, rows(table["parent"]), numbers(table["stability"]), numbers(table["samples"]), strict=True
        )
    ]


def markers_on_page(run: Run) -> dict[str, Any]:
    """Each marker's tables are [sample, row], where the rows are the nodes and then the levels."""
    kinds = dict.fromkeys(run.signalling_markers, "other") | dict.fromkeys(run.markers, "tree")
    transforms = {name: _transform(run, name) for name in run.measured_markers}
    distinct = list(dict.fromkeys(transforms.values()))
    lost_digits = sum(len(transforms) * run.counts.size >= limit for limit in FEWER_DIGITS_FROM)
    tables = [run.node_statistics, *([_level_table(run)] if run.grouping else [])]
    raw_shifts = np.concatenate([_raw_shifts(table, transforms) for table in tables], axis=2)

    def describe(name: str, raw_shift: Array) -> dict[str, Any]:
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
            "transform": distinct.index(transforms[name]),
            "limits": limits.tolist(),
            "changeLimits": (folds[0].limits if folds else limits).tolist(),
            "step": 10.0**exponent,
            "digits": max(-exponent - (not lost_digits), 0),
            "medians": _in_steps(medians, 10.0**exponent),
            "rawShifts": _in_steps(np.nan_to_num(raw_shift.astype(np.float32)), 10.0**exponent),
            "changes": _in_steps(changes, 10.0**exponent),
        }

    return {
        "markers": [describe(name, shift) for name, shift in zip(transforms, raw_shifts, strict=True)],
        "transforms": [_way_back(transform) for transform in distinct],
        "rawDigits": 2 if lost_digits else 3,
    }


def _level_table(run: Run) -> Statistics:
    table = run.level_statistics
    places = run.hierarchy.index.get_indexer(table["group"][: len(run.hierarchy)])
    rows = np.arange(len(table)).reshape(len(run.samples), -1)[:, places.argsort()]
    return Statistics.of(table.iloc[rows.ravel()], len(run.samples))


def _raw_shifts(table: Statistics, transforms: Mapping[str, Transform]) -> Array:
    """[marker, sample, row]: how far the raw median, once transformed, lies from the median of transformed values.

    The two differ only between the middle cells of a small node, so this takes far less room than the raw medians.
    """
    shifts = []
    for part in table.parts():
        raw = np.ascontiguousarray(part[[f"raw_median_{name}" for name in transforms]], np.float32)
        medians = part[[f"median_{name}" for name in transforms]].to_numpy(np.float32)
        shifts.append((apply_transforms(np.nan_to_num(raw), list(transforms.values())) - medians).astype(np.float16))
    return np.concatenate(shifts).T.reshape(len(transforms), table.samples, -1)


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


def cells_on_page(run: Run) -> dict[str, Any] | None:
    """They are sorted by node and value, so that their order tells nothing of their samples."""
    if run.cells is None or run.cells.empty:
        return None
    names = [name for name in run.measured_markers if name in run.cells.columns.drop(["sample", "node"])]
    values = run.cells[names].to_numpy(np.float32)
    low, high = np.nan_to_num(pd.DataFrame(values).quantile([0.0005, 0.9995]).to_numpy())
    high = np.maximum(high, low + narrowest_scale(run))
    steps = np.nan_to_num((np.clip((values - low) / (high - low), 0, 1) * CELL_STEPS).round(), nan=CELL_STEPS + 1)
    nodes = run.cells["node"].to_numpy() - 1
    order = np.lexsort([*steps.astype(np.uint8).T, nodes])
    umap = None
    if is_embedded(run):
        places = run.cells[AXES].to_numpy()[order]
        umap = packed((UMAP_STEPS * (places - places.min(axis=0)) / np.ptp(places, axis=0)).T.round().astype(np.int16))
    return {
        "markers": [run.measured_markers.index(name) for name in names],
        "limits": np.column_stack([low, high]).tolist(),
        "steps": CELL_STEPS,
        "nodes": packed(nodes[order].astype(np.int32)),
        "values": packed(steps[order].T.astype(np.uint8)),
        "umap": umap,
        "umapSteps": UMAP_STEPS,
    }


def comparison_on_page(run: Run, comparison: Comparison) -> dict[str, Any]:
    """A test is of one `row` and one `measure`: the abundance, a marker's median, or a share of positive cells."""
    contrast, tested = comparison.contrast, comparison.tested
    if comparison.run.graph.name != run.graph.name or comparison.run.samples != run.samples:
        raise InputError(f'The comparison "{contrast}" is of another run.')
    labels = tested.counts.index
    nodes = [{"name": f"node {node}", "nodes": [node - 1], "isNode": True} for node in labels if tested.by_node]

    def measure(name: str, unit: str, values: Array) -> dict[str, Any]:
        return {"name": name, "unit": unit, "marker": None, "values": packed(values.astype(np.float32))}

    markers = comparison.markers["marker"].unique().tolist()
    expressions = comparison.positive["marker"].unique().tolist()
    measures = [
        measure("abundance", TITLES[tested.of], tested.abundances()),
        *({"name": name, "unit": "transformed median", "marker": run.measured_markers.index(name)} for name in markers),
        *(measure(name, "percent positive", 100 * np.divide(*tested.positives(name))) for name in expressions),
    ]
    parts = [
        comparison.abundance.assign(measure=0),
        comparison.markers.assign(measure=1 + pd.Index(markers).get_indexer(comparison.markers["marker"])),
        comparison.positive.assign(
            measure=1 + len(markers) + pd.Index(expressions).get_indexer(comparison.positive["marker"])
        ),
    ]
    sides = {"percent_reference": "before", "median_reference": "before"}
    sides |= {"percent_condition": "after", "median_condition": "after"}
    table = pd.concat([part.rename(columns=sides) for part in parts if len(part)])
    table["row"] = labels.get_indexer(table[comparison.key])
    return {
        "model": str(contrast),
        "notes": comparison.notes,
        "by": contrast.by,
        "reference": contrast.reference,
        "levels": contrast.levels,
        "rows": nodes or levels_on_page(comparison.run),
        "measures": measures,
        "leastEvents": tested.least_events,
        "samples": run.diagnostics.index.get_indexer(tested.samples).tolist(),
        "subjects": pd.factorize(contrast.samples["subject"], sort=True)[0].tolist(),  # numbers, which name nobody
        "conditions": [
            [name, {column: numbers(own[column]) for column in ("row", "measure", *TEST_COLUMNS)}]
            for name, own in table.groupby("condition", sort=False)
        ],
    }
