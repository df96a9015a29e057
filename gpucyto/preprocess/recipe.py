"""The recipe, and its second half: carrying out decisions that have been made. Nothing here guesses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.engine.select import some_columns
from gpucyto.errors import InputError
from gpucyto.io.objects import as_float32
from gpucyto.io.sources import Source
from gpucyto.io.spillover import Spillover
from gpucyto.preprocess.gates.choice import Gate, SampleGate
from gpucyto.preprocess.gates.earlier_run import GivenEvents
from gpucyto.preprocess.gates.expression import Expression, SampleExpression
from gpucyto.preprocess.gates.saved import describe_gate
from gpucyto.preprocess.gates.view import GateView
from gpucyto.preprocess.names.lookup import column_of
from gpucyto.preprocess.scale.compensation import Compensation
from gpucyto.preprocess.scale.curves import Curves
from gpucyto.preprocess.scale.kinds import Scale
from gpucyto.preprocess.scale.transforms import UNCHANGED, Transform, apply_transforms


@dataclass(frozen=True, eq=False)
class Input:
    """One sample, with the decisions that are its own."""

    source: Source
    columns: dict[str, int]  # where each measured marker is, the recipe's markers first
    antibodies: tuple[str, ...]  # the recipe's markers, and this sample's other antibodies
    compensation: Compensation
    is_transformed: bool  # already, so that the recipe's transforms are skipped
    gate: SampleGate | None = None
    expected_share: float = 1.0  # of its events in the gate, going by a few
    fingerprint: str = ""  # of its size, and its markers in those few
    positive: tuple[SampleExpression, ...] = ()  # those of the recipe
    curves: Curves | None = None  # which align the recipe's markers
    aligned_with: str = ""  # the batch whose curves those are


@dataclass(frozen=True, eq=False)
class Values:
    """A sample's events at each step of a recipe."""

    sample: Input
    transforms: dict[str, Transform]  # of each of the sample's measured markers
    stored: Array  # every column, as read
    linear: Array  # the same in float32, compensated
    kept: Array | None  # whether each event is in the gate, if there is one
    markers: tuple[str, ...]  # the recipe's

    @cached_property
    def points(self) -> Array:
        """The recipe's markers in the kept events, transformed and aligned: what distances are measured in."""
        return self[:]

    def __len__(self) -> int:
        """The number of kept events."""
        return len(self.linear if self.kept is None else self._kept_rows)

    def __getitem__(self, rows: slice | Array) -> Array:
        """Some of the points, without the work of transforming the others."""
        points = self.transformed(self.markers, rows)
        return self.sample.curves(points) if self.sample.curves else points

    def in_order(self, order: Array) -> Self:
        """With the columns of its points in another order."""
        sample = replace(self.sample, curves=self.sample.curves and self.sample.curves.of_markers(order))
        return replace(self, sample=sample, markers=tuple(self.markers[place] for place in order))

    def transformed(self, markers: Sequence[str], rows: slice | Array = slice(None)) -> Array:
        """Any markers on the recipe's scale, in the kept events or some of them. They need not be finite."""
        events = self.linear[rows if self.kept is None else self._kept_rows[rows]]
        events = some_columns(events, [self.sample.columns[marker] for marker in markers])
        return apply_transforms(np.ascontiguousarray(events), [self.transforms[marker] for marker in markers])

    @cached_property
    def _kept_rows(self) -> Array:
        assert self.kept is not None
        return np.flatnonzero(self.kept)

    def for_all_events(self, labels: Array) -> Array:
        """From a label for each of the points, one for each event. Those outside the gate get 0."""
        if self.kept is None:
            return labels
        spread = np.zeros(len(self.kept), labels.dtype)
        spread[self.kept] = labels
        return spread

    def column(self, typed: str) -> Any:
        """In all events: one channel as it is stored or, of a table, any column, text too."""
        return column_of(self.sample.source, self.stored, typed)


