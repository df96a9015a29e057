"""Spillover matrices as they are written: in an FCS keyword, or as a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.tables import NUMBER, Row, read_small_text, split_rows
from gpucyto.io.workbooks import WORKBOOK_SUFFIX, read_workbook

SPILLOVER_KEYS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")


@dataclass(frozen=True, eq=False)
class Spillover:
    """Row i holds what the dye of channel i adds to each channel."""

    names: tuple[str, ...]
    matrix: Array  # empty if a keyword names channels and holds no numbers
    origin: str


@dataclass(frozen=True)
class Spectra:
    """The matrix of a gating file. Each row holds what a dye adds to each detector, of which there may be more."""

    dyes: tuple[str, ...]
    detectors: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        lengths = [len(row) for row in self.rows]
        if not 0 < len(self.dyes) <= len(self.detectors) or lengths != [len(self.detectors)] * len(self.dyes):
            raise ValueError("its matrix needs a row for each dye, and a number in it for each detector")

    def detector_of(self, name: str) -> str:
        """The one that a dye is named after, or else is brightest in. Any other name is a channel's already."""
        if name in self.detectors or name not in self.dyes:
            return name
        return self.detectors[np.argmax(self.rows[self.dyes.index(name)])]


def spillover_names(keywords: Mapping[str, str]) -> list[str]:
    """The channels of a file's matrix, however damaged the rest of it is."""
    return _keyword(keywords)[1]


def keyword_spillover(keywords: Mapping[str, str], owner: object) -> Spillover | None:
    key, names, cells = _keyword(keywords)
    if not key:
        return None
    if names and not cells:
        return Spillover(tuple(names), np.empty((0, 0)), key)
    if len(cells) == 2 * len(names) ** 2:  # written with decimal commas, which cut each number in two
        cells = [f"{whole}.{fraction}" for whole, fraction in zip(cells[0::2], cells[1::2], strict=True)]
    if not names or len(cells) != len(names) ** 2 or not all(map(NUMBER.fullmatch, cells)):
        raise InputError(f"{owner}: its {key} keyword is damaged. Give a matrix, or set compensation to none.")
    return Spillover(tuple(names), _matrix(cells, len(names), owner), key)


def _keyword(keywords: Mapping[str, str]) -> tuple[str, list[str], list[str]]:
    """The keyword's name, its channels and its numbers. It holds their count, the channels, and then the rows."""
    key = next((key for key in SPILLOVER_KEYS if keywords.get(key)), "")
    size, *fields = (field.strip(" %") for field in keywords.get(key, "").strip(", ").split(","))
    count = int(size) if size.isdecimal() and len(size) < 6 and int(size) <= len(fields) else 0
    return key, fields[:count], fields[count:]


def read_spillover(given: Path | pd.DataFrame) -> Spillover:
    """A square table under a row of channel names, with or without those names, row numbers or notes beside it."""
    if isinstance(given, pd.DataFrame):
        path = Path("the matrix")
        content = given.to_csv(index=given.index.dtype.kind not in "iu")
        return _from_rows(split_rows(content.replace("%", ""), path)[1], path)
    if given.suffix.lower() != WORKBOOK_SUFFIX:
        return _from_rows(split_rows(read_small_text(given).replace("%", ""), given)[1], given)
    errors = []
    for rows in filter(None, read_workbook(given).values()):
        try:
            return _from_rows([Row(line, [cell.strip("% ") for cell in cells]) for line, cells in rows], given)
        except InputError as error:
            errors.append(error)
    raise errors[0] if errors else InputError(f"{given} has no sheet with a small table.")


def _from_rows(rows: list[Row], path: Path) -> Spillover:
    body, columns = _find_square(rows, path)
    names = _names_above(rows[-len(body) - 1].cells, columns, path)
    # No spillover reaches a thousand, so a mark can only be the decimal one.
    matrix = _matrix([row[column].replace(",", ".") for row in body for column in columns], len(names), path)
    for cells in zip(*body, strict=False):  # a column of the same names gives the order of the rows
        side = list(map(_letters, cells))
        if sorted(side) == sorted(map(_letters, names)) and not all(map(NUMBER.fullmatch, cells)):
            matrix = matrix[[side.index(_letters(name)) for name in names]]
            break
    if np.allclose(matrix.diagonal(), 100):
        matrix = matrix / 100
    if not np.allclose(matrix.diagonal(), 1):
        raise InputError(f"{path} is not a spillover matrix: its diagonal must be 1, or 100 for percentages.")
    return Spillover(tuple(names), matrix, path.name)


def _find_square(rows: list[Row], path: Path) -> tuple[list[list[str]], list[int]]:
    """The rows of the matrix, and the places of its columns in them."""

    def numbers_in(row: Row) -> list[int]:
        return [place for place, cell in enumerate(row.cells) if NUMBER.fullmatch(cell)]

    columns = numbers_in(rows[-1]) if rows else []
    count = len(list(takewhile(lambda row: numbers_in(row) == columns, reversed(rows))))
    body = [row.cells for row in rows[-min(count, len(columns)) :]]
    if len(columns) < 2 or len(body) == len(rows):
        raise InputError(f"{path} is not a square table of numbers under a row of channel names.")
    first_column = [row[columns[0]] for row in body]
    if any(first_column == list(map(str, range(start, start + len(columns) - 1))) for start in (0, 1)):
        columns = columns[1:]  # row numbers, as R and pandas write them
    if len(body) != len(columns):
        above = rows[-len(body) - 1]
        if numbers_in(above):
            raise InputError(f"{path}: line {above.line} or the next has a cell that is empty or not a number.")
        raise InputError(f"{path} is not square: it has {len(body)} rows of {len(columns)} numbers.")
    return body, columns


def _names_above(header: list[str], columns: list[int], path: Path) -> list[str]:
    names = [cell for cell in header if cell]
    if len(names) != len(columns):  # if it is, their places do not matter: R writes no cell above the rows' names
        names = [cell for place, cell in enumerate(header) if cell and place in columns]
    if len(names) != len(columns):
        raise InputError(f"{path} needs a channel name above each column of numbers.")
    return list(map(_channel, names))


def _channel(cell: str) -> str:
    return cell.partition("::")[0].strip()  # FlowJo writes "channel :: marker"


def _letters(cell: str) -> str:
    """R writes FITC-A down the side, but FITC.A along the top."""
    return re.sub(r"[\W_]", "", _channel(cell).casefold())


def _matrix(cells: Sequence[str], count: int, owner: object) -> Array:
    try:
        return np.array(cells, np.float64).reshape(count, count)
    except ValueError as error:
        raise InputError(f"{owner}: its spillover matrix is damaged ({error}).") from None
