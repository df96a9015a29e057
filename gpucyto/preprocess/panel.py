"""Panel tables, which name channels and say which of them build the tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpucyto.errors import InputError, warn
from gpucyto.io.sheets import read_sheet
from gpucyto.io.sources import Source
from gpucyto.io.tables import MISSING
from gpucyto.preprocess.name_rules import Role
from gpucyto.preprocess.names import Column, describe_columns, simple

PANEL_COLUMNS = {  # CATALYST's headers, and others for the same, diffcyt's among them
    "fcs_colname": ("channel", "channel_name", "detector"),
    "antigen": ("marker", "marker_name", "target"),
    "marker_class": ("class",),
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
        panels = {(source.channels, source.markers) for source in sources}
        columns = [column for names in panels for column in describe_columns(*names)]
        present = {simple(name) for column in columns for name in (column.channel, column.name)}
        if not present & self.rows.keys():
            raise InputError(f"{self.origin} names none of the channels of {sources[0]}.")
        if absent := [row.column for row in self._named() if simple(row.column) not in present]:
            warn(f"{self.origin} names channels that no sample has: {', '.join(absent)}.")

    def _named(self) -> list[PanelRow]:
        return [row for row in self.rows.values() if row.marker and row.kind != "none"]


def read_panel(given: Any, sources: Sequence[Source] = ()) -> Panel:
    """A table of fcs_colname, antigen and, optionally, marker_class; or a mapping from the first to the second."""
    table, origin = read_sheet(given, PANEL_COLUMNS, "The panel")
    if "antigen" not in table:
        raise InputError(f'{origin} has no column named "antigen" (or {", ".join(PANEL_COLUMNS["antigen"])}).')
    table = table.map(lambda cell: "" if cell.lower() in MISSING else cell)  # as R writes an empty cell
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
