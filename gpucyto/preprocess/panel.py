"""Panel tables, which name channels and say which of them build the tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpucyto.errors import InputError, warn
from gpucyto.io.sheets import read_sheet
from gpucyto.io.sources import Source
from gpucyto.preprocess.names import Role, describe_columns, simple

PANEL_COLUMNS = {"fcs_colname": ("channel", "detector"), "antigen": ("marker", "target"), "marker_class": ("class",)}


@dataclass(frozen=True)
class Panel:
    origin: str
    markers: dict[str, str]  # by simple channel name
    clustering: list[str]  # the channels of class "type"
    named: list[str]  # the channels that have a marker
    unused: set[str]  # the simple names of the channels of class "none"

    @property
    def antibodies(self) -> list[str]:
        """The named channels, but for those such as DNA and viability."""
        columns = describe_columns(self.named, [self.markers[simple(channel)] for channel in self.named])
        return [column.channel for column in columns if column.role == Role.ANTIBODY]

    def check_against(self, sources: Sequence[Source]) -> None:
        present = {simple(channel) for source in sources for channel in source.channels}
        if not present & set(self.markers):
            raise InputError(f"{self.origin} names none of the channels of {sources[0]}.")
        if absent := [channel for channel in self.named if simple(channel) not in present]:
            warn(f"{self.origin} names channels that no sample has: {', '.join(absent)}.")


def read_panel(given: Any, sources: Sequence[Source] = ()) -> Panel:
    """A path or DataFrame in CATALYST's layout: fcs_colname, antigen and, optionally, marker_class."""
    table, origin = read_sheet(given, PANEL_COLUMNS, "The panel")
    if "antigen" not in table:
        raise InputError(f'{origin} has no column named "antigen" (or marker, target).')
    panel = Panel(origin, {}, [], [], set())
    for line, row in table.drop_duplicates().iterrows():
        channel = row["fcs_colname"]
        kind = row.get("marker_class", "").lower()
        if not channel or simple(channel) in panel.markers:
            raise InputError(f"{origin}: line {line} {f'repeats {channel}' if channel else 'has no channel'}.")
        if kind not in ("type", "state", "none", ""):
            raise InputError(f'{origin}: in line {line}, marker_class is "{kind}". It must be type, state or none.')
        panel.markers[simple(channel)] = row["antigen"]
        if kind == "none":
            panel.unused.add(simple(channel))
        elif row["antigen"]:
            panel.named.append(channel)
        if kind == "type":
            panel.clustering.append(channel)
    if sources:
        panel.check_against(sources)
    return panel
