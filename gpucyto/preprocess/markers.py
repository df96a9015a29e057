"""Lining samples up by marker: names as people type them, and the default choice."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, warn
from gpucyto.io.sources import Source
from gpucyto.preprocess.names import Column, Role, describe_columns, simple
from gpucyto.preprocess.panel import Panel

WORD_BREAK = re.compile(r"[_\s/()\[\]]+")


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
    samples = line_up(sources, panel)
    clashes = channel_clashes(sources)
    labels = set(map(simple, not_markers))
    for columns in samples:
        for at, column in enumerate(columns):
            if labels & {simple(column.name), simple(column.channel)}:
                columns[at] = replace(column, role=Role.METADATA)
    if not typed:
        for clash in clashes.values():
            warn(f"{clash} The files are lined up by marker.")
        chosen = _shared_antibodies(sources, samples)
    else:
        chosen = [_choose(name, sources, samples, clashes, as_typed) for name in typed]
    for name in chosen:
        if chosen.count(name) > 1:
            raise InputError(f'The marker "{name}" is listed more than once.')
    for column in (column for columns in samples for column in columns if panel and column.name in chosen):
        if panel and panel.markers.get(simple(column.channel)) and simple(column.channel) in clashes:
            raise InputError(f"{clashes[simple(column.channel)]} One panel, {panel.origin}, cannot name both.")
    return chosen, samples


def listed(markers: Any) -> list[Any]:
    """A list of markers from a sequence, from text such as "CD3,CD4", or from a single one."""
    if isinstance(markers, str):
        return [name for name in markers.split(",") if name.strip()]
    return list(markers) if isinstance(markers, Iterable) else [markers]


def find_column(typed: str, columns: Sequence[Column], owner: object) -> int:
    """The column that a typed name means. Closer kinds of match come first."""
    wanted = simple(typed)
    for matches in (
        lambda column: typed.strip() in (column.name, column.channel) or wanted == simple(_without_channel(column)),
        lambda column: wanted in map(simple, (column.name, column.channel, column.marker or column.name)),
        lambda column: wanted in map(simple, WORD_BREAK.split(f"{column.name} {column.marker}".strip())),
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


def column_of(source: Source, events: Array, typed: str) -> Any:
    """One channel of a file's events, or any column of a table, text too."""
    if source.fetch_columns is None:
        return events[:, find_column(typed, describe_columns(source.channels, source.markers), source)]
    table = source.fetch_columns()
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
    given = zip(source.channels, source.markers, strict=True)
    markers = [(panel and panel.markers.get(simple(channel))) or own for channel, own in given]
    columns = describe_columns(source.channels, markers)
    # Whole numbers that only ever rise are row numbers, whatever they are called.
    counting = (np.diff(source.probe, axis=0) > 0).all(axis=0) & (source.probe == source.probe.round()).all(axis=0)
    for at, column in enumerate(columns):
        if counting[at] and len(source.probe) >= 20:
            columns[at] = replace(column, role=Role.METADATA)
        elif panel and simple(column.channel) in panel.unused and column.role != Role.METADATA:
            columns[at] = replace(column, role=Role.TECHNICAL)
    return columns


def _choose(
    typed: str, sources: Sequence[Source], samples: list[list[Column]], clashes: dict[str, str], as_typed: bool
) -> str:
    places = [find_column(typed, columns, source) for source, columns in zip(sources, samples, strict=True)]
    found = [columns[at] for columns, at in zip(samples, places, strict=True)]
    if simple(typed) in clashes and any(simple(column.channel) == simple(typed) for column in found):
        raise InputError(f"{clashes[simple(typed)]} Name the marker instead of the channel.")
    name = typed if as_typed else min(found, key=lambda column: (not column.named, len(column.name), column.name)).name
    for source, columns, at in zip(sources, samples, places, strict=True):
        if columns[at].named and simple(typed) != simple(columns[at].channel):
            _check_same_marker(typed, name, _without_channel(columns[at]), source)
        if any(column.name == name for column in columns[:at] + columns[at + 1 :]):
            raise InputError(f'"{typed}" is {name} in another sample, but {source} has {name} on another channel.')
        columns[at] = replace(columns[at], name=name)
    return name


def _check_same_marker(typed: str, name: str, own: str, source: Source) -> None:
    """One word can find different things: CD3, and a dump channel CD3/CD19. A second name, CD196_CCR6, is fine."""
    if simple(own) == simple(name.partition(" [")[0]):
        return
    shorter, longer = sorted(({simple(word) for word in each.split("_")} for each in (name, own)), key=len)
    others = [word for word in longer if re.fullmatch(r"cd\d\w*", word)]
    if not shorter < longer or len(others) > 1 or longer & {"isotype", "iso", "fmo", "dump", "ra", "ro"}:
        raise InputError(f'"{typed}" is {own} in {source}, but {name} elsewhere. Leave it out, or correct the names.')
    warn(f"{own} in {source} is taken to be {name}.")


def _shared_antibodies(sources: Sequence[Source], samples: list[list[Column]]) -> list[str]:
    lists = [default_markers(columns) for columns in samples]
    shared = set(lists[0]).intersection(*lists)
    if not shared:
        source, names = min(zip(sources, lists, strict=True), key=lambda pair: len(pair[1]))
        cause = (
            f"The samples share no antibody: {source} has {', '.join(names)}"
            if names
            else f"{source} has no antibody channel"
        )
        raise InputError(f"{cause}. Name the markers, or give a panel table.")
    if left_out := sorted({name for names in lists for name in names} - shared):
        if any(source.kind == "array" for source in sources):
            widths = ", ".join(f"{source} has {len(source.channels)}" for source in sources[:4])
            raise InputError(f"Arrays are lined up by position, so they need the same number of markers: {widths}.")
        warn(f"Not in every sample, so not compared: {', '.join(left_out)}.")
    return min([name for name in names if name in shared] for names in lists)  # whatever the order of the files


def default_markers(columns: Sequence[Column]) -> list[str]:
    """The antibodies. Unnamed channels count as empty, unless no channel is named."""
    antibodies = [column for column in columns if column.role == Role.ANTIBODY]
    named = [column for column in antibodies if column.marker or column.name != column.channel]
    if named:
        return [column.name for column in antibodies if column in named or re.match(r"CD\d", column.name)]
    return [column.name for column in columns if column.role in (Role.ANTIBODY, Role.UNNAMED)]


def _likeness(wanted: str, name: str) -> float:
    return difflib.SequenceMatcher(None, wanted[:100], simple(name)[:100]).ratio()


def _both_names(column: Column) -> str:
    name = _without_channel(column)
    return f'"{name}"' if name == column.channel else f'"{name}" ({column.channel})'


def _without_channel(column: Column) -> str:
    """A marker that is on several channels has its channel in its name."""
    return column.name.removesuffix(f" [{column.channel}]")
