"""Everything that can be a sample, opened to one shape without keeping a file's events in memory."""

import glob
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import MAX_MARKERS, Array, array_module, to_host
from gpucyto.errors import InputError
from gpucyto.io.event_tables import read_events_table
from gpucyto.io.fcs import FcsFile, Sample, open_fcs
from gpucyto.io.fcs_channels import parse_channels
from gpucyto.io.files import reading

FCS_SUFFIXES = (".fcs", ".lmd")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".pq", ".h5ad")
PROBE_EVENTS = 1000


@dataclass(frozen=True, eq=False)
class Source:
    """A sample's description, and a way to read it that can be sent to another process."""

    kind: Literal["fcs", "table", "frame", "array"]  # the last two are taken as already transformed
    name: str
    channels: tuple[str, ...]
    markers: tuple[str, ...]
    size: int
    probe: Array  # a few events, from which the scale is judged
    read: Callable[[], Array]
    annotations: Callable[[], pd.DataFrame] | None = None  # every column of a table, text too
    keywords: Mapping[str, str] = field(default_factory=dict)
    path: Path | None = None
    file: FcsFile | None = None
    named: bool = False  # by a file or by the user, and not by its place

    def __str__(self) -> str:
        return str(self.path or self.name)


def open_sources(samples: Any) -> list[Source]:
    """Open one sample, a sequence of them, or a mapping from names to them. Folders and globs are expanded."""
    if isinstance(samples, Mapping):
        sources = [
            replace(open_source(sample, str(name)), name=str(name), named=True) for name, sample in samples.items()
        ]
    else:
        listed = [samples] if _is_one_sample(samples) or not isinstance(samples, Iterable) else samples
        expanded = [each for sample in listed for each in (_expand(sample) if _is_path(sample) else [sample])]
        sources = [open_source(sample, f"sample{number}") for number, sample in enumerate(expanded, 1)]
    if not sources:
        raise InputError("No samples were given.")
    paths = Counter(source.path.resolve() for source in sources if source.path)
    if repeated := [path for path, count in paths.items() if count > 1]:
        raise InputError(f"{repeated[0]} is given more than once.")
    return with_unique_names(sources)


def open_source(sample: Any, name: str) -> Source:
    """`name` is for a sample that has none of its own."""
    if isinstance(sample, Source):
        return sample
    if _is_path(sample):
        return replace(_open_path(Path(sample)), named=True)
    if _is_fcsparser_result(sample):
        sample = _from_fcsparser(*sample)
    if isinstance(sample, Sample):
        source = _in_memory("fcs", sample.name or name, sample.events, sample.channels, sample.markers)
        return replace(source, keywords=sample.keywords, named=bool(sample.name))
    if _is_anndata(sample):
        events = sample.X.toarray() if hasattr(sample.X, "toarray") else sample.X
        channels, markers = _anndata_names(sample)
        return replace(_in_memory("frame", name, events, channels, markers), annotations=partial(_same, sample.obs))
    if isinstance(sample, pd.DataFrame):
        headers, events = _numeric_columns(sample)
        parts = [header.partition("::") for header in headers]  # FlowJo exports "channel :: marker"
        channels, markers = ([each[at].strip() for each in parts] for at in (0, 2))
        return replace(_in_memory("frame", name, events, channels, markers), annotations=partial(_same, sample))
    return _in_memory("array", name, sample)


