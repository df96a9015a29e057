"""Events in delimited text."""

import statistics
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.tables import MISSING, NUMBER, Row, decimal_mark, opened, read_head, split_rows

SUMMARIES = ("total", "sum", "mean", "median", "average", "sd")
HEAD_ROWS, HEAD_CHARACTERS = 200, 1 << 20  # from which the layout of an event table is worked out


def read_events_table(path: Path) -> pd.DataFrame:
    """A header row and the events below it. Columns that are not all numbers are left as text."""
    with opened(path) as file:
        head = read_head(file, HEAD_CHARACTERS)
    separator, rows = split_rows(head if len(head) < HEAD_CHARACTERS else head.rpartition("\n")[0], path, HEAD_ROWS)
    header = _events_header(rows, path)
    body = [row for row in rows if row.line > header.line]
    decimal, width = decimal_mark(body, separator, path), statistics.mode(len(row.cells) for row in body)
    if all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in body) and _are_row_names(body):
        header.cells.insert(0, "")
    names = (header.cells + [""] * width)[: max(width, header.filled)]

    table = _parse(path, separator, decimal, header.line, len(names))
    for column, name in enumerate(names):
        if table.iloc[:, column].dtype.kind not in "biufM":
            table.isetitem(column, table.iloc[:, column].map(partial(_tidy_cell, decimal=decimal), na_action="ignore"))
        if column and not name and table.iloc[:, column].notna().any():
            raise InputError(f"{path}: column {column + 1} has values but no name in line {header.line}.")
    if all(column.hasnans for _, column in table.items()):
        table = table.dropna(how="all")
    for cell in table.iloc[-3:].to_numpy(object).flat:
        if isinstance(cell, str) and cell.lower().rstrip(":") in SUMMARIES:
            raise InputError(f'{path} ends in a row "{cell}", which is not an event. Remove it.')
    table.columns = names
    return table if all(names) else table.loc[:, [bool(name) for name in names]]


def _parse(path: Path, separator: str, decimal: str, skipped: int, width: int) -> pd.DataFrame:
    import pyarrow.csv

    misfits = []

    def misfit(row: Any) -> str:
        if row.text.strip(f' "{separator}'):
            misfits.append(row)
        return "error" if misfits else "skip"

    reading = pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=list(map(str, range(width))))
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=misfit)
    converting = pyarrow.csv.ConvertOptions(decimal_point=decimal, strings_can_be_null=True)
    with opened(path) as file:
        try:
            return pyarrow.csv.read_csv(file, reading, parsing, converting).to_pandas(
                split_blocks=True, self_destruct=True
            )
        except pyarrow.ArrowInvalid as error:
            cause = f"the row {misfits[0].text[:60]!r} does not have {width} cells" if misfits else error
            raise InputError(f"{path} is cut short or damaged: {cause}.") from None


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


def _are_row_names(body: list[Row]) -> bool:
    """R writes row names with no header above them. They differ from each other, as the halves of decimals do not."""
    return len({row.cells[0] for row in body}) == len(body)


def _tidy_cell(cell: object, decimal: str) -> str | None:
    """A cell of a column that holds some text. Among decimal commas, a point is not read as a number."""
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip().strip('"')
    if decimal == "," and NUMBER.fullmatch(text):
        return text.translate(str.maketrans(",.", ".,"))
    return None if text.lower() in MISSING else text
