"""Lining samples up by marker: names as people type them, panel tables, and the default choice."""

import difflib
import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpucyto.errors import InputError
from gpucyto.io.names import Column, Role, describe_columns, simple
from gpucyto.io.sheets import read_sheet
from gpucyto.io.sources import Source

log = logging.getLogger("gpucyto")

PANEL_COLUMNS = {"fcs_colname": ("channel", "detector"), "antigen": ("marker", "target"), "marker_class": ("class",)}


@dataclass(frozen=True)
class Panel:
    path: Path
    markers: dict[str, str]  # by simple channel name
    clustering: list[str]  # the channels of class "type"
    unused: set[str]  # the simple names of the channels of class "none"


def read_panel(path: Path) -> Panel:
    """A table in CATALYST's layout: fcs_colname, antigen and, optionally, marker_class."""
    table = read_sheet(path, PANEL_COLUMNS)
    if "antigen" not in table:
        raise InputError(f'{path} has no column named "antigen" (or marker, target).')
    panel = Panel(path, {}, [], set())
    for line, row in table.drop_duplicates().iterrows():
        channel, kind = row["fcs_colname"], row.get("marker_class", "").lower()
        if not channel or simple(channel) in panel.markers:
            raise InputError(
                f"{path}: line {line} {f'repeats the channel {channel}' if channel else 'has no channel'}."
            )
        if kind not in ("type", "state", "none", ""):
            raise InputError(f'{path}: in line {line}, marker_class is "{kind}". It must be type, state or none.')
        panel.markers[simple(channel)] = row["antigen"]
        if kind == "type":
            panel.clustering.append(channel)
        elif kind == "none":
            panel.unused.add(simple(channel))
    return panel


def line_up(sources: Sequence[Source], panel: Panel | None = None) -> list[list[Column]]:
    """Each sample's columns, with one spelling for each marker."""
    samples = [_columns(source, panel) for source in sources]
    spellings = defaultdict(list)
    for column in (column for columns in samples for column in columns):
        spellings[simple(column.name)].append(column.name)
    spelling = {key: min(names) for key, names in spellings.items()}
    return [[replace(column, name=spelling[simple(column.name)]) for column in columns] for columns in samples]


def choose_markers(
    sources: Sequence[Source],
    typed: Sequence[str] | None,
    panel: Panel | None,
    not_markers: Sequence[str],
    *,
    as_typed: bool,
) -> tuple[list[str], list[list[Column]]]:
    """The markers to cluster on, and each sample's columns, in which those markers have the same names."""
    samples, clashes = line_up(sources, panel), channel_clashes(sources)
    labels = set(map(simple, not_markers))
    for columns in samples:
        for at, column in enumerate(columns):
            if labels & {simple(column.name), simple(column.channel)}:
                columns[at] = replace(column, role=Role.METADATA)
    if panel:
        if not any(simple(channel) in panel.markers for source in sources for channel in source.channels):
            raise InputError(f"{panel.path} names none of the channels of {sources[0]}.")
        typed = typed or panel.clustering
    if not typed:
        for clash in clashes.values():
            log.warning(f"{clash} The files are lined up by marker.")
        chosen = _shared_antibodies(sources, samples)
    else:
        chosen = [_choose(name, sources, samples, clashes, as_typed) for name in typed]
    for name in chosen:
        if chosen.count(name) > 1:
            raise InputError(f'The marker "{name}" is listed more than once.')
    for column in (column for columns in samples for column in columns if panel and column.name in chosen):
        if panel and panel.markers.get(simple(column.channel)) and simple(column.channel) in clashes:
            raise InputError(f"{clashes[simple(column.channel)]} One panel, {panel.path}, cannot name both.")
    return chosen, samples


def find_column(typed: str, columns: Sequence[Column], owner: object) -> int:
    """The column that a typed name means. Closer kinds of match come first."""
    wanted = simple(typed)
    for matches in (
        lambda column: typed.strip() in (column.name, column.channel) or wanted == simple(_without_channel(column)),
        lambda column: wanted in map(simple, (column.name, column.channel, column.marker or column.name)),
        lambda column: wanted in map(simple, re.split(r"[_\s/()\[\]]+", f"{column.name} {column.marker}".strip())),
    ):
        found = [at for at, column in enumerate(columns) if wanted and matches(column)]
        if len(found) == 1:
            return found[0]
        if found:
            options = " or ".join(_both_names(columns[at]) for at in found)
            raise InputError(f'In {owner}, "{typed}" could be {options}. Give the channel instead.')
    closest = max(columns, key=lambda column: max(_likeness(wanted, name) for name in (column.name, column.channel)))
    raise InputError(f'{owner} has no marker "{typed}". The closest is {_both_names(closest)}.')