@dataclass(frozen=True, eq=False)
class Recipe:
    """How samples become numbers. A saved tree stores its recipe, so that later samples are read in the same way."""

    markers: tuple[str, ...]
    transforms: dict[str, Transform]  # of every measured marker
    technical: tuple[str, ...]  # those of them that are not antibodies
    scale: Scale  # what the samples held
    always_transforms: bool  # the user asked to transform samples that passed for transformed
    spillover: Spillover | str  # a matrix, "auto", "file" or "none"
    renamed: dict[tuple[str, str], str]  # the panel's marker for a (channel, marker) of the files
    reasons: dict[str, str] = field(default_factory=dict)  # why the markers and the transforms are these
    left_out: dict[str, str] = field(default_factory=dict)  # why each other column is not among the markers
    gate: Gate | None = None
    positive: dict[str, Expression] = field(default_factory=dict)  # whose passing cells are counted in each node

    def apply(self, sample: Input, *, exact: bool = False, may_keep_none: bool = False) -> Values:
        """Read, compensate, gate and transform a sample. With `exact`, `stored` keeps more digits than float32."""
        values = self._values(sample, sample.source.read(exact=exact))
        if not len(values) and sample.gate and not may_keep_none:
            raise self.keeps_nothing(sample.source)
        if not all_finite(values.linear) and not all_finite(values.points):
            raise self._not_finite(sample, values.stored, values.kept)
        return values

    def glance(self, sample: Input, events: int) -> Array:
        """The markers of about so many events in the gate, transformed and finite, but not aligned."""
        wanted = sample.source.size if isinstance(sample.gate, GivenEvents) else events / sample.expected_share
        values = self._values(sample, sample.source.read_some(math.ceil(wanted)))
        points = values.transformed(self.markers, slice(None, None, max(len(values) // events, 1)))
        return points[np.isfinite(points).all(axis=1)]

    def _values(self, sample: Input, stored: Array) -> Values:
        linear = sample.compensation.apply(as_float32(stored))
        kept = sample.gate.keeps(stored, linear) if sample.gate else None
        return Values(sample, self.transforms_of(sample), stored, linear, kept, self.markers)

    def keeps_nothing(self, owner: object) -> InputError:
        message = f'The gate "{self.gate}" keeps no event of {owner}.'
        if isinstance(self.gate, Expression):
            message += " Its numbers are compensated values on the linear scale, before any transform."
        return InputError(f"{message} To see where it cuts, use gpucyto info with --gate and --plot.")

    def transforms_of(self, sample: Input) -> dict[str, Transform]:
        return {name: UNCHANGED if sample.is_transformed else self.transforms[name] for name in sample.columns}

    def _not_finite(self, sample: Input, stored: Array, kept: Array | None) -> InputError:
        source = sample.source
        needed = {sample.columns[marker] for marker in self.markers} | set(sample.compensation.columns)
        for column in sorted(needed):
            rows = np.flatnonzero(~np.isfinite(stored[:, column]) & (kept is None or kept))
            if len(rows):
                name = source.markers[column] or source.channels[column]
                return InputError(
                    f"{source}: event {rows[0] + 1:,} has no finite value for {name}: it is NaN, infinite, empty "
                    f"or text ({len(rows):,} such in all). Remove those events, or leave that marker out."
                )
        return InputError(f"{source} has values that are too large for float32.")


@dataclass(frozen=True, eq=False)
class Batch:
    """Samples and their recipe. None of their events is in memory."""

    recipe: Recipe
    inputs: tuple[Input, ...]
    gate_view: GateView | None = None

    @property
    def expected_events(self) -> int:
        """In the gate, in all samples together. Only reading them would tell exactly."""
        return sum(math.ceil(each.source.size * each.expected_share) for each in self.inputs)

    @property
    def stored_order(self) -> Array:
        """The places of the recipe's markers in the order of the samples' columns, whatever that of the samples."""
        markers = self.recipe.markers
        names = min(sorted(markers, key=each.columns.__getitem__) for each in self.with_events().inputs)
        return np.array([markers.index(name) for name in names])

    @cached_property
    def repeats(self) -> dict[str, str]:
        """For each sample that has the events of an earlier one, the name of that one."""
        first: dict[str, str] = {}
        originals = {
            each.source.name: first.setdefault(each.fingerprint, each.source.name) for each in self.with_events().inputs
        }
        return {name: original for name, original in originals.items() if name != original}

    @property
    def sizes(self) -> list[int]:
        return [each.source.size for each in self.inputs]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.source.name for each in self.inputs)

    @property
    def paths(self) -> dict[str, Path | None]:
        return {each.source.name: each.source.path for each in self.inputs}

    def with_events(self) -> Self:
        """Without the samples that are empty."""
        return replace(self, inputs=tuple(each for each in self.inputs if each.source.size))

    def points(self) -> list[Array]:
        """Every sample's transformed markers, all in memory at once."""
        return [self.recipe.apply(each).points for each in self.inputs]

    def describe(self) -> dict[str, Any]:
        """What is applied to each sample, for run.json."""
        return {
            "markers": list(self.recipe.markers),
            "transforms": {marker: str(transform) for marker, transform in self.recipe.transforms.items()},
            "gate": describe_gate(self.recipe.gate),
            "positive": {name: str(expression) for name, expression in self.recipe.positive.items()},
            "reasons": self.recipe.reasons,
            "left_out": self.recipe.left_out,
            "samples": {each.source.name: self._describe_sample(each) for each in self.inputs},
        }

    def _describe_sample(self, sample: Input) -> dict[str, Any]:
        source = sample.source
        return {
            "file": source.path.name if source.path else None,
            "events": source.size,
            "compensation": sample.compensation.description,
            "aligned_with": sample.aligned_with or None,
            "transformed": set(self.recipe.transforms_of(sample).values()) != {UNCHANGED},
            "channels": {marker: source.channels[column] for marker, column in sample.columns.items()},
        }
