"""What a file's names say of each column: its marker, and whether it is an antibody at all.

In doubt, a column is an antibody. Every other column gets a reason, which the user is shown.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from gpucyto.preprocess.names import tags
from gpucyto.preprocess.names.rules import Role, rule_for, words_of
from gpucyto.preprocess.names.tags import Style, bare_name, has_metal

ANOTHER_RECORD = "another record of a detector that is used"
NO_MARKER = ("na", "nan", "none", "null")
INTERCALATOR = re.compile(r"Ir19[13]|19[13]Ir")  # never on an antibody, whatever its channel is called
HYPHENLESS_SCATTER = re.compile(r"[FS]SC[AHW]")
# What image analysis measures of a stain in each cell, beside its mean
STATISTIC = re.compile(
    r"\b(?:median|max|min|std(?: ?dev)?|sd|mad|variance|range|integrated|sum|total|edge|(?:lower|upper) quartile)\b"
)
SERVICE_METAL = re.compile(r"Pd|Rh|Sn|I(?!n)|Xe|Cs|Ba|Ce|Os|Pt|Pb")  # barcodes, beads, cisplatin and contaminants


@dataclass(frozen=True)
class Column:
    channel: str
    marker: str  # as the file or the panel gives it
    name: str  # the bare marker, or else the channel; unique in its sample
    role: Role
    bare: str  # the marker without its tags, or "" if the column has none
    reason: str = ""  # why it is not an antibody

    @classmethod
    def plain(cls, name: str) -> Self:
        """A column whose name is not to be interpreted."""
        return cls(name, "", name, Role.ANTIBODY, name)

    def set_aside(self, role: Role, reason: str) -> Self:
        return replace(self, role=role, reason=reason)


@lru_cache(maxsize=1 << 14)
def simple(name: str) -> str:
    """Names that differ only in letter case, spaces and punctuation are the same name. CD4+ and CD4- are not."""
    letters = re.sub(r"[^\w+]|_", "", unicodedata.normalize("NFKC", name).casefold())
    return f"{letters}-" if name.rstrip().endswith("-") else letters


@lru_cache(maxsize=256)  # the files of a batch mostly share one panel
def describe_columns(channels: tuple[str, ...], markers: tuple[str, ...]) -> tuple[Column, ...]:
    detectors = list(map(_with_hyphen, channels)) if any(map(HYPHENLESS_SCATTER.fullmatch, channels)) else channels
    written = [
        _written(detector, "" if marker == channel else marker)
        for detector, channel, marker in zip(detectors, channels, markers, strict=True)
    ]
    style = Style.of([detector for detector, _ in written], [stain for _, stain in written])
    stains = [bare_name(stain, detector, style) for detector, stain in written if stain]
    has_stains = any(stain and not rule_for(stain) for stain in stains)
    columns = [
        _describe(Column(channel, marker, channel, Role.ANTIBODY, ""), detector, stain, style, has_stains)
        for channel, marker, (detector, stain) in zip(channels, markers, written, strict=True)
    ]
    columns = _with_copies_marked(columns, [detector for detector, _ in written])
    return _with_unique_names(_with_axes_marked(_with_statistics_marked(columns)))


def _with_hyphen(channel: str) -> str:
    """Some programs strip it from every name, which makes FSCA and FITCH."""
    restored = re.sub(r"(?<=\w)(?=[AHW]$)", "-", channel)
    is_detector = rule_for(restored, by_channel=True) or not bare_name(restored, restored, Style(False, False, False))
    return restored if is_detector else channel


def _written(channel: str, marker: str) -> tuple[str, str]:
    """The detector's name, and the stain's if one is written. OMIQ joins the two with three underscores."""
    detector, _, joined = channel.partition("___")
    stain = marker.rpartition("___")[2] or joined
    is_repeated = simple(tags.without_wrapping(stain)) == simple(tags.without_wrapping(detector))
    return detector, "" if is_repeated or stain.lower() in NO_MARKER else stain


def _describe(column: Column, detector: str, stain: str, style: Style, has_stains: bool) -> Column:
    of_stain = bare_name(stain, detector, style)
    bare = of_stain or bare_name(detector, detector, style)
    column = replace(column, name=bare or column.channel, bare=bare)
    is_metal = style.has_metals and has_metal(detector)

    rule = None if is_metal else rule_for(detector, by_channel=bool(stain))
    rule = rule or rule_for(bare or stain or detector)
    if rule and rule.reason == "beads" and tags.CD_NUMBER.search(bare):  # an antibody on one of the beads' metals
        rule = None
    is_optical = bool(tags.split_pulse(detector)[1]) and not bare_name(detector, detector, style)
    if rule and rule.is_everyday_word and of_stain and is_optical:  # such as the Donor of a FRET pair
        rule = None
    if is_metal and INTERCALATOR.search(detector):
        name = column.name if rule and rule.reason == "a DNA stain" else column.channel
        return replace(column, name=name).set_aside(Role.TECHNICAL, "a DNA stain")
    if rule and not (is_metal and rule.role == Role.METADATA):
        if rule.by_channel or rule.reason == "an empty channel" or not (stain or is_metal):  # no stain names it
            column = replace(column, name=column.channel)
        return column.set_aside(rule.role, rule.reason)
    if is_metal and not bare and SERVICE_METAL.search(detector):
        return column.set_aside(Role.TECHNICAL, "a metal with no marker")

    # Where a file writes its stains apart, a channel such as "NewDye-A" with none is a spare detector.
    stem, pulse = tags.split_pulse(tags.without_wrapping(detector))
    has_no_dye = bare in (stem, tags.without_wrapping(detector))
    is_spare = has_stains and not of_stain and pulse and has_no_dye and not tags.CD_NUMBER.match(bare)
    if not bare or (is_spare and not tags.REPORTER.fullmatch(bare)):
        reason = "a metal with no marker" if is_metal else "a detector with no marker"
        return replace(column, name=column.channel, bare="").set_aside(Role.UNNAMED, reason)
    return column


def _with_copies_marked(columns: list[Column], detectors: Sequence[str]) -> list[Column]:
    """Of the columns that record one detector, as area, height, log and so on, only the best is its signal."""
    parts = [tags.split_pulse(tags.without_wrapping(detector)) for detector in detectors]
    is_signal = [column.role in (Role.ANTIBODY, Role.UNNAMED) for column in columns]
    pulses = [pulse if signal else "" for (_, pulse), signal in zip(parts, is_signal, strict=True)]
    is_analogue = sum(map(_is_height, pulses)) > sum(map(_is_area, pulses))  # its signal is the height

    def merit(at: int) -> tuple[bool, ...]:
        pulse = pulses[at]
        return (
            not tags.TRANSFORMED.search(detectors[at]),
            not _is_width(pulse),
            bool(columns[at].bare),
            bool(tags.COMPENSATED.search(detectors[at])),
            "log" in pulse,
            _is_height(pulse) if is_analogue else not _is_height(pulse),
        )

    by_detector = defaultdict(list)
    for at, (stem, _) in enumerate(parts):
        if is_signal[at]:
            by_detector[simple(stem)].append(at)
    marked = list(columns)
    for members in by_detector.values():
        best = max(members, key=merit)
        for at in members:
            has_no_marker_of_its_own = simple(columns[at].bare) in ("", simple(columns[best].bare))
            if detectors[at] != detectors[best] and (has_no_marker_of_its_own or _is_width(pulses[at])):
                marked[at] = _as_copy(columns[at], columns[best], pulses[at], detectors[at])
    return marked


def _with_statistics_marked(columns: list[Column]) -> list[Column]:
    """A column is no further stain if it differs from a stain's mean only in what is measured."""

    def stain(column: Column) -> str:
        return " ".join(re.sub(r"\bmean\b", "", STATISTIC.sub("", words_of(column.channel, by_case=True))).split())

    words = [words_of(column.channel, by_case=True) for column in columns]
    with_mean = {
        stain(each) for each, own in zip(columns, words, strict=True) if "mean" in own and not STATISTIC.search(own)
    }
    return [
        column.set_aside(Role.METADATA, "another statistic of a stain whose mean is used")
        if column.role == Role.ANTIBODY and STATISTIC.search(own) and stain(column) in with_mean
        else column
        for column, own in zip(columns, words, strict=True)
    ]


def _with_axes_marked(columns: list[Column]) -> list[Column]:
    """Two untagged columns that differ only in a last X and Y are a place, whatever they are called."""
    untagged = {
        simple(each.name)
        for each in columns
        if each.role == Role.ANTIBODY and simple(each.name) == simple(each.channel)
    }
    stems = {name[:-1] for name in untagged if name.endswith("x") and f"{name[:-1]}y" in untagged and len(name) > 4}
    axes = untagged & {stem + letter for stem in stems for letter in "xyz"}
    return [each.set_aside(Role.METADATA, "a coordinate") if simple(each.name) in axes else each for each in columns]


def _as_copy(column: Column, original: Column, pulse: str, detector: str) -> Column:
    if tags.TRANSFORMED.search(detector):
        return replace(column, name=column.channel).set_aside(Role.METADATA, "a transformed copy of another column")
    name = column.channel
    if column.bare and column.marker and len(pulse) == 1:
        name = f"{original.name}-{pulse.upper()}"
    return replace(column, name=name).set_aside(Role.TECHNICAL, ANOTHER_RECORD)


def _is_area(pulse: str) -> bool:
    return bool(re.fullmatch(r"a|.*area.*|.*int.*|l..a|al..", pulse))


def _is_height(pulse: str) -> bool:
    return bool(re.fullmatch(r"h|.*height.*|.*peak.*|l..h|hl..", pulse))


def _is_width(pulse: str) -> bool:
    return bool(re.fullmatch(r"w|t|.*width.*|.*tof.*|l..w|wl..", pulse))


def _with_unique_names(columns: list[Column]) -> tuple[Column, ...]:
    """A marker that is on several channels gets its channel in its name, and a repeated channel gets a number."""
    uses = Counter(simple(column.name) for column in columns if column.role == Role.ANTIBODY)
    uses.update(
        simple(column.name) for column in columns if column.role != Role.ANTIBODY and column.name != column.channel
    )
    seen: Counter[str] = Counter()
    unique = list(columns)
    for at in sorted(range(len(columns)), key=lambda at: columns[at].role != Role.ANTIBODY):
        column = columns[at]
        name = column.name
        if uses[simple(name)] > 1 and name != column.channel:
            name = f"{name} [{column.channel}]"
        seen[simple(name)] += 1
        if seen[simple(name)] > 1:
            name = f"{name} [{seen[simple(name)]}]"
        unique[at] = replace(column, name=name)
    return tuple(unique)
