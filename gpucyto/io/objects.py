"""The events and names in other libraries' objects: arrays, DataFrames, AnnData and fcsparser's results."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, to_host
from gpucyto.errors import InputError
from gpucyto.io.fcs.channels import parse_channels
from gpucyto.io.fcs.reader import Sample


def is_anndata(sample: object) -> bool:
    return "anndata" in sys.modules and isinstance(sample, sys.modules["anndata"].AnnData)


def is_fcsparser_result(sample: object) -> bool:
    return isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[0], dict)


def as_float32(events: Array) -> Array:
    """Values that are too large become infinite, which is refused where it matters."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(events, np.float32)


def as_numbers(values: Any, name: str) -> Array:
    try:
        events = np.asarray(to_host(values))
        if events.dtype.kind not in "biuf":
            raise ValueError(f"it holds {type(values).__name__} of {events.dtype}")
    except ValueError as error:
        raise InputError(f"{name} is not a path, a table or an array of numbers: {error}.") from None
    return events


def from_dataframe(table: pd.DataFrame) -> tuple[Sample, tuple[str, ...]]:
    """The columns that are mostly numbers, and the names of the rest. Odd cells become NaN, to be refused if used."""
    columns = [(str(name), _numbers(column)) for name, column in table.items()]
    numeric = [(name, numbers) for name, numbers in columns if numbers is not None]
    events = np.empty((len(table), len(numeric)), np.float32, order="F")
    for at, (_, column) in enumerate(numeric):
        events[:, at] = as_float32(column.to_numpy(np.float64, na_value=np.nan))
    headers = [header.partition("::") for header, _ in numeric]  # FlowJo exports "channel :: marker"
    channels = tuple(channel.strip() for channel, _, _ in headers)
    markers = tuple(marker.strip() for _, _, marker in headers)
    return Sample(events, channels, markers), tuple(name for name, numbers in columns if numbers is None)


def _numbers(column: pd.Series) -> pd.Series | None:
    if column.dtype.kind in "iuf":
        return column
    if not pd.api.types.is_string_dtype(column.dtype) or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.dtype.kind in "iuf" and 2 * numbers.count() > column.count() else None


def from_anndata(data: Any) -> Sample:
    """readfcs and pytometry keep $PnN and $PnS in `var`."""

    def names(key: str) -> list[str]:
        column = data.var.get(key, data.var_names)
        return ["" if pd.isna(name) else str(name) for name in column]

    channels = names("channel")
    markers = ["" if marker == channel else marker for marker, channel in zip(names("marker"), channels, strict=True)]
    events = data.X[:] if data.isbacked else data.X
    events = events.toarray() if hasattr(events, "toarray") else events
    return Sample(events, tuple(channels), tuple(markers))


def from_fcsparser(meta: Mapping[str, Any], table: pd.DataFrame) -> Sample:
    """fcsparser leaves the values as they are stored, and may move the channels' keywords to a table."""
    keywords = {key.upper(): str(value).strip() for key, value in meta.items() if not key.startswith("_")}
    for number, (_, described) in enumerate(meta.get("_channels_", pd.DataFrame()).iterrows(), 1):
        for key, value in described.dropna().items():
            keywords[key.replace("n", str(number), 1)] = ",".join(value) if isinstance(value, list) else str(value)
    try:
        channels = parse_channels(keywords)
        if len(channels) != table.shape[1]:
            raise InputError(f"describes {len(channels)} channels but holds {table.shape[1]}")
    except InputError as error:
        raise InputError(f"The (meta, DataFrame) pair {error}.") from None
    events = np.column_stack([channel.linear(table.iloc[:, at].to_numpy()) for at, channel in enumerate(channels)])
    return Sample(events, tuple(each.name for each in channels), tuple(each.marker for each in channels), keywords)
