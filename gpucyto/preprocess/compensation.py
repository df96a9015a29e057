"""Spillover matrices, from a file's keywords or a CSV, and undoing the spillover."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.io.tables import NUMBER, decimal_mark, read_small_text, split_rows
from gpucyto.preprocess.markers import find_column
from gpucyto.preprocess.names import Column, simple
from gpucyto.preprocess.scale import Scale

SPILLOVER_KEYS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")
COMPENSATED_CHANNEL = re.compile(r"(FJ)?Comp-.*|<.*>", re.IGNORECASE)  # as FlowJo exports them
COMPENSATED_KEY = re.compile(r"\W?(\w+[ _])?(IS)?COMPENSATED|COMPENSATION[ _]APPLIED")
MAX_CONDITION = 1e8


@dataclass(frozen=True, eq=False)
class Spillover:
    """Row i holds what the dye of channel i adds to each channel."""

    names: tuple[str, ...]
    matrix: Array
    origin: str


@dataclass(frozen=True, eq=False)
class Compensation:
    description: str
    columns: tuple[int, ...] = ()
    inverse: Array | None = None

    def apply(self, events: Array) -> Array:
        if self.inverse is None:
            return events
        from scipy.sparse import csr_array

        # Products of two float32 are exact in float64, and a sparse product adds them in one fixed order.
        # BLAS would give other bits on other CPUs.
        unmix = csr_array(self.inverse.T.astype(np.float64))
        out = events.copy()
        columns = list(self.columns)

        def compensate(rows: slice) -> None:
            out[rows, columns] = (unmix @ events[rows].T[columns].astype(np.float64)).T

        thread_map(compensate, slices(len(events), 2048))
        return out


def parse_compensation(setting: object, default: Spillover | str) -> Spillover | str:
    """The user's option as a matrix, "auto" or "none"."""
    if setting is None:
        return default
    if isinstance(setting, pd.DataFrame):
        return read_spillover(setting)
    if not isinstance(setting, str | os.PathLike):
        raise InputError(f'compensation must be "auto", "none", a path or a DataFrame, not {type(setting).__name__}.')
    word = str(setting).lower()
    return word if word in ("auto", "none") else read_spillover(Path(setting))


def choose_compensation(
    source: Source, columns: Sequence[Column], scale: Scale, spillover: Spillover | str
) -> Compensation:
    if isinstance(spillover, Spillover):
        return from_matrix(source, columns, spillover)
    if spillover == "auto" and scale.kind == "fluorescence":
        return from_keywords(source)
    return Compensation("none")


def from_keywords(source: Source) -> Compensation:
    """The file's own matrix, unless the file says that it has been applied."""
    key = next((key for key in SPILLOVER_KEYS if source.keywords.get(key)), None)
    if key is None:
        applied = any(key.startswith("$DFC") for key in source.keywords)
        return Compensation(
            "none: $DFC is taken as applied by the instrument" if applied else "none: no spillover matrix in the file"
        )
    size, *fields = (field.strip() for field in source.keywords[key].strip(", ").split(","))
    count = int(size) if size.isdecimal() and len(size) < 6 else -1
    if says_compensated(source, fields[:count]):
        return Compensation("none: the file is already compensated")
    if len(fields) == count:
        return Compensation(f"none: {key} names channels but holds no matrix")
    if len(fields) != count * (count + 1) or not all(map(NUMBER.fullmatch, fields[count:])):
        raise InputError(f"{source}: its {key} keyword is damaged. Give a matrix, or set compensation to none.")
    places = {name: at for at, name in enumerate(source.channels)}
    places = {str(at + 1): at for at in places.values()} | {simple(name): at for name, at in places.items()} | places
    columns = [places.get(name, places.get(simple(name))) for name in fields[:count]]
    return _compensation(source, Spillover(tuple(fields[:count]), _matrix(fields[count:], count, source), key), columns)


