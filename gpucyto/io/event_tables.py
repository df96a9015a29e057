"""Events in a table: delimited text, Parquet or AnnData's .h5ad."""

import statistics
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from gpucyto.errors import InputError, NoEventsError
from gpucyto.io.files import reading
from gpucyto.io.paths import TEXT_SUFFIXES
from gpucyto.io.tables import MISSING, NUMBER, Row, decimal_mark, opened, read_head, split_rows

SUMMARIES = ("total", "sum", "mean", "median", "average", "sd")
# The layout of a text table is worked out from its start.
HEAD_ROWS = 200
HEAD_CHARACTERS = 1 << 20


def load_event_table(path: Path) -> Any:
    """A DataFrame or, from an .h5ad file, an AnnData."""
    if path.name.lower().endswith(TEXT_SUFFIXES):
        return _read_text(path)
    with reading(path) as file:
        try:
            if path.suffix.lower() != ".h5ad":
                return pd.read_parquet(file)
            import anndata

            return anndata.read_h5ad(path)
        except ImportError as error:
            raise InputError(f"{path} needs the anndata extra ({error}).") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a whole {path.suffix} file: {error}") from None


def _read_text(path: Path) -> pd.DataFrame:
    """A header row and the events below it. Columns that are not all numbers are left as text."""
    with opened(path) as file:
        head = read_head(file, HEAD_CHARACTERS)
    if len(head) == HEAD_CHARACTERS:
        head = head.rpartition("\n")[0]  # its last line may be cut
    separator, rows = split_rows(head, path, HEAD_ROWS)
    header = _events_header(rows, path)
    body = [row for row in rows if row.line > header.line]
    decimal = decimal_mark(body, separator, path)
    width = statistics.mode(len(row.cells) for row in body)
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

    layout = pyarrow.csv.ReadOptions(skip_rows=skipped, column_names=list(map(str, range(width))))
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=misfit)
    converting = pyarrow.csv.ConvertOptions(decimal_point=decimal, strings_can_be_null=True)
    with opened(path) as file:
        try:
            table = pyarrow.csv.read_csv(file, layout, parsing, converting)
            return table.to_pandas(split_blocks=True, self_destruct=True)
        except pyarrow.ArrowInvalid as error:
            cause = f"the row {misfits[0].text[:60]!r} does not have {width} cells" if misfits else error
            raise InputError(f"{path} is cut short or damaged: {cause}.") from None


def _events_header(rows: list[Row], path: Path) -> Row:
    """The fullest row above the first one that has numbers where the last row has them."""
    numeric = [at for at, cell in enumerate(rows[-1].cells) if NUMBER.fullmatch(cell)] if rows else []
    if not numeric and len(rows) > 2:  # a note below the events
        return _events_header(rows[:-1], path)
    if not numeric and len(rows) == 1 and rows[0].filled > 1:
        raise NoEventsError(f"{path} has no events.")
    if not numeric:
        raise InputError(f"{path} has no events: no row of numbers was found.")
    for at, row in enumerate(rows):
        numbers = [cell for column, cell in enumerate(row.cells) if column in numeric and NUMBER.fullmatch(cell)]
        if 2 * len(numbers) > len(numeric):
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
