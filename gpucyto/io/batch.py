"""A batch: samples lined up by marker, each with its compensation and transforms, and none of them read yet."""

import logging
import os
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.errors import InputError, check_integer
from gpucyto.io.compensation import Compensation, Spillover, from_keywords, from_matrix, read_spillover
from gpucyto.io.files import PathLike
from gpucyto.io.markers import choose_markers, default_markers, listed
from gpucyto.io.names import Column, Role
from gpucyto.io.panel import Panel, read_panel
from gpucyto.io.scale import Scale, check_one_scale, choose_transforms, judge_scale, parse_request, typical_scale
from gpucyto.io.sources import TEXT_SUFFIXES, Source, open_source, open_sources, with_unique_names
from gpucyto.io.transforms import Transform, apply_transforms

log = logging.getLogger("gpucyto")


class Reading(TypedDict, total=False):
    """How samples are read. Every function that takes samples takes these keywords."""

    markers: Sequence[str | int] | PathLike | None  # names, column numbers, "CD3,CD4", or a panel table
    panel: PathLike | pd.DataFrame | None
    transform: str  # auto, arcsinh, logicle or none
    cofactor: float | Mapping[str, float] | None  # in a mapping, "*" stands for the other markers
    compensation: PathLike | pd.DataFrame | None  # auto, none, or a table with a spillover matrix