def find_name(typed: str, names: Sequence[object], owner: object) -> int:
    """`find_column` among bare names."""
    return find_column(typed, [Column(str(name), "", str(name), Role.ANTIBODY, True) for name in names], owner)


def read_column(source: Source, typed: str) -> Any:
    """One channel of a file, or any column of a table, text too."""
    if source.annotations is None:
        return source.read()[:, find_column(typed, describe_columns(source.channels, source.markers), source)]
    table = source.annotations()
    if table.columns.empty:
        raise InputError(f'{source} has no column "{typed}".')
    return table.iloc[:, find_name(typed, list(table), source)]


def channel_clashes(sources: Sequence[Source]) -> dict[str, str]:
    """A sentence for each channel that carries different markers in two samples, by its simple name."""
    first: dict[str, tuple[str, Source]] = {}
    clashes: dict[str, str] = {}
    for source in sources:
        for column in _columns(source, None):
            if column.named and column.marker and source.channels.count(column.channel) == 1:
                name, other = first.setdefault(simple(column.channel), (_without_channel(column), source))
                if simple(name) != simple(_without_channel(column)):
                    sentence = f"The channel {column.channel} carries {name} in {other} but {column.name} in {source}."
                    clashes.setdefault(simple(column.channel), sentence)
    return clashes


def _columns(source: Source, panel: Panel | None) -> list[Column]:
    if source.kind == "array":
        return [Column(channel, "", channel, Role.ANTIBODY, True) for channel in source.channels]
    if not panel:
        return describe_columns(source.channels, source.markers)
    given = zip(source.channels, source.markers, strict=True)
    columns = describe_columns(source.channels, [panel.markers.get(simple(name)) or own for name, own in given])
    return [replace(each, role=Role.TECHNICAL) if simple(each.channel) in panel.unused else each for each in columns]


def _choose(
    typed: str, sources: Sequence[Source], samples: list[list[Column]], clashes: dict[str, str], as_typed: bool
) -> str:
    places = [find_column(typed, columns, source) for source, columns in zip(sources, samples, strict=True)]
    found = [columns[at] for columns, at in zip(samples, places, strict=True)]
    if simple(typed) in clashes and any(simple(column.channel) == simple(typed) for column in found):
        raise InputError(f"{clashes[simple(typed)]} Name the marker instead of the channel.")
    name = typed if as_typed else min(found, key=lambda column: (not column.named, len(column.name), column.name)).name
    for source, columns, at in zip(sources, samples, places, strict=True):
        if any(column.name == name for column in columns[:at] + columns[at + 1 :]):
            raise InputError(f'"{typed}" is {name} in another sample, but {source} has {name} on another channel.')
        columns[at] = replace(columns[at], name=name)
    return name


def _shared_antibodies(sources: Sequence[Source], samples: list[list[Column]]) -> list[str]:
    lists = [default_markers(columns) for columns in samples]
    shared = set(lists[0]).intersection(*lists)
    if not shared:
        source, names = min(zip(sources, lists, strict=True), key=lambda pair: len(pair[1]))
        raise InputError(
            f"The samples share no antibody channel: {source} has {', '.join(names) or 'none'}. "
            "Name the markers, or give a panel table."
        )
    if left_out := sorted({name for names in lists for name in names} - shared):
        if any(source.kind == "array" for source in sources):
            widths = ", ".join(f"{source} has {len(source.channels)}" for source in sources[:4])
            raise InputError(f"Arrays are lined up by position, so they need the same number of markers: {widths}.")
        log.warning(f"Not in every sample, so not compared: {', '.join(left_out)}.")
    return min([name for name in names if name in shared] for names in lists)  # whatever the order of the files


def default_markers(columns: Sequence[Column]) -> list[str]:
    """The antibodies. Unnamed channels count as empty, unless no channel is named."""
    antibodies = [column.name for column in columns if column.role == Role.ANTIBODY]
    names_its_markers = any(
        column.marker or column.name != column.channel for column in columns if column.role == Role.ANTIBODY
    )
    if names_its_markers:
        return antibodies
    return [column.name for column in columns if column.role in (Role.ANTIBODY, Role.UNNAMED)]


def _likeness(wanted: str, name: str) -> float:
    return difflib.SequenceMatcher(None, wanted[:100], simple(name)[:100]).ratio()


def _both_names(column: Column) -> str:
    name = _without_channel(column)
    return f'"{name}"' if name == column.channel else f'"{name}" ({column.channel})'


def _without_channel(column: Column) -> str:
    """A marker that is on several channels has its channel in its name."""
    return column.name.removesuffix(f" [{column.channel}]")
