"""Delimited text as people save it: any usual separator, decimal commas, empty rows, a title above the header."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.files import reading, writing

SEPARATORS = "\t;,|"  # a comma comes late because it may be a decimal mark
HEAD_ROWS = 200  # from which the layout of an event table is worked out
MAX_SHEET_CHARACTERS = 1 << 24
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
FORMULA = re.compile(r"^(?=\s*[-=+@\t\r])(?![-+]?[\d.]+$)")
MISSING = ("", "na", "nan", "n/a", "#n/a")


class Row(NamedTuple):
    line: int  # the last line of the row, from 1
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def read_events_table(path: Path) -> pd.DataFrame:
    """A header row and the events below it. Columns that are not all numbers are left as text."""
    with _text(path) as text:
        separator, rows = split_rows(text.read(MAX_SHEET_CHARACTERS // 16), path, HEAD_ROWS)
        header = _events_header(rows, path)
        body = [row for row in rows if row.line > header.line]
        decimal = decimal_mark(body, separator, path)
        text.seek(0)
        width = max(len(row.cells) for row in (header, *body))
        layout = {"sep": separator, "decimal": decimal, "skiprows": header.line, "names": range(width)}
        # Read in runs: pandas warns of a column whose type changes from one of its own runs to the next.
        runs = pd.read_csv(text, **layout, skipinitialspace=True, chunksize=50_000, low_memory=False)
        table = pd.concat(runs)
    names = header.cells + [""] * (width - len(header.cells))
    if all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in body):
        names = ["", *header.cells]  # R writes row names with no header above them
    for column, name in enumerate(names):
        if column and not name and table[column].notna().any():
            raise InputError(f"{path}: column {column + 1} has values but no name in line {header.line}.")
    table = table.dropna(how="all").set_axis(names, axis=1).loc[:, [bool(name) for name in names]]
    if decimal == ",":  # pandas has left the commas in any column that also holds text
        table = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(_with_point))
    return table


def read_sheet(path: Path, columns: Mapping[str, Collection[str]]) -> pd.DataFrame:
    """A small table of text, indexed by line, under the first row that names the first of `columns`.

    `columns` maps each standard name to the other headers that mean the same.
    """
    return _parse_sheet(read_small_text(path), columns, path)


def sheet_from_frame(table: pd.DataFrame, columns: Mapping[str, Collection[str]], owner: str) -> pd.DataFrame:
    return _parse_sheet(table.to_csv(index=False), columns, owner)


def _parse_sheet(content: str, columns: Mapping[str, Collection[str]], path: object) -> pd.DataFrame:
    standard = {_simple(header): name for name, headers in columns.items() for header in (name, *headers)}
    first, found = next(iter(columns)), []
    for separator in SEPARATORS:
        rows = list(_rows(content, separator, path))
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
    cells = [
        [
            "" if cell.lower() in MISSING else written_text(cell)
            for cell in (row.cells + [""] * len(names))[: len(names)]
        ]
        for row in body
    ]
    table = pd.DataFrame(cells, [row.line for row in body], names, dtype=object)
    return table.loc[:, [bool(name) for name in names]]


def write_table(path: Path, table: pd.DataFrame) -> None:
    """CSV in which no text can be taken for a formula: such a cell gets a leading apostrophe."""
    import pyarrow.csv

    columns = [
        pyarrow.array(
            column if column.dtype.kind in "biuf" else column.map(_inert, na_action="ignore"),
            from_pandas=True,
        )
        for _, column in table.items()
    ]
    with writing(path) as file:
        pyarrow.csv.write_csv(pyarrow.table(columns, [_inert(name) for name in table.columns]), file)


def read_small_text(path: Path) -> str:
    with _text(path) as text:
        content = text.read(MAX_SHEET_CHARACTERS + 1)
    if len(content) > MAX_SHEET_CHARACTERS:
        raise InputError(f"{path} is too large for this kind of table: the limit is 16 MB.")
    return content


def split_rows(content: str, path: Path, limit: int | None = None) -> tuple[str, list[Row]]:
    """The first separator that most rows hold, and the rows that are not empty."""
    for separator in SEPARATORS:
        rows = list(islice(_rows(content, separator, path), limit))
        if 2 * sum(len(row.cells) > 1 for row in rows) > len(rows):
            if separator != "," or any(len(row.cells) > 1 and not NUMBER.fullmatch(row.cells[-1]) for row in rows):
                return separator, rows
            if len(rows[0].cells) > 1 or any(len(row.cells) > 2 for row in rows):
                return separator, rows
    return ";", list(islice(_rows(content, ";", path), limit))  # one column


def decimal_mark(rows: list[Row], separator: str, path: Path) -> str:
    """A point or a comma. Refuses numbers in which the mark may as well separate thousands."""
    numbers = [(row.line, cell) for row in rows for cell in row.cells if NUMBER.fullmatch(cell)]
    marked = {mark: [(line, cell) for line, cell in numbers if mark in cell] for mark in ",."}
    mark = "," if marked[","] else "."
    usual = (separator == ";") == (mark == ",")
    doubtful = not usual and all(THOUSANDS.fullmatch(cell) for _, cell in marked[mark])
    if marked[mark] and (doubtful or all(marked.values())):
        line, cell = marked[mark][0]
        raise InputError(
            f'{path}: in line {line}, the "{mark}" of {cell} may mark decimals or thousands. '
            "Save the numbers with a decimal point and no thousands separator."
        )
    return mark


def _events_header(rows: list[Row], path: Path) -> Row:
    """The fullest row above the first one that has numbers where the last row has them."""
    numeric = [at for at, cell in enumerate(rows[-1].cells) if NUMBER.fullmatch(cell)] if rows else []
    if not numeric and len(rows) > 2:  # a note below the events
        return _events_header(rows[:-1], path)
    if not numeric:
        raise InputError(f"{path} has no events: no row of numbers was found.")
    for at, row in enumerate(rows):
        if 2 * sum(bool(NUMBER.fullmatch(cell)) for column, cell in enumerate(row.cells) if column in numeric) > len(
            numeric
        ):
            if at:
                return max(rows[:at], key=lambda above: above.filled)
            break
    raise InputError(f"{path} has no header: line {rows[0].line} holds numbers, not names of markers.")


def _rows(content: str, separator: str, path: object) -> Iterator[Row]:
    if "\0" in content:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".')
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            row = Row(reader.line_num, [cell.strip() for cell in cells])
            if row.filled and not (row.line == 1 and row.cells[0].startswith("sep=")):
                yield row
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table at line {reader.line_num}: {error}.") from None


@contextmanager
def _text(path: Path) -> Iterator[io.TextIOWrapper]:
    with reading(path) as file:
        try:
            with io.TextIOWrapper(gzip.open(file) if path.suffix.lower() == ".gz" else file, "utf-8-sig") as text:
                yield text
        except UnicodeDecodeError:
            raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
        except (EOFError, zlib.error, pd.errors.ParserError) as error:
            raise InputError(f"{path} is cut short or damaged: {str(error).strip()}") from None


def _simple(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _with_point(cell: object) -> object:
    """A point in a table of decimal commas is not read as a number."""
    if isinstance(cell, str) and NUMBER.fullmatch(cell.strip()):
        return cell.translate(str.maketrans(",.", ".,"))
    return cell


def _inert(cell: object) -> str:
    return FORMULA.sub("'", str(cell).encode(errors="replace").decode())


def written_text(cell: str) -> str:
    """What `write_table` was given for a cell."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell
