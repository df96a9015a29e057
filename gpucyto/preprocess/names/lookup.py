"""Finding the column that a typed name means, and telling whether two names mean one marker."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.preprocess.names.describe import Column, describe_columns, simple
from gpucyto.preprocess.names.tags import ISOTOPE, METAL

WORD_BREAK = re.compile(r"[_\s/()\[\]:]+")
GREEK = {"alpha": "a", "beta": "b", "gamma": "g", "delta": "d", "epsilon": "e"}
GREEK |= dict(zip("αβγδε", "abgde", strict=True))
SYNONYMS = (
    "CD45R B220, CD56 NCAM, CD62L LSelectin, CD117 cKit, CD127 IL7Ra, CD134 OX40, CD137 41BB, CD152 CTLA4, "
    "CD154 CD40L, CD183 CXCR3, CD184 CXCR4, CD185 CXCR5, CD192 CCR2, CD194 CCR4, CD195 CCR5, CD196 CCR6, "
    "CD197 CCR7, CD223 LAG3, CD274 PDL1, CD278 ICOS, CD279 PD1, CD294 CRTH2, CD314 NKG2D, CD326 EpCAM, "
    "CD335 NKp46, CD366 TIM3, TCRgd gdTCR, "
    "CD303 BDCA2, CD317 PDCA1, CD170 SiglecF, TCRVa7.2 Va7.2, TCRb TCRbeta, FceRIa FceRI, CD161 KLRB1, MHCII MHC2"
)
USUAL_NAME = {simple(other): simple(usual) for usual, other in map(str.split, SYNONYMS.split(", "))}


def listed(markers: Any) -> list[Any]:
    """A list of markers from a sequence, from text such as "CD3,CD4", or from a single one."""
    if isinstance(markers, str):
        return [name for name in markers.split(",") if name.strip()]
    return list(markers) if isinstance(markers, Iterable) else [markers]


def find_column(typed: str, columns: Sequence[Column], owner: object) -> int:
    """The column that a typed name means. Closer kinds of match come first."""
    wanted = simple(typed)
    tests: tuple[Callable[[Column], bool], ...] = (
        lambda column: wanted == simple(without_channel(column)),
        lambda column: typed.strip() in (column.name, column.channel),
        lambda column: wanted in map(simple, (column.name, column.channel, column.marker)),
        lambda column: is_with_tags(typed, column),
        lambda column: wanted in map(simple, WORD_BREAK.split(f"{column.name} {column.marker}")),
        lambda column: isotope(typed) == isotope(column.channel) != "" and bool(ISOTOPE.fullmatch(typed.strip())),
    )
    for matches in tests:
        found = [at for at, column in enumerate(columns) if wanted and matches(column)]
        if len(found) == 1:
            return found[0]
        if found:
            options = " or ".join(_both_names(columns[at]) for at in found)
            raise InputError(f'In {owner}, "{typed}" could be {options}. Give the channel instead.')
    closest = max(columns, key=lambda column: _likeness(typed, column))
    advice = (
        f" If they are one marker, {how_to_rename(closest.name, typed)}." if look_alike(typed, closest.name) else ""
    )
    raise InputError(f'{owner} has no marker "{typed}". The closest is {_both_names(closest)}.{advice}')


def find_name(typed: str, names: Sequence[object], owner: object) -> int:
    """`find_column` among bare names."""
    return find_column(typed, [Column.plain(str(name)) for name in names], owner)


def column_of(source: Source, events: Array, typed: str) -> Any:
    """One channel of a file's events, or any column of a table, text too."""
    if source.fetch_columns is None:
        return events[:, find_column(typed, describe_columns(source.channels, source.markers), source)]
    table = source.fetch_columns()
    if table.columns.empty:
        raise InputError(f'{source} has no column "{typed}".')
    return table.iloc[:, find_name(typed, list(table), source)]


def is_with_tags(typed: str, column: Column) -> bool:
    """Whether a name is the column's marker with some of its own tags, as "CD3 FITC" is of "CD3 FITC-A"."""
    return bool(column.bare) and _words(column.bare) <= _words(typed) <= _words(f"{column.channel} {column.marker}")


def look_alike(first: str, second: str) -> bool:
    """Whether two different names may well mean one marker, as CD8 and CD8a do, or CCR7 and CD197_CCR7."""
    return any(
        shorter == longer or (longer[:-1] == shorter and shorter[-1].isdigit() and longer[-1].isalpha())
        for one in _spellings(first)
        for other in _spellings(second)
        for shorter, longer in [sorted((one, other), key=len)]
    )


def place_of_marker(typed: str, markers: Sequence[str]) -> int | None:
    """Under any of its names. CD8 is also CD8a, and CD3 is CD3e."""
    wanted = _spellings(typed.strip())
    chains = {name + letter for name in wanted for letter in "ae"} | {
        re.sub(r"(?<=\d)[ae]$", "", name) for name in wanted
    }
    exact = [at for at, marker in enumerate(markers) if simple(marker) == simple(typed)]
    chains = {name for name in chains if re.fullmatch(r"cd(3|8|16)[ae]?", name)}
    known = [at for names in (wanted, chains) for at, marker in enumerate(markers) if names & _spellings(marker)]
    return next(iter(exact + known), None)


def how_to_rename(old: str, new: str) -> str:
    return (
        f'rename it with a panel table whose row has the fcs_colname "{old}" and the antigen "{new}" '
        f'(in Python, panel={{"{old}": "{new}"}})'
    )


def without_channel(column: Column) -> str:
    """A marker that is on several channels has its channel in its name."""
    return column.name.removesuffix(f" [{column.channel}]")


def _spellings(name: str) -> set[str]:
    """The name and any second names in it, with Greek letters as Latin ones and synonyms as one."""
    parts = [part for part in re.split(r"[_()]| \[.*", name) if len(part) > 2]
    are_different_markers = sum(bool(re.match(r"(?i)cd\d", part)) for part in parts) > 1  # a dump channel
    spellings = set()
    for spelling in map(simple, [name] if are_different_markers or len(parts) > 2 else [name, *parts]):
        spelling = re.sub("|".join(GREEK), lambda letter: GREEK[letter[0]], spelling)
        spellings.add(USUAL_NAME.get(spelling, spelling))
    return spellings - {""}


def isotope(name: str) -> str:
    """The metal in a name, in one spelling for Ce140, 140Ce and (Ce140)Di."""
    found = METAL.search(name)
    return "".join(sorted(re.findall(r"\d+|[A-Z][a-z]?", re.sub(r"D[id]$", "", found[0])))) if found else ""


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def _likeness(typed: str, column: Column) -> tuple[bool, float]:
    matchers = (
        difflib.SequenceMatcher(None, simple(typed)[:100], simple(name)[:100]) for name in (column.name, column.channel)
    )
    return look_alike(typed, column.name), max(matcher.ratio() for matcher in matchers)


def _both_names(column: Column) -> str:
    name = without_channel(column)
    return f'"{name}"' if name == column.channel else f'"{name}" ({column.channel})'
