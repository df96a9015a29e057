"""Panel tables, which name channels and say which of them build the tree."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpucyto.errors import InputError, warn
from gpucyto.io.sheets import read_sheet
from gpucyto.io.sources import Source
from gpucyto.io.tables import MISSING
from gpucyto.preprocess.names.describe import ANOTHER_RECORD, Column, describe_columns, simple
from gpucyto.preprocess.names.lookup import WORD_BREAK, isotope, look_alike
from gpucyto.preprocess.names.rules import Role
from gpucyto.preprocess.names.tags import split_pulse, without_wrapping

# A laboratory's sheet may name what is on each antibody, in place of its channel.
TAG_COLUMNS = (
    "metal",
    "metal_tag",
    "element",
    "fluorophore",
    "fluorochrome",
    "fluor",
    "dye",
    "conjugate",
    "tag",
    "label",
)
MASS_COLUMNS = ("isotope", "mass")
OTHER_ANTIGEN_COLUMNS = ("antibody", "specificity")
PANEL_COLUMNS = {  # CATALYST's headers, and others for the same, diffcyt's among them
    "fcs_colname": ("channel", "channel_name", "detector"),
    "antigen": ("marker", "marker_name", "target"),
    "marker_class": ("class",),
    **dict.fromkeys((*TAG_COLUMNS, *MASS_COLUMNS, *OTHER_ANTIGEN_COLUMNS), ()),
}


@dataclass(frozen=True)
class PanelRow:
    column: str  # a channel or, to rename a marker wherever it is, that marker
    marker: str
    kind: str  # "type", "state", "none" or ""


@dataclass(frozen=True)
class Panel:
    origin: str
    rows: dict[str, PanelRow]  # by the simple name of their column

    @property
    def markers(self) -> dict[str, str]:
        return {key: row.marker for key, row in self.rows.items()}

    @property
    def clustering(self) -> list[str]:
        """The columns of class "type"."""
        return [row.column for row in self.rows.values() if row.kind == "type"]

    @property
    def antibodies(self) -> list[str]:
        """The named columns, but for those such as DNA and viability."""
        named = self._named()
        columns = describe_columns(tuple(row.column for row in named), tuple(row.marker for row in named))
        return [column.channel for column in columns if column.role == Role.ANTIBODY]

    def applied_to(self, columns: Sequence[Column]) -> list[Column]:
        """A sample's columns under the panel's names. A class overrules what a name suggests."""
        rows = [self.rows.get(simple(each.channel)) or self.rows.get(simple(each.name)) for each in columns]
        markers = tuple((row and row.marker) or each.marker for row, each in zip(rows, columns, strict=True))
        renamed = list(describe_columns(tuple(each.channel for each in columns), markers))
        for at, (row, column) in enumerate(zip(rows, renamed, strict=True)):
            if row and row.kind == "none" and column.role in (Role.ANTIBODY, Role.UNNAMED):
                renamed[at] = column.set_aside(Role.TECHNICAL, "of class none in the panel")
            elif row and row.kind in ("type", "state"):
                renamed[at] = column.set_aside(Role.ANTIBODY, "")
        return renamed

    def check_against(self, sources: Sequence[Source]) -> None:
        present = {simple(name) for each in _all_columns(sources) for name in (each.channel, each.name)}
        if not present & self.rows.keys():
            raise InputError(f"{self.origin} names none of the channels of {sources[0]}.")
        if absent := [row.column for row in self._named() if simple(row.column) not in present]:
            warn(f"{self.origin} names channels that no sample has: {', '.join(absent)}.")

    def check_names(self, source: Source) -> None:
        """A panel may correct a file's name. One that moves a marker to another channel is likelier another file's."""
        columns = describe_columns(source.channels, source.markers)
        stains = [each for each in columns if each.role == Role.ANTIBODY and each.marker not in ("", each.channel)]
        replaced = []
        for column in stains:
            row = self.rows.get(simple(column.channel))
            if row is None or not row.marker or _is_called(column, row.marker):
                continue
            replaced.append(f"{column.name} as {row.marker}")
            if other := next((each for each in stains if simple(each.name) == simple(row.marker)), None):
                raise InputError(
                    f"{self.origin} has {row.marker} on {column.channel}, but {source} has {column.name} there, and "
                    f"{row.marker} on {other.channel}. Check that it is this file's panel. If the file is wrong, "
                    f'write "{column.name}" in place of the channel, which renames that marker.'
                )
        if replaced:
            warn(f"{self.origin} contradicts the names in {source}, and is followed: {', '.join(replaced)}.")

    def _named(self) -> list[PanelRow]:
        return [row for row in self.rows.values() if row.marker and row.kind != "none"]


def _is_called(column: Column, marker: str) -> bool:
    """In any spelling, or with more or fewer words."""
    one, other = (set(map(simple, WORD_BREAK.split(name))) for name in (column.marker, marker))
    return look_alike(column.name, marker) or one <= other or other <= one


def read_panel(given: Any, sources: Sequence[Source] = ()) -> Panel:
    """A table of fcs_colname, antigen and, optionally, marker_class; or a mapping from the first to the second."""
    table, origin = read_sheet(given, PANEL_COLUMNS, "The panel", keys=TAG_COLUMNS + MASS_COLUMNS)
    if antigens := [name for name in ("antigen", *OTHER_ANTIGEN_COLUMNS) if name in table]:
        table["antigen"] = table[antigens[0]]
    else:
        raise InputError(f'{origin} has no column named "antigen" (or {", ".join(PANEL_COLUMNS["antigen"])}).')
    table = table.map(lambda cell: "" if cell.lower() in MISSING else cell)  # as R writes an empty cell
    if "fcs_colname" not in table:
        table = _with_channels(table, _all_columns(sources), origin)
    rows: dict[str, PanelRow] = {}
    for line, cells in table.drop_duplicates().iterrows():
        row = PanelRow(cells["fcs_colname"], cells["antigen"], cells.get("marker_class", "").lower())
        if not row.column:
            raise InputError(f"{origin}: line {line} has no channel.")
        if simple(row.column) in rows:
            raise InputError(f"{origin}: line {line} repeats {row.column}.")
        if row.kind not in ("type", "state", "none", ""):
            raise InputError(f'{origin}: in line {line}, marker_class is "{row.kind}". It must be type, state or none.')
        rows[simple(row.column)] = row
    panel = Panel(origin, rows)
    if sources:
        panel.check_against(sources)
    return panel


def _all_columns(sources: Sequence[Source]) -> list[Column]:
    panels = {(source.channels, source.markers) for source in sources}
    return [column for names in panels for column in describe_columns(*names)]


def _with_channels(table: pd.DataFrame, columns: Sequence[Column], origin: str) -> pd.DataFrame:
    """A row for each channel that measures a row's metal or dye. A tag that none measures stays, to be reported."""
    channels = defaultdict(set)
    for column in columns:
        if column.reason != ANOTHER_RECORD:
            channels[_tag(column.channel)].add(column.channel)
    tags = next((table[name] for name in TAG_COLUMNS if name in table), pd.Series("", table.index))
    masses = next((table[name] for name in MASS_COLUMNS if name in table), pd.Series("", table.index))
    found = []
    for line, tag, mass in zip(table.index, tags, masses, strict=True):
        written = tag if re.search(r"\d", tag) else mass if not mass.isdecimal() and mass else f"{tag}{mass}"
        if not written and table["antigen"][line]:
            raise InputError(f"{origin}: line {line} has no metal or dye.")
        by_mass = [name for key, names in channels.items() if re.sub(r"\D", "", key) == written for name in names]
        found.append(sorted(channels.get(_tag(written), by_mass)) or [written])
    rows = table.assign(fcs_colname=found).explode("fcs_colname")
    return rows[rows["fcs_colname"] != ""]


def _tag(name: str) -> str:
    """A metal or dye, in one spelling for a sheet and a channel."""
    if metal := isotope(name) or isotope(name.title()):
        return metal
    dye = simple(split_pulse(without_wrapping(name))[0])
    return re.sub(r"^alexa(fluor)?", "af", dye).replace("brilliantviolet", "bv")
