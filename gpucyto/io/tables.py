"""Delimited text as people save it: any usual separator, decimal commas, empty rows, a title above the header."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gpucyto.engine.arrays import slices
from gpucyto.errors import InputError
from gpucyto.io.files import reading, writing

SEPARATORS = "\t;,|"  # a comma comes late because it may be a decimal mark
MAX_SHEET_CHARACTERS = 1 << 24
ROWS_WRITTEN_TOGETHER = 1 << 13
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


def write_table(path: Path, table: pd.DataFrame) -> None:
    """CSV in which no text can be taken for a formula: such a cell gets a leading apostrophe."""
    write_parts(path, [table])


def write_parts(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    """`write_table` of the parts' rows, one part after another."""
    import pyarrow.csv

    with writing(path) as file:
        for part in parts:
            names = [_inert(name) for name in part.columns]
            for rows in slices(max(len(part), 1), ROWS_WRITTEN_TOGETHER):
                columns = [
                    pyarrow.array(column if column.dtype.kind in "biuf" else _inert_column(column), from_pandas=True)
                    for _, column in part.iloc[rows].items()
                ]
                options = pyarrow.csv.WriteOptions(include_header=file.tell() == 0)
                pyarrow.csv.write_csv(pyarrow.table(columns, names), file, options)


def read_written_table(path: Path, text: Sequence[str] | None) -> pd.DataFrame:
    """A table from `write_table`. `text` names its columns of text, and None stands for all."""
    import pyarrow.csv

    with reading(path) as file:
        try:
            header = next(csv.reader([file.readline().decode("utf-8-sig")]), [])
            text = header if text is None else text
            file.seek(0)
            types = dict.fromkeys(text, pyarrow.string())
            parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
            stored = pyarrow.csv.read_csv(file, None, parsing, pyarrow.csv.ConvertOptions(column_types=types))
            table = stored.to_pandas()
            empty = [column.name for column in stored.schema if column.type == pyarrow.null()]
            table[empty] = table[empty].astype(float)
            for column in text:
                table[column] = table[column].map({cell: written_text(cell) for cell in table[column].unique()})
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} is not as the run wrote it: {error}") from None
    return table.rename(columns=written_text)


def read_small_text(path: Path) -> str:
    with opened(path) as file:
        content = read_head(file, MAX_SHEET_CHARACTERS + 1)
    if len(content) > MAX_SHEET_CHARACTERS:
        raise InputError(f"{path} is too large for this kind of table: the limit is 16 MB.")
    return content


def split_rows(content: str, path: Path, limit: int | None = None) -> tuple[str, list[Row]]:
    """The first separator that most rows hold, and the rows that are not empty."""
    for separator in SEPARATORS:
        rows = list(islice(parse_rows(content, separator, path), limit))
        if 2 * sum(len(row.cells) > 1 for row in rows) > len(rows):
            if separator != "," or any(len(row.cells) > 1 and not NUMBER.fullmatch(row.cells[-1]) for row in rows):
                return separator, rows
            if len(rows[0].cells) > 1 or any(len(row.cells) > 2 for row in rows):
                return separator, rows
    return ";", list(islice(parse_rows(content, ";", path), limit))  # one column


def decimal_mark(rows: list[Row], separator: str, path: Path) -> str:
    """A point or a comma. Refuses numbers in which the mark may as well separate thousands."""
    numbers = [(row.line, cell) for row in rows for cell in row.cells if NUMBER.fullmatch(cell)]
    marked = {mark: [(line, cell) for line, cell in numbers if mark in cell] for mark in ",."}
    mark = "," if marked[","] else "."
    usual = (separator == ";") == (mark == ",")
    doubtful = not usual and all(THOUSANDS.fullmatch(cell) for _, cell in marked[mark])
    if marked[mark] and (doubtful or all(marked.values())):
        line, cell = max(marked[mark], key=lambda found: "." in found[1])
        raise InputError(
            f'{path}: in line {line}, the "{mark}" of {cell} may mark decimals or thousands. '
            "Save the numbers with a decimal point and no thousands separator."
        )
    return mark


def parse_rows(content: str, separator: str, path: object) -> Iterator[Row]:
    if "\0" in content:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".')
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            row = Row(reader.line_num, [cell.replace("\xa0", " ").strip() for cell in cells])
            if row.filled and not (row.line == 1 and row.cells[0].startswith("sep=")):
                yield row
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table at line {reader.line_num}: {error}.") from None


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    with reading(path) as file:
        try:
            yield gzip.open(file) if path.suffix.lower() == ".gz" else file  # noqa: SIM115 (closed with `file`)
        except UnicodeDecodeError:
            raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
        except (EOFError, zlib.error) as error:
            raise InputError(f"{path} is cut short or damaged: {error}.") from None


def read_head(file: Any, characters: int) -> str:
    with io.TextIOWrapper(file, "utf-8-sig") as text:
        return text.read(characters)


def _inert_column(column: pd.Series) -> pd.Series:
    return column.map({cell: _inert(cell) for cell in column.dropna().unique()})


def _inert(cell: object) -> str:
    return FORMULA.sub("'", str(cell).encode(errors="replace").decode())


def written_text(cell: str) -> str:
    """What `write_table` was given for a cell."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell
