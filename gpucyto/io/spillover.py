"""Spillover matrices as they are written: in an FCS keyword, or as a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.sheets import sheet_text
from gpucyto.io.tables import NUMBER, split_rows

SPILLOVER_KEYS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")


@dataclass(frozen=True, eq=False)
class Spillover:
    """Row i holds what the dye of channel i adds to each channel."""

    names: tuple[str, ...]
    matrix: Array  # empty if a keyword names channels and holds no numbers
    origin: str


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
    """A square table under a row of channel names, with or without those names down its side."""
    if isinstance(given, pd.DataFrame):
        path = Path("the matrix")
        content = given.to_csv(index=given.index.dtype.kind not in "iu")
    else:
        path = given
        content = sheet_text(given)
    _, rows = split_rows(content.replace("%", ""), path)
    numbers = [[cell for cell in row.cells if NUMBER.fullmatch(cell)] for row in rows]
    count = len(numbers[-1]) if rows else 0
    is_square = 1 < count < len(rows) and all(len(row) == count for row in numbers[-count:])
    if not is_square or rows[-count - 1].filled < count:
        raise InputError(f"{path} is not a square table of numbers under a row of channel names.")

    names = [_channel(cell) for cell in rows[-count - 1].cells if cell][-count:]
    # No spillover reaches a thousand, so a mark can only be the decimal one.
    matrix = _matrix([cell.replace(",", ".") for row in numbers[-count:] for cell in row], count, path)
    side = [_letters(row.cells[0]) for row in rows[-count:]]
    if sorted(side) == sorted(map(_letters, names)):
        matrix = matrix[[side.index(_letters(name)) for name in names]]
    if np.allclose(matrix.diagonal(), 100):
        matrix = matrix / 100
    if not np.allclose(matrix.diagonal(), 1):
        raise InputError(f"{path} is not a spillover matrix: its diagonal must be 1, or 100 for percentages.")
    return Spillover(tuple(names), matrix, path.name)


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
