"""Labelling one sample and summarising its nodes, written once for NumPy and CuPy arrays.

On a GPU the sample goes to the card once, and only its labels and small tables come back. On a CPU it is taken in runs
that stay in the cache from their transform to their sums.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpucyto.engine.arrays import Array, array_module, slices, to_host
from gpucyto.engine.backend import Backend
from gpucyto.engine.select import loops_for, some_columns
from gpucyto.engine.threads import thread_map
from gpucyto.preprocess.recipe import Values
from gpucyto.preprocess.scale.curves import Curves
from gpucyto.preprocess.scale.transforms import Transform, apply_transforms, runs_on_device
from gpucyto.stats.summary import Summary

RUN_VALUES = 1 << 19  # on a CPU
DEVICE_RUN_VALUES = 1 << 25
RUNS_TOGETHER = 64  # whose sums are held at a time
EVENTS_PER_REFERENCE = 32  # in a run, so that preparing many references is worth it


class LabelledSample(NamedTuple):
    labels: Array  # 0 outside the gate
    far_events: int
    summary: Summary


class NodeFinder(Protocol):
    """What the pass needs of a SPADE tree."""

    @property
    def references(self) -> Array: ...
    @property
    def reference_markers(self) -> Array: ...
    @property
    def far_distance(self) -> float: ...
    def upsample(self, points: Array, engine: Backend, curves: Curves | None) -> tuple[Array, Array]: ...


def label_sample(sample: Values, nodes: NodeFinder | Array, groups: Array, engine: Backend) -> LabelledSample:
    """`nodes` finds each event's label, or holds it. `groups` is [level, label], as `Grouping.levels` gives it."""
    if engine.takes_device_arrays and runs_on_device(list(sample.transforms.values())):
        try:
            return _label(engine.xp.asarray(sample.linear), sample, nodes, groups, engine)
        except MemoryError:
            pass  # the card then gets only the search, which goes in chunks of any size
    return _label(sample.linear, sample, nodes, groups, engine)


def _label(linear: Array, sample: Values, nodes: NodeFinder | Array, groups: Array, engine: Backend) -> LabelledSample:
    xp = array_module(linear)
    loops = loops_for(linear)
    columns = np.array(list(sample.sample.columns.values()))
    transforms: Sequence[Transform] = list(sample.transforms.values())
    kept = None if sample.kept is None else xp.asarray(sample.kept)
    tree = None if isinstance(nodes, np.ndarray) else nodes
    labels = xp.zeros(len(linear), np.int32) if tree else xp.asarray(np.asarray(nodes, np.int32))
    curves = sample.sample.curves.of_markers(tree.reference_markers) if tree and sample.sample.curves else None

    def label_run(rows: slice) -> tuple[Array, Any]:
        inside = slice(None) if kept is None else kept[rows]
        scaled = apply_transforms(some_columns(linear[rows][inside], columns), transforms)
        if tree is None:
            return loops.moment_sums(scaled, labels[rows][inside], groups.shape[1]), 0
        found, distances = tree.upsample(scaled, engine, curves)
        labels[rows][inside] = found
        return loops.moment_sums(scaled, found, groups.shape[1]), (distances > tree.far_distance).sum()

    run_length = (RUN_VALUES if xp is np else DEVICE_RUN_VALUES) // len(columns)
    runs = list(slices(len(linear), max(run_length, EVENTS_PER_REFERENCE * len(tree.references) if tree else 0)))
    moments = xp.zeros((2, groups.shape[1], len(columns)))
    far_events = xp.zeros((), np.int64)
    for some in slices(len(runs), RUNS_TOGETHER):
        done = thread_map(label_run, runs[some], engine.thread_starter()) if xp is np else map(label_run, runs[some])
        for sums, far in done:
            moments = moments + sums
            far_events = far_events + far

    middles, sizes = loops.middle_values(linear, columns, labels, groups)
    labels = to_host(labels)
    counts = np.bincount(labels, minlength=groups.shape[1])
    return LabelledSample(
        labels, int(far_events), Summary.of(counts, to_host(moments), middles, sizes, groups, transforms)
    )