def from_matrix(source: Source, columns: Sequence[Column], spillover: Spillover) -> Compensation:
    places = [find_column(name, columns, f"{source}, unlike {spillover.origin},") for name in spillover.names]
    if says_compensated(source, [source.channels[at] for at in places]):
        raise InputError(f"{source} says that it is already compensated, so {spillover.origin} was not applied.")
    return _compensation(source, spillover, places)


def says_compensated(source: Source, names: Sequence[str]) -> bool:
    """BD's "APPLY COMPENSATION" is not such a statement: it asks viewers to compensate."""
    for key, value in source.keywords.items():
        if COMPENSATED_KEY.fullmatch(key) and value.lower() in ("true", "yes", "1"):
            return True
    raw = {name for name in source.channels if not COMPENSATED_CHANNEL.fullmatch(name)}
    return len(raw) < len(set(source.channels)) and not raw.issuperset(names)


def read_spillover(given: Path | pd.DataFrame) -> Spillover:
    """A square table under a row of channel names, with or without those names down its side."""
    if isinstance(given, pd.DataFrame):
        path = Path("the matrix")
        content = given.to_csv(index=given.index.dtype.kind not in "iu")
    else:
        path = given
        content = read_small_text(given)
    separator, rows = split_rows(content, path)
    numbers = [[cell for cell in row.cells if NUMBER.fullmatch(cell)] for row in rows]
    count = len(numbers[-1]) if rows else 0
    if (
        not 1 < count < len(rows)
        or any(len(row) != count for row in numbers[-count:])
        or rows[-count - 1].filled < count
    ):
        raise InputError(f"{path} is not a square table of numbers under a row of channel names.")
    names = [cell.partition("::")[0].strip() for cell in rows[-count - 1].cells if cell][-count:]
    decimal = decimal_mark(rows[-count:], separator, path)
    matrix = _matrix([cell.replace(decimal, ".") for row in numbers[-count:] for cell in row], count, path)
    side = [simple(row.cells[0].partition("::")[0]) for row in rows[-count:]]
    if sorted(side) == sorted(map(simple, names)):
        matrix = matrix[[side.index(simple(name)) for name in names]]
    if np.allclose(matrix.diagonal(), 100):
        matrix = matrix / 100
    if not np.allclose(matrix.diagonal(), 1):
        raise InputError(f"{path} is not a spillover matrix: its diagonal must be 1, or 100 for percentages.")
    return Spillover(tuple(names), matrix, path.name)


def _matrix(cells: Sequence[str], count: int, owner: object) -> Array:
    try:
        return np.array(cells, np.float64).reshape(count, count)
    except ValueError as error:
        raise InputError(f"{owner}: its spillover matrix is damaged ({error}).") from None


def _compensation(source: Source, spillover: Spillover, places: Sequence[int | None]) -> Compensation:
    present = np.array([at is not None for at in places])
    columns = tuple(at for at in places if at is not None)
    matrix = spillover.matrix[np.ix_(present, present)]
    if not columns or spillover.matrix[np.ix_(~present, present)].any():
        absent = [name for name, at in zip(spillover.names, places, strict=True) if at is None]
        raise InputError(
            f"{source} cannot be compensated: {spillover.origin} needs {', '.join(absent[:5])}, which the file "
            "lacks. Give a matrix or, if the file is already compensated, set compensation to none."
        )
    if np.array_equal(matrix, np.eye(len(columns))):
        return Compensation(f"none: {spillover.origin} holds no spillover between these channels")
    if len(set(columns)) < len(columns) or not np.isfinite(matrix).all() or np.linalg.cond(matrix) > MAX_CONDITION:
        raise InputError(
            f"{source}: {spillover.origin} cannot be inverted. Give a matrix, or set compensation to none."
        )
    # Rounding hides the last bits, in which LAPACK builds differ.
    inverse = np.linalg.inv(matrix).round(10).astype(np.float32)
    return Compensation(f"{spillover.origin}, {len(columns)} channels", columns, inverse)
