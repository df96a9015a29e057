"""Small tables of text with known columns: designs, panels and groups."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.paths import TEXT_SUFFIXES
from gpucyto.io.tables import SEPARATORS, Row, parse_rows, read_small_text, written_text
from gpucyto.io.workbooks import WORKBOOK_SUFFIX, Continued, read_workbook

type Columns = Mapping[str, Collection[str]]  # each standard name, and the other headers that mean the same


def is_sheet(given: object) -> bool:
    """Whether an option holds a table, or the path of one, and not a list of names."""
    return isinstance(given, os.PathLike | pd.DataFrame) or str(given).lower().endswith(
        (*TEXT_SUFFIXES, WORKBOOK_SUFFIX)
    )


def read_sheet(
    given: Any, columns: Columns, what: str, keys: Sequence[str] = (), *, first_is_key: bool = False
) -> tuple[pd.DataFrame, str]:
    """A table of text, indexed by line, from a path, a DataFrame or a mapping; and its name for messages.

    The header is the first row that names the first of the columns, or one of the other `keys`. With
    `first_is_key`, it may instead start with an empty cell, as it does above the names of rows.
    """
    keys = [next(iter(columns)), *keys, *[""] * first_is_key]
    if isinstance(given, Mapping | pd.Series):
        given = pd.DataFrame(
            list(given.items()), columns=[keys[0], list(columns)[-1 if first_is_key else 1]], dtype=object
        )
    if isinstance(given, pd.DataFrame):
        keep_index = given.index.name in columns and given.index.name not in given
        return _from_text(given.convert_dtypes().to_csv(index=keep_index), columns, keys, what), what
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, a DataFrame or a mapping, not {type(given).__name__}.")
    if Path(given).suffix.lower() == WORKBOOK_SUFFIX:
        return _from_workbook(Path(given), columns, keys), str(given)
    return _from_text(read_small_text(Path(given)), columns, keys, given), str(given)


def means_a_column(header: object, columns: Columns) -> bool:
    """Whether a header would be taken for one of the standard columns."""
    return _simple(str(header)) in _standard_names(columns)


class _Found(NamedTuple):
    known: int  # how many of the standard columns its header has
    header: Row
    body: list[Row]


def _from_text(content: str, columns: Columns, keys: Sequence[str], owner: object) -> pd.DataFrame:
    tries = (_find_header(list(parse_rows(content, separator, owner)), columns, keys) for separator in SEPARATORS)
    found = [each for each in tries if each]
    if not found:
        raise _no_header(owner, columns)
    return _table(max(found, key=lambda each: (each.known, each.header.filled, -each.header.line)), columns, owner)


def _from_workbook(path: Path, columns: Columns, keys: Sequence[str]) -> pd.DataFrame:
    """The sheet with most of the standard columns, and the first of those."""
    sheets = read_workbook(path)
    found = {name: each for name, rows in sheets.items() if (each := _find_header(rows or [], columns, keys))}
    if not found:
        skipped = [name for name, rows in sheets.items() if rows is None]
        raise _no_header(
            path, columns, f' The sheet "{skipped[0]}" is too large to be such a table.' if skipped else ""
        )
    best = max(found, key=lambda name: found[name].known)
    table = _table(found[best], columns, path)
    for name, other in found.items():
        is_alike = set(map(_simple, other.header.cells)) - {""} == set(map(_simple, found[best].header.cells)) - {""}
        if is_alike and _table(other, columns, path).to_numpy().tolist() != table.to_numpy().tolist():
            raise InputError(f'{path} has two such tables, in the sheets "{best}" and "{name}". Hide one of them.')
    return table


def _find_header(rows: list[Row], columns: Columns, keys: Sequence[str]) -> _Found | None:
    """A title above the table may be just the name of a column, so a row with several of them comes first."""
    standard = _standard_names(columns)
    found = None
    for at, row in enumerate(rows):
        known = {standard[key] for key in map(_simple, row.cells) if key in standard}
        if known & set(keys):
            if len(set(row.cells) - {""}) > 1:
                return _Found(len(known), row, rows[at + 1 :])
            found = found or _Found(len(known), row, rows[at + 1 :])
        elif "" in keys and row.filled > 1 and not row.cells[0]:
            return _Found(len(known) + 1, Row(row.line, [keys[0], *row.cells[1:]]), rows[at + 1 :])
    return found


def _no_header(owner: object, columns: Columns, more: str = "") -> InputError:
    name, others = next(iter(columns.items()))
    return InputError(f'{owner} has no column named "{name}" (or {", ".join(others)}).{more}')


def _table(found: _Found, columns: Columns, owner: object) -> pd.DataFrame:
    _, header, body = found
    standard = _standard_names(columns)
    exact = {standard[_simple(cell)] for cell in header.cells if _simple(cell) in map(_simple, columns)}
    standard = {key: name for key, name in standard.items() if name not in exact or key == _simple(name)}
    names = ["" if isinstance(cell, Continued) else standard.get(_simple(cell), cell) for cell in header.cells]
    for at, name in enumerate(names):
        if name and name in names[:at]:
            raise InputError(f'{owner}: line {header.line} has two columns that mean "{name}".')
    named = [at for at, name in enumerate(names) if name]
    rows = {}
    for row in body:
        if any(row.cells[len(names) :]):
            raise InputError(f"{owner}: line {row.line} has more cells than the header in line {header.line}.")
        cells = [row.cells[at] if at < len(row.cells) else "" for at in named]
        if any(cells) and row.cells != header.cells:
            rows[row.line] = [written_text(str(cell)) for cell in cells]
    return pd.DataFrame(list(rows.values()), list(rows), [names[at] for at in named], dtype=object)


def _standard_names(columns: Columns) -> dict[str, str]:
    return {_simple(header): name for name, headers in columns.items() for header in (name, *headers)}


def _simple(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())
