"""Small tables of text with known columns: designs, panels and groups."""

import os
import re
import warnings
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.files import reading
from gpucyto.io.paths import TEXT_SUFFIXES
from gpucyto.io.tables import MAX_SHEET_CHARACTERS, SEPARATORS, parse_rows, read_small_text, written_text

WORKBOOK_SUFFIX = ".xlsx"


def is_sheet(given: object) -> bool:
    """Whether an option holds a table, or the path of one, and not a list of names."""
    return isinstance(given, os.PathLike | pd.DataFrame) or str(given).lower().endswith(
        (*TEXT_SUFFIXES, WORKBOOK_SUFFIX)
    )


def read_sheet(given: Any, columns: Mapping[str, Collection[str]], what: str) -> tuple[pd.DataFrame, str]:
    """A table of text, indexed by line, from a path, a DataFrame or a mapping; and its name for messages.

    `columns` maps each standard name to the other headers that mean the same. The header is the first row that
    names the first of them.
    """
    if isinstance(given, Mapping | pd.Series):
        given = pd.DataFrame(list(given.items()), columns=list(columns)[:2], dtype=object)
    if isinstance(given, pd.DataFrame):
        keep_index = given.index.name in columns and given.index.name not in given
        return _parse_sheet(given.convert_dtypes().to_csv(index=keep_index), columns, what), what
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be a path, a DataFrame or a mapping, not {type(given).__name__}.")
    return _parse_sheet(sheet_text(Path(given)), columns, given), str(given)


def sheet_text(path: Path) -> str:
    """A small table as delimited text. Of a workbook, its first sheet."""
    if path.suffix.lower() != WORKBOOK_SUFFIX:
        return read_small_text(path)
    with reading(path) as file, warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it lacks
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_SHEET_CHARACTERS:
                raise ValueError("it unpacks to more than 16 MB")
            cells = pd.read_excel(file, engine="openpyxl", header=None, dtype=str, keep_default_na=False)
        except (ValueError, LookupError, SyntaxError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    return cells.to_csv(sep="\t", header=False, index=False)


def means_a_column(header: object, columns: Mapping[str, Collection[str]]) -> bool:
    """Whether a header would be taken for one of the standard columns."""
    return any(_simple(str(header)) in map(_simple, (name, *others)) for name, others in columns.items())


def _parse_sheet(content: str, columns: Mapping[str, Collection[str]], path: object) -> pd.DataFrame:
    standard = {_simple(header): name for name, headers in columns.items() for header in (name, *headers)}
    first = next(iter(columns))
    found = []
    for separator in SEPARATORS:
        rows = list(parse_rows(content, separator, path))
        for at, row in enumerate(rows):
            known = [standard[_simple(cell)] for cell in row.cells if _simple(cell) in standard]
            if first in known:
                found.append((len(known), row.filled, -at, row, rows[at + 1 :]))
                break
    if not found:
        raise InputError(f'{path} has no column named "{first}" (or {", ".join(columns[first])}).')
    *_, header, body = max(found, key=lambda candidate: candidate[:3])
    exact = {standard[_simple(cell)] for cell in header.cells if _simple(cell) in map(_simple, columns)}
    standard = {key: name for key, name in standard.items() if name not in exact or key == _simple(name)}
    names = [standard.get(_simple(cell), cell) for cell in header.cells]
    for at, name in enumerate(names):
        if name and name in names[:at]:
            raise InputError(f'{path}: line {header.line} has two columns that mean "{name}".')
    for row in body:
        if any(row.cells[len(names) :]):
            raise InputError(f"{path}: line {row.line} has more cells than the header in line {header.line}.")
    padded = ((row.cells + [""] * len(names))[: len(names)] for row in body)
    cells = [[written_text(cell) for cell in row] for row in padded]
    table = pd.DataFrame(cells, [row.line for row in body], names, dtype=object)
    return table.loc[:, [bool(name) for name in names]]


def _simple(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())
