"""The recipe, and its second half: carrying out decisions that have been made. Nothing here guesses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.errors import InputError
from gpucyto.io.objects import as_float32
from gpucyto.io.sources import Source
from gpucyto.io.spillover import Spillover
from gpucyto.preprocess.compensation import Compensation
from gpucyto.preprocess.lookup import column_of
from gpucyto.preprocess.scale import Scale
from gpucyto.preprocess.transforms import UNCHANGED, Transform, apply_transforms


@dataclass(frozen=True, eq=False)
class Input:
    """One sample, with the decisions that are its own."""

    source: Source
    columns: dict[str, int]  # where each measured marker is, the recipe's markers first
    antibodies: tuple[str, ...]  # the recipe's markers, and this sample's other antibodies
    compensation: Compensation
    is_transformed: bool  # already, so that the recipe's transforms are skipped


@dataclass(frozen=True, eq=False)
class Values:
    """A sample's events at each step of a recipe."""

    sample: Input
    transforms: dict[str, Transform]  # of each of the sample's measured markers
    stored: Array  # every column, as read
    linear: Array  # the same in float32, compensated
    points: Array  # the recipe's markers, transformed: what distances are measured in

    @property
    def markers(self) -> list[str]:
        """The columns of `points`."""
        return list(self.sample.columns)[: self.points.shape[1]]

    def transformed(self, markers: Sequence[str]) -> Array:
        """Other markers than the recipe's, on the same scale. Their values need not be finite."""
        return _transformed(self.linear, self.sample, self.transforms, markers)

    def column(self, typed: str) -> Any:
        """One channel as it is stored or, of a table, any column, text too."""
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

    def apply(self, sample: Input, *, exact: bool = False) -> Values:
        """Read, compensate and transform a sample. With `exact`, `stored` keeps digits that float32 would lose."""
        stored = sample.source.read(exact=exact)
        linear = sample.compensation.apply(as_float32(stored))
        transforms = self.transforms_of(sample)
        points = _transformed(linear, sample, transforms, self.markers)
        if not all_finite(points):
            raise self._not_finite(sample, stored)
        return Values(sample, transforms, stored, linear, points)

    def transforms_of(self, sample: Input) -> dict[str, Transform]:
        return {name: UNCHANGED if sample.is_transformed else self.transforms[name] for name in sample.columns}

    def _not_finite(self, sample: Input, stored: Array) -> InputError:
        source = sample.source
        needed = {sample.columns[marker] for marker in self.markers} | set(sample.compensation.columns)
        for column in sorted(needed):
            rows = np.flatnonzero(~np.isfinite(stored[:, column]))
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

    @property
    def sizes(self) -> list[int]:
        return [each.source.size for each in self.inputs]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.source.name for each in self.inputs)

    @property
    def paths(self) -> dict[str, Path | None]:
        return {each.source.name: each.source.path for each in self.inputs}

    def with_events(self) -> "Batch":
        """Without the samples that are empty."""
        return Batch(self.recipe, tuple(each for each in self.inputs if each.source.size))

    def points(self) -> list[Array]:
        """Every sample's transformed markers, all in memory at once."""
        return [self.recipe.apply(each).points for each in self.inputs]

    def describe(self) -> dict[str, Any]:
        """What is applied to each sample, for run.json."""
        return {
            "markers": list(self.recipe.markers),
            "transforms": {marker: str(transform) for marker, transform in self.recipe.transforms.items()},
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
            "transformed": set(self.recipe.transforms_of(sample).values()) != {UNCHANGED},
            "channels": {marker: source.channels[column] for marker, column in sample.columns.items()},
        }


def _transformed(linear: Array, sample: Input, transforms: dict[str, Transform], markers: Sequence[str]) -> Array:
    columns = [sample.columns[marker] for marker in markers]
    chosen = linear if columns == list(range(linear.shape[1])) else linear.take(columns, axis=1)
    return apply_transforms(chosen, [transforms[marker] for marker in markers])
