"""What the columns of a design table are for, going by their names."""

import re
import unicodedata

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.tables import MISSING
from gpucyto.preprocess.names.describe import simple

NUMBER = r"(ids?|no|nr|num|number|name|code)?"
BATCH = re.compile(rf"(acq\w*|stain\w*|exp\w*|run|cytof|barcod\w*|proc\w*|tech\w*)?batch(es)?{NUMBER}")
SUBJECT = re.compile(rf"(patient|donor|subject|participant|individual|volunteer|animal|mouse|rat|pat|pt){NUMBER}|pid")
CONTROL = re.compile(r"(is)?(batch)?(control|anchor|bridge)(sample)?")
# Columns that say how or where a sample was measured, and not what was done to it
BOOKKEEPING = re.compile(
    r".*(date|instrument|cytometer|machine|operator|folder|path|note|comment|barcode).*"
    rf"|reference|(acq\w*|stain\w*|run)day|(sample|tube|well|plate|run|site|center|centre|lab|lot|panel|experiment)?{NUMBER}"
)
YES = ("true", "yes", "y", "x", "1", "control", "anchor")
MOST_CONDITIONS = 8  # a column with more values is a measurement, such as an age
MOST_LISTED = 12


def batch_column(design: pd.DataFrame) -> str | None:
    return next((name for name in design if BATCH.fullmatch(simple(name))), None)


def subject_column(design: pd.DataFrame) -> str | None:
    return next((name for name in design if SUBJECT.fullmatch(simple(name))), None)


def are_controls(design: pd.DataFrame) -> pd.Series:
    """Whether each sample is marked as one that is repeated to compare the batches by."""
    marks = design[[name for name in design if CONTROL.fullmatch(simple(name))]]
    return marks.map(lambda cell: cell.lower() in YES).astype(bool).any(axis=1)


def condition_columns(design: pd.DataFrame) -> list[str]:
    others = (BATCH, SUBJECT, CONTROL, BOOKKEEPING)
    names = [name for name in design if not any(pattern.fullmatch(simple(name)) for pattern in others)]
    return [name for name in names if 1 < values_of(design[name]).nunique() <= MOST_CONDITIONS]


def design_column(design: pd.DataFrame, typed: str) -> str:
    """The column with this name, in any letter case."""
    for column in sorted(design, key=lambda name: name != typed):
        if simple(column) == simple(str(typed)):
            return str(column)
    filled = [column for column in design if (design[column] != "").any()]
    raise InputError(f'The design table has no column "{typed}". Beside the files, it has {some_of(filled)}.')


def one_spelling(column: pd.Series) -> pd.Series:
    """Values that are only written differently are one value."""
    return column.groupby(column.map(meaning)).transform("min")


def values_of(column: pd.Series) -> pd.Series:
    """In one spelling, and missing where the cell is empty."""
    return one_spelling(column).mask(column.str.lower().isin(MISSING))


def meaning(value: object) -> str:
    """Without letter case, Unicode form, zeros after a decimal mark, or a date's midnight.

    Only whole numbers lose their zeros, since 1.1 and 1.10 may well be two patients.
    """
    text = unicodedata.normalize("NFC", str(value)).strip().casefold()
    return re.sub(r"^([-+]?\d+)[.,]0{1,2}$|^(\d{4}-\d\d-\d\d)[ t]00:00(?::00)?$", r"\1\2", text)


def some_of(names: list[str]) -> str:
    """For a message."""
    more = ", …" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more or "none"
