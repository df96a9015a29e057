"""Each sample's columns, as its names, the user's panel and a few of its events show them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpucyto.io.sources import Source
from gpucyto.preprocess.names import tags
from gpucyto.preprocess.names.describe import Column, describe_columns, simple
from gpucyto.preprocess.names.lookup import look_alike, without_channel
from gpucyto.preprocess.names.panel import Panel
from gpucyto.preprocess.names.rules import Role
from gpucyto.preprocess.shapes import ENOUGH_EVENTS, Shapes

FEWEST_ROW_NUMBERS = 20
MOST_LABELS = 100


def line_up(sources: Sequence[Source], panel: Panel | None, label_columns: Sequence[str] = ()) -> list[list[Column]]:
    """Each sample's columns, with one spelling for each marker."""
    samples = [_columns(source, panel, set(map(simple, label_columns))) for source in sources]
    spellings = defaultdict(set)
    for columns in samples:
        for column in columns:
            spellings[simple(column.name)].add(column.name)
    usual = {name: min(names) for names in spellings.values() if len(names) > 1 for name in names}
    return [[replace(each, name=usual[each.name]) if each.name in usual else each for each in own] for own in samples]


def default_markers(columns: Sequence[Column]) -> list[str]:
    """The antibodies. Channels with no marker count as empty only in a file that plainly names its stains.

    A file of bare detectors may have a fluorescent protein, or a dye that no rule knows, among them.
    """
    stains = [each for each in columns if each.role == Role.ANTIBODY and not tags.REPORTER.fullmatch(each.name)]
    unnamed = sum(column.role == Role.UNNAMED for column in columns)
    is_plain = any(stain.marker not in ("", stain.channel) or tags.CD_NUMBER.match(stain.name) for stain in stains)
    roles = (Role.ANTIBODY,) if is_plain or len(stains) >= unnamed else (Role.ANTIBODY, Role.UNNAMED)
    return [column.name for column in columns if column.role in roles]


def channel_clashes(sources: Sequence[Source]) -> dict[str, str]:
    """A sentence for each channel that carries different markers in two samples, by its simple name."""
    panels = {(source.channels, source.markers): source for source in reversed(sources) if source.kind != "array"}
    first: dict[str, tuple[str, Source]] = {}
    clashes: dict[str, str] = {}
    for source in sorted(panels.values(), key=sources.index):
        for column in describe_columns(source.channels, source.markers):
            if column.bare and column.marker and source.channels.count(column.channel) == 1:
                name, other = first.setdefault(simple(column.channel), (without_channel(column), source))
                if simple(name) != simple(without_channel(column)) and not look_alike(name, column.name):
                    sentence = f"The channel {column.channel} carries {name} in {other} but {column.name} in {source}."
                    clashes.setdefault(simple(column.channel), sentence)
    return clashes


def _columns(source: Source, panel: Panel | None, labels: set[str]) -> list[Column]:
    if source.kind == "array":
        columns = [Column.plain(channel) for channel in source.channels]
    else:
        columns = list(describe_columns(source.channels, source.markers))
        if panel:
            columns = panel.applied_to(columns)
        shapes = Shapes.of(source)
        columns = _without_raw_spares(_without_counters(columns, source, shapes), shapes)
        columns = _without_embeddings(columns, shapes)
    return [
        column.set_aside(Role.METADATA, "the labels")
        if labels & {simple(column.name), simple(column.channel)}
        else column
        for column in columns
    ]


def _without_counters(columns: list[Column], source: Source, shapes: Shapes) -> list[Column]:
    """Row numbers, flags and labels show themselves by their whole numbers, whatever they are called."""
    signals = [at for at, column in enumerate(columns) if column.role in (Role.ANTIBODY, Role.UNNAMED)]
    rises = np.asarray((np.diff(source.fetch_probe(), axis=0) > 0).all(axis=0))
    others_have_fractions = 2 * np.sum(~shapes.is_whole[signals]) > len(signals)
    marked = list(columns)
    for at in signals:
        column = columns[at]
        if not shapes.is_whole[at]:
            continue
        is_tagged = column.role == Role.UNNAMED or column.name != column.channel or tags.CD_NUMBER.match(column.name)
        if rises[at] and shapes.events >= FEWEST_ROW_NUMBERS:
            marked[at] = column.set_aside(Role.METADATA, "row numbers")
        elif others_have_fractions and not is_tagged and _may_be_a_label(shapes, at):
            marked[at] = column.set_aside(Role.METADATA, "whole numbers beside measurements, so a flag or a label")
    return marked


def _may_be_a_label(shapes: Shapes, at: int) -> bool:
    """A measurement in whole numbers has noise below 0, or many values that trail off above a dim majority."""
    has_noise = shapes.lowest[at] < -1
    has_many_values = len(np.unique(shapes.ordered[at])) > MOST_LABELS
    trails_off = has_many_values and shapes.quantile(0.5)[at] < 0.2 * shapes.highest[at]
    return bool(shapes.events >= ENOUGH_EVENTS and shapes.highest[at] > 0 and not has_noise and not trails_off)


def _without_embeddings(columns: list[Column], shapes: Shapes) -> list[Column]:
    """Columns of one name, numbered from 0 or 1, that reach far below 0 where the stains do not."""
    signals = [at for at, column in enumerate(columns) if column.role == Role.ANTIBODY]
    is_centred = shapes.lowest < np.minimum(-0.4 * shapes.highest, -3)
    if shapes.events < ENOUGH_EVENTS or 2 * is_centred[signals].sum() > len(signals):
        return columns
    numbered: dict[str, dict[int, int]] = defaultdict(dict)
    for at in signals:
        name = re.fullmatch(r"(\D{3,})(\d{1,2})", columns[at].channel)
        if name and is_centred[at] and simple(columns[at].name) == simple(name[0]):
            numbered[name[1]][int(name[2])] = at
    axes = {at for own in numbered.values() if 1 in own and {0, 2} & own.keys() for at in own.values()}
    reason = "an axis of an embedding"
    return [column.set_aside(Role.METADATA, reason) if at in axes else column for at, column in enumerate(columns)]


def _without_raw_spares(columns: list[Column], shapes: Shapes) -> list[Column]:
    """A pipeline that transforms a file leaves alone the detectors that it does not use."""
    unnamed = [at for at, column in enumerate(columns) if column.role == Role.UNNAMED]
    if not shapes.mixes_scales(unnamed) or tags.has_metal(columns[unnamed[0]].channel):
        return columns
    reason = "a raw detector with no marker, beside transformed ones"
    return [
        column.set_aside(Role.METADATA, reason) if at in unnamed and not shapes.is_small[at] else column
        for at, column in enumerate(columns)
    ]