def _open_path(path: Path) -> Source:
    suffix = max((end for end in TABLE_SUFFIXES if path.name.lower().endswith(end)), key=len, default="")
    if not suffix:  # instruments also number their files: .001, .B08
        file = open_fcs(path)
        channels, markers = zip(*((channel.name, channel.marker) for channel in file.channels), strict=True)
        stem = path.stem if path.suffix.lower() in FCS_SUFFIXES else path.name
        step = max(-(-file.size // 4), PROBE_EVENTS // 4)
        probe = np.vstack([file.read(run=slice(at, at + PROBE_EVENTS // 4)) for at in range(0, file.size, step)])
        return Source("fcs", stem, channels, markers, file.size, probe, file.read, None, file.keywords, path, file)
    source = open_source(_load_table(path), str(path))
    lazy = {
        "read": partial(_read_table, path.absolute(), "read"),
        "annotations": partial(_read_table, path.absolute(), "annotations"),
    }
    return replace(source, kind="table", name=path.name[: -len(suffix)], path=path, **lazy)  # type: ignore[arg-type]


def _read_table(path: Path, part: str) -> Any:
    return getattr(open_source(_load_table(path), str(path)), part)()


def _load_table(path: Path) -> Any:
    if path.name.lower().endswith(TEXT_SUFFIXES):
        return read_events_table(path)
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


def _in_memory(kind: Any, name: str, values: Any, channels: Any = None, markers: Any = None) -> Source:
    try:
        events = np.asarray(to_host(values))
        if events.dtype.kind not in "biuf":
            raise ValueError(f"it holds {type(values).__name__} of {events.dtype}")
    except ValueError as error:
        raise InputError(f"{name} is not a path, a table or an array of numbers: {error}.") from None
    if events.ndim != 2 or not len(events) or not 1 <= events.shape[1] <= MAX_MARKERS:
        raise InputError(
            f"{name} needs at least one event (row) and 1 to {MAX_MARKERS:,} numeric columns, "
            f"but its shape is {events.shape}."
        )
    channels = tuple(map(str, range(events.shape[1]) if channels is None else channels))
    markers = ("",) * len(channels) if markers is None else tuple(markers)
    if not len(channels) == len(markers) == events.shape[1]:
        raise InputError(f"{name} has {events.shape[1]} columns, but names for {len(channels)}.")
    probe = _as_float32(events[:: -(-len(events) // PROBE_EVENTS)]).copy()
    return Source(kind, name, channels, markers, len(events), probe, partial(_as_float32, events))


def _as_float32(events: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(events, np.float32)


def _same(table: pd.DataFrame) -> pd.DataFrame:
    return table


def _numeric_columns(table: pd.DataFrame) -> tuple[list[str], Array]:
    """The columns that are mostly numbers. Their other cells become NaN, which is refused where it matters."""
    names, columns = [], []
    for name, column in table.items():
        if pd.api.types.is_string_dtype(column.dtype) and not isinstance(column.dtype, pd.CategoricalDtype):
            filled, column = column.count(), pd.to_numeric(column, errors="coerce")
            if 2 * column.count() <= filled:
                continue
        if column.dtype.kind in "iuf":
            names.append(str(name))
            columns.append(column)
    events = np.empty((len(table), len(names)), np.float32, order="F")
    for at, column in enumerate(columns):
        events[:, at] = _as_float32(column.to_numpy(np.float64, na_value=np.nan))
    return names, events


def _anndata_names(data: Any) -> tuple[list[str], list[str]]:
    """readfcs and pytometry keep $PnN and $PnS in `var`."""
    names = [str(name) for name in data.var_names]
    channels, markers = (
        data.var[key].astype(object).fillna("").map(str).tolist() if key in data.var else names
        for key in ("channel", "marker")
    )
    return channels, ["" if marker == channel else marker for marker, channel in zip(markers, channels, strict=True)]


def _from_fcsparser(meta: Mapping[str, Any], table: pd.DataFrame) -> Sample:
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


def _is_path(sample: object) -> bool:
    return isinstance(sample, str | os.PathLike)


def _is_anndata(sample: object) -> bool:
    return "anndata" in sys.modules and isinstance(sample, sys.modules["anndata"].AnnData)


def _is_fcsparser_result(sample: object) -> bool:
    return isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[0], dict)


def _is_one_sample(sample: Any) -> bool:
    if isinstance(sample, array_module(sample).ndarray):
        return bool(sample.ndim != 3)
    return isinstance(sample, pd.DataFrame) or _is_path(sample) or _is_anndata(sample) or _is_fcsparser_result(sample)


def _expand(pattern: Any) -> list[Path]:
    """A folder stands for its FCS files or, if it has none, its tables."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
        if (path / "run.json").exists():
            raise InputError(f"{path} is the folder of a run. Its labelled files are in {path / 'fcs'}.")
        fcs = [
            file for file in files if file.suffix.lower() in FCS_SUFFIXES or re.fullmatch(r"\.[A-H\d]\d\d", file.suffix)
        ]
        if found := fcs or [file for file in files if file.name.lower().endswith(TABLE_SUFFIXES)]:
            return found
        raise InputError(f"The folder {path} has no FCS files or event tables.")
    if path.exists() or not glob.has_magic(str(path)):
        return [path]
    if found := sorted(map(Path, glob.glob(str(path), recursive=True))):  # noqa: PTH207 (it may be absolute)
        return found
    raise InputError(f"No file matches {pattern}.")


def with_unique_names(sources: list[Source]) -> list[Source]:
    """Files that share a name get as many of their folders in front of it as tell them apart."""
    folders = [list(source.path.absolute().parent.parts[1:]) if source.path else [] for source in sources]
    names = [source.name for source in sources]
    for _ in range(max(map(len, folders))):
        uses = Counter(name.casefold() for name in names)
        homes = Counter((name.casefold(), *left) for name, left in zip(names, folders, strict=True))
        for at, (name, left) in enumerate(zip(names, folders, strict=True)):
            if left and uses[name.casefold()] > homes[name.casefold(), *left]:
                names[at] = f"{left.pop()}_{name}"
    taken: set[str] = set()
    for at in sorted(range(len(sources)), key=lambda at: str(sources[at])):
        while names[at].casefold() in taken:
            names[at] += "_2"
        taken.add(names[at].casefold())
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]