@dataclass(frozen=True, eq=False)
class Input:
    """One sample of a batch."""

    source: Source
    markers: tuple[str, ...]  # the batch's
    columns: dict[str, int]  # every measured marker of this sample, the batch's first
    antibodies: tuple[str, ...]  # the batch's markers, and this sample's other antibodies
    transforms: dict[str, Transform]
    compensation: Compensation

    def points(self, events: Array | None = None) -> Array:
        """The batch's markers, compensated and transformed. `events` saves reading the sample again."""
        events = self.source.read() if events is None else events
        return self.scaled(self.compensation.apply(events))

    def scaled(self, linear: Array) -> Array:
        columns = [self.columns[marker] for marker in self.markers]
        chosen = linear if columns == list(range(linear.shape[1])) else linear.take(columns, axis=1)
        points = apply_transforms(chosen, [self.transforms[marker] for marker in self.markers])
        if not all_finite(points):
            self.check_finite(self.source.read())
            raise InputError(f"{self.source} has values that are too large for float32 once compensated.")
        return points

    def check_finite(self, events: Array) -> None:
        if all_finite(events):
            return
        needed = sorted({self.columns[marker] for marker in self.markers} | set(self.compensation.columns))
        for column in needed:
            if len(rows := np.flatnonzero(~np.isfinite(events[:, column]))):
                name = self.source.markers[column] or self.source.channels[column]
                raise InputError(
                    f"{self.source}: event {rows[0] + 1:,} has no finite value for {name}: it is NaN, infinite, empty "
                    f"or text ({len(rows):,} such in all). Remove those events, or leave that marker out."
                )


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a batch was read, so that later samples can be read in the same way."""

    markers: tuple[str, ...]
    transforms: dict[str, Transform]  # of every measured marker
    technical: tuple[str, ...]  # those of them that are not antibodies
    scale: Scale  # what the samples held
    spillover: Spillover | str  # a matrix, "auto" or "none"
    renamed: dict[tuple[str, str], str]  # the panel's marker for a (channel, marker) of the files


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: tuple[Input, ...]
    recipe: Recipe

    @property
    def events(self) -> int:
        return sum(each.source.size for each in self.inputs)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.source.name for each in self.inputs)

    @property
    def paths(self) -> dict[str, Path | None]:
        return {each.source.name: each.source.path for each in self.inputs}

    def describe(self) -> dict[str, Any]:
        """What is applied to each sample, for run.json."""
        samples = {
            each.source.name: {
                "file": each.source.path and each.source.path.name,
                "events": each.source.size,
                "compensation": each.compensation.description,
                "transformed": any(transform.kind != "none" for transform in each.transforms.values()),
                "channels": {marker: each.source.channels[column] for marker, column in each.columns.items()},
            }
            for each in self.inputs
        }
        transforms = {marker: str(transform) for marker, transform in self.recipe.transforms.items()}
        return {"markers": list(self.recipe.markers), "transforms": transforms, "samples": samples}


def open_pair(a: Any, b: Any, not_markers: Sequence[str] = (), /, **reading: Unpack[Reading]) -> Batch:
    """Two samples, which may be one and the same."""
    return _plan(with_unique_names([open_source(a, "a"), open_source(b, "b")]), None, not_markers, reading)


def open_batch(
    samples: Any, saved: Recipe | None = None, not_markers: Sequence[str] = (), /, **reading: Unpack[Reading]
) -> Batch:
    """Check and plan the reading of samples.

    `saved` gives the markers, and the defaults for the rest. `not_markers` are columns that hold labels.
    """
    return _plan(open_sources(samples), saved, not_markers, reading)


def _plan(sources: list[Source], saved: Recipe | None, not_markers: Sequence[str], reading: Reading) -> Batch:
    if unknown := sorted(set(reading) - set(Reading.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    typed, panel = _typed_markers(saved.markers if saved else reading.get("markers"), reading.get("panel"), sources)
    sources = [_renamed(_name_array(source, typed), saved.renamed if saved else {}) for source in sources]
    markers, samples_columns = choose_markers(sources, typed, panel, not_markers, as_typed=bool(saved))
    scales = [judge_scale(source, columns, markers) for source, columns in zip(sources, samples_columns, strict=True)]
    measured = [_measured(columns, markers) for columns in samples_columns]
    names = list(dict.fromkeys(name for columns in measured for name in columns))

    asked = parse_request(reading.get("transform", "auto"), reading.get("cofactor"), samples_columns)
    judged = list(zip(sources, scales, strict=True))
    if saved and asked.is_automatic:
        if saved.scale.kind != "unclear":  # if it was, the user settled it for such files
            check_one_scale(judged, saved.scale, "the tree's samples")
        transforms = {name: saved.transforms.get(name, statistics.mode(saved.transforms.values())) for name in names}
    else:
        transforms = choose_transforms(asked, judged, names, markers)
    if asked.is_automatic and (doubtful := [str(source) for source, scale in judged if scale.looks_raw]):
        log.warning(f"{doubtful[0]} looks raw, but is taken as transformed. Give a cofactor to transform it.")
    spillover = _spillover(reading.get("compensation"), saved.spillover if saved else "auto")
    inputs: list[Input] = []
    renamed: dict[tuple[str, str], str] = {}
    for source, columns, scale, places in zip(sources, samples_columns, scales, measured, strict=True):
        as_it_is = scale.kind == "already transformed" and asked.is_automatic
        own = {name: Transform("none") if as_it_is else transforms[name] for name in places}
        compensation = _compensation(source, columns, scale, spillover)
        antibodies = tuple(dict.fromkeys([*markers, *default_markers(columns)]))
        light = replace(source, probe=source.probe[:0].copy())
        inputs.append(Input(light, tuple(markers), places, antibodies, own, compensation))
        given = zip(columns, source.markers, strict=True)
        renamed |= {(column.channel, own): column.marker for column, own in given if panel and column.marker != own}

    log.info(f"Markers ({len(markers)}): {', '.join(markers)}")
    used = dict.fromkeys(str(each.transforms[marker]) for each in inputs for marker in markers)
    log.info(f"Scale: {'; '.join(used)} ({', '.join(dict.fromkeys(scale.kind for scale in scales))})")
    for description, count in Counter(each.compensation.description for each in inputs).items():
        log.info(f"Compensation: {description} ({count} of {len(inputs)} samples)")
    technical = tuple(name for name in names if not any(name in each.antibodies for each in inputs))
    return Batch(
        tuple(inputs), Recipe(tuple(markers), transforms, technical, typical_scale(scales), spillover, renamed)
    )


def _renamed(source: Source, renamed: Mapping[tuple[str, str], str]) -> Source:
    names = zip(source.channels, source.markers, strict=True)
    return replace(source, markers=tuple(renamed.get(pair, pair[1]) for pair in names))


def _typed_markers(markers: Any, table: Any, sources: list[Source]) -> tuple[list[str] | None, Panel | None]:
    is_table = isinstance(markers, os.PathLike | pd.DataFrame) or str(markers).lower().endswith(TEXT_SUFFIXES)
    panel = read_panel(markers) if is_table else None if table is None else read_panel(table)
    if panel and (is_table or markers is None):
        typed = panel.clustering or (panel.antibodies if is_table else None)
    else:
        typed = None if markers is None else [_marker_name(marker, sources[0]) for marker in listed(markers)]
    if typed == []:
        raise InputError("The list of markers is empty.")
    if panel:
        panel.check_against(sources)
    return typed, panel


def _marker_name(marker: Any, source: Source) -> str:
    if isinstance(marker, Integral):
        return source.channels[check_integer("A column number", marker, 0, len(source.channels) - 1)]
    return str(marker).strip()


def _name_array(source: Source, typed: list[str] | None) -> Source:
    """A list with a name for each column of an array names them."""
    if source.kind == "array" and typed and not set(typed) <= set(source.channels):
        if len(typed) != len(source.channels):
            raise InputError(
                f"{source} is an array of {len(source.channels)} columns with no names, but {len(typed)} markers are "
                "needed. Give a column for each marker, column numbers, or a DataFrame."
            )
        return replace(source, channels=tuple(typed))
    return source


def _measured(columns: Sequence[Column], markers: Sequence[str]) -> dict[str, int]:
    places = {column.name: at for at, column in enumerate(columns)}
    others = [column for role in Role for column in columns if column.role == role != Role.METADATA]
    return {name: places[name] for name in (*markers, *(column.name for column in others))}


def _spillover(setting: Any, default: Spillover | str) -> Spillover | str:
    if setting is None:
        return default
    if isinstance(setting, pd.DataFrame):
        return read_spillover(setting)
    if not isinstance(setting, str | os.PathLike):
        raise InputError(f'compensation must be "auto", "none", a path or a DataFrame, not {type(setting).__name__}.')
    return str(setting).lower() if str(setting).lower() in ("auto", "none") else read_spillover(Path(setting))


def _compensation(source: Source, columns: Sequence[Column], scale: Scale, spillover: Spillover | str) -> Compensation:
    if isinstance(spillover, Spillover):
        return from_matrix(source, columns, spillover)
    if spillover == "auto" and scale.kind == "fluorescence":
        return from_keywords(source)
    return Compensation("none")
