"""The rows of an .xlsx workbook's sheets, as their author sees them."""

import datetime
import io
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from gpucyto.errors import InputError
from gpucyto.io.files import reading
from gpucyto.io.tables import MAX_SHEET_CHARACTERS, Row

WORKBOOK_SUFFIX = ".xlsx"
MAX_WORKBOOK_BYTES = 1 << 26  # unpacked, of what the sheets share and of those that are read
MAX_CELLS = 1 << 22  # of a sheet: its rows that hold something, times such columns


class Continued(str):
    """The text of a merged cell, in a column after its first."""


def read_workbook(path: Path) -> dict[str, list[Row] | None]:
    """Each visible sheet, without its empty rows and columns. One that is too large for a small table is None."""
    from openpyxl import load_workbook

    with reading(path) as file, warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles that it lacks
        try:
            members = zipfile.ZipFile(file).infolist()
            shared = [each for each in members if each.filename.endswith(".xml") and "worksheets/" not in each.filename]
            unpacked = sum(member.file_size for member in shared)
            _check_size(unpacked)
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
                if sheet.sheet_state == "visible":
                    with sheet._get_source() as source:  # a sheet that is read as a stream does not give its merges
                        content = source.read(MAX_SHEET_CHARACTERS + 1)
                    is_small = len(content) <= MAX_SHEET_CHARACTERS
                    unpacked += len(content) * is_small
                    _check_size(unpacked)
                    sheets[sheet.title] = _rows(sheet, content) if is_small else None
        except (ValueError, LookupError, TypeError, SyntaxError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    return sheets


def _check_size(unpacked: int) -> None:
    if unpacked > MAX_WORKBOOK_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_WORKBOOK_BYTES >> 20} MB")


def _rows(sheet: Any, content: bytes) -> list[Row] | None:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # or every row is as long as the furthest cell
    cells: dict[tuple[int, int], str] = {}
    seen = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if (seen := seen + len(values) + 1) > MAX_CELLS:
            return None
        cells |= {(line, at): _text(value) for at, value in enumerate(values, 1) if value is not None}
    lines = sorted({line for line, _ in cells})
    columns = sorted({column for _, column in cells})
    if len(lines) * len(columns) > MAX_CELLS:
        return None

    for _, element in iterparse(io.BytesIO(content)):
        if element.tag.endswith("}mergeCell"):
            left, top, right, bottom = range_boundaries(element.get("ref", ""))
            text = cells.get((top, left), "")
            for line in lines[bisect_left(lines, top) : bisect_right(lines, bottom)]:
                covered = columns[bisect_left(columns, left) : bisect_right(columns, right)]
                cells |= {(line, column): text if column == left else Continued(text) for column in covered}
                if (seen := seen + len(covered) + 1) > 2 * MAX_CELLS:
                    raise ValueError("its merged cells overlap")
        element.clear()
    rows = (Row(line, [cells.get((line, column), "") for column in columns]) for line in lines)
    return [row for row in rows if row.filled]


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return f"{value:.15g}" if isinstance(value, float) else str(value).replace("\xa0", " ").strip()
