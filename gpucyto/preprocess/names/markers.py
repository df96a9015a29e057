"""Choosing the markers that events are compared by, and saying why each other column is left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from gpucyto.errors import InputError, warn
from gpucyto.io.sources import Source
from gpucyto.preprocess.names.columns import channel_clashes, default_markers
from gpucyto.preprocess.names.describe import Column, simple
from gpucyto.preprocess.names.lookup import find_column, how_to_rename, is_with_tags, look_alike, without_channel
from gpucyto.preprocess.names.panel import Panel
from gpucyto.preprocess.names.rules import Role
from gpucyto.preprocess.names.tags import CD_NUMBER

LONGEST_BARE_NAME = 12  # letters, as in Cytokeratin8
NOT_THE_MARKER = {"isotype", "iso", "fmo", "dump", "ra", "ro"}  # words that make CD45_… something other than CD45


@dataclass(frozen=True, eq=False)
class Panels:
    """The samples with their columns. Choosing a marker gives it one name in all of them."""

    sources: Sequence[Source]
    columns: list[list[Column]]

    def choose(self, typed: Sequence[str] | None, panel: Panel | None, *, keep_spelling: bool) -> list[str]:
        """The typed markers, or else the antibodies that all samples share."""
        clashes = channel_clashes(self.sources)
        if typed:
            chosen = [self._find_everywhere(name, clashes, keep_spelling) for name in typed]
        else:
            self._check_text_columns()
            chosen = self._shared_antibodies()
            if panel is None:
                self._check_are_stains(chosen)
            for clash in clashes.values():
                warn(f"{clash} The files are lined up by marker.")
        for name in chosen:
            if chosen.count(name) > 1:
                raise InputError(f'The marker "{name}" is listed more than once.')
        used = {simple(column.channel) for columns in self.columns for column in columns if column.name in chosen}
        for channel in used & clashes.keys():
            if panel and panel.markers.get(channel):
                raise InputError(f"{clashes[channel]} One panel, {panel.origin}, cannot name both.")
        if panel:
            for source in {(source.channels, source.markers): source for source in self.sources}.values():
                panel.check_names(source)
        return chosen

    def left_out(self, chosen: Sequence[str], otherwise: str) -> dict[str, str]:
        """The reason for each column that is not chosen. `otherwise` is that of an antibody."""
        reasons = {name: "not numbers" for source in self.sources for name in source.text_columns}
        for columns in self.columns:
            reasons |= {each.name: each.reason or reasons.get(each.name, otherwise) for each in columns}
        return {name: reason for name, reason in reasons.items() if name not in chosen}

    def _find_everywhere(self, typed: str, clashes: dict[str, str], keep_spelling: bool) -> str:
        samples = list(zip(self.sources, self.columns, strict=True))
        places = [find_column(typed, columns, source) for source, columns in samples]
        found = [columns[at] for columns, at in zip(self.columns, places, strict=True)]
        if simple(typed) in clashes and any(simple(column.channel) == simple(typed) for column in found):
            raise InputError(f"{clashes[simple(typed)]} Name the marker instead of the channel.")
        plainest = min(found, key=lambda column: (not column.bare, len(column.name), column.name))
        name = typed if keep_spelling else plainest.name

        for (source, columns), at in zip(samples, places, strict=True):
            column = columns[at]
            if column.name == name:
                continue
            if column.bare and simple(typed) != simple(column.channel) and not is_with_tags(name, column):
                _check_same_marker(typed, name, without_channel(column), source)
            if any(other.name == name for other in columns):
                raise InputError(f'"{typed}" is {name} in another sample, but {source} has {name} on another channel.')
            columns[at] = replace(column, name=name)
        return name

    def _check_text_columns(self) -> None:
        for source in self.sources:
            for name in filter(CD_NUMBER.fullmatch, source.text_columns):
                raise InputError(f"{source}: the column {name} holds text, not numbers. Mend it, or list the markers.")

    def _check_are_stains(self, chosen: Sequence[str]) -> None:
        """In a table that is mostly something else, a column that no rule knows is likelier more of that."""
        columns = self.columns[0]
        if 2 * sum(column.role == Role.METADATA for column in columns) <= len(columns):
            return
        untagged = [each.name for each in columns if each.name in chosen and each.name == each.channel]
        if odd := [name for name in untagged if len(simple(name)) > LONGEST_BARE_NAME and not CD_NUMBER.search(name)]:
            raise InputError(
                f"Most columns of {self.sources[0]} are not stains, and it is unclear whether {', '.join(odd[:4])} "
                f"{'is one' if len(odd) == 1 else 'are'}. List the markers, or correct the table that "
                "gpucyto info --write-panel makes."
            )

    def _shared_antibodies(self) -> list[str]:
        lists = [default_markers(columns) for columns in self.columns]
        shared = set(lists[0]).intersection(*lists)
        if len(set(map(len, lists))) > 1 and any(source.kind == "array" for source in self.sources):
            widths = ", ".join(f"{source} has {len(source.channels)}" for source in self.sources[:4])
            raise InputError(f"Arrays are lined up by position, so they need the same number of markers: {widths}.")

        present = [{column.name for column in columns} for columns in self.columns]
        unshared = sorted({name for names in lists for name in names} - set.intersection(*present))
        self._check_spellings(unshared, present)
        if not shared:
            source, names = min(zip(self.sources, lists, strict=True), key=lambda pair: len(pair[1]))
            has = f"The samples share no antibody: {source} has {', '.join(names)}"
            cause = has if names else f"{source} has no antibody channel"
            raise InputError(f"{cause}. Name the markers, or give a panel table.")
        if unshared:
            warn(f"Not in every sample, so not compared: {', '.join(unshared)}.")
        return min([name for name in names if name in shared] for names in lists)  # whatever the order of the files

    def _check_spellings(self, unshared: Sequence[str], present: Sequence[set[str]]) -> None:
        """Two spellings of one marker would otherwise both be left out."""
        for first, second in combinations(unshared, 2):
            if look_alike(first, second) and not any({first, second} <= names for names in present):
                one, other = (
                    next(s for s, names in zip(self.sources, present, strict=True) if name in names)
                    for name in (first, second)
                )
                raise InputError(
                    f"{one} has {first} where {other} has {second}. If they are one marker, "
                    f"{how_to_rename(second, first)}. If not, list the markers to use."
                )


def _check_same_marker(typed: str, name: str, own: str, source: Source) -> None:
    """One word can find different things: CD3, and a dump channel CD3/CD19. A second name, CD196_CCR6, is fine."""
    if simple(own) == simple(name.partition(" [")[0]):
        return
    shorter, longer = sorted(({simple(word) for word in each.split("_")} for each in (name, own)), key=len)
    cd_numbers = [word for word in longer if re.fullmatch(r"cd\d\w*", word)]
    if not shorter < longer or len(cd_numbers) > 1 or longer & NOT_THE_MARKER:
        raise InputError(f'"{typed}" is {own} in {source}, but {name} elsewhere. Leave it out, or correct the names.')
    warn(f"{own} in {source} is taken to be {name}.")
