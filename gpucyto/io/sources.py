"""Everything that can be a sample, opened to one shape without keeping a file's events in memory."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import MAX_MARKERS, Array, array_module
from gpucyto.errors import InputError, NoEventsError
from gpucyto.io import objects
from gpucyto.io.event_tables import load_event_table
from gpucyto.io.fcs.reader import FcsFile, Sample, open_fcs
from gpucyto.io.files import Stamp, changed_error
from gpucyto.io.paths import expand, is_table, unique_names, without_suffix
from gpucyto.io.spool import Spool, in_memory
from gpucyto.options import PathLike

if TYPE_CHECKING:
    from anndata import AnnData

type SampleLike = PathLike | Sample | pd.DataFrame | AnnData | ArrayLike | tuple[dict[str, Any], pd.DataFrame]
type Samples = SampleLike | Iterable[SampleLike] | Mapping[str, SampleLike]
type Kind = Literal["fcs", "table", "frame", "array"]  # a table is a file, and a frame is in memory

PROBE_EVENTS = 2000
PROBE_RUNS = 4  # an FCS file's probe is so many runs of events, spread over the file
GLANCE_RUNS = 16


@dataclass(frozen=True, eq=False)
class Source:
    """A sample's description, and a way to read it that can be sent to another process."""

    kind: Kind
    name: str
    channels: tuple[str, ...]
    markers: tuple[str, ...]
    size: int  # events
    fetch_probe: Callable[[], Array]  # a few events, from which the recipe is inferred
    fetch_events: Callable[[], Array]
    fetch_columns: Callable[[], pd.DataFrame] | None = None  # every column of a table, text too
    text_columns: tuple[str, ...] = ()  # of a table, which are not among its channels
    keywords: Mapping[str, str] = field(default_factory=dict)
    path: Path | None = None  # as the user gave it
    stamp: tuple[Path, Stamp] | None = None  # the absolute path, and the file's state when it was opened
    file: FcsFile | None = None
    has_own_name: bool = False  # from a file or from the user, and not from its place in a list

    def __str__(self) -> str:
        return str(self.path or self.name)

    def read(self, *, exact: bool = False) -> Array:
        """All events, as float32 or, with `exact`, as float64 where an FCS file holds more digits."""
        self._check_unchanged()
        try:
            if exact and self.file and not all(channel.fits_float32 for channel in self.file.channels):
                return self.file.read(np.float64)
            return self.fetch_events()
        finally:
            self._check_unchanged()

    def read_some(self, count: int) -> Array:
        """About so many events from all over the sample. Of an FCS file, only those are read."""
        if count >= self.size or not self.file:
            return self.read()[:: max(self.size // count, 1)]
        self._check_unchanged()
        return _read_runs(self.file, count, GLANCE_RUNS)

    def _check_unchanged(self) -> None:
        if self.stamp and Stamp.of(self.stamp[0]) != self.stamp[1]:
            raise changed_error(self)


@dataclass(frozen=True)
class Opener:
    """Opens the samples of one run. A table is parsed once, and what the run needs of it waits in a spool."""

    dataset: int | None = None  # of FCS files that hold several
    keeps_text: bool = False  # whether the run takes labels from a column
    spool: Spool = field(default_factory=Spool)

    def open_all(self, samples: Samples) -> list[Source]:
        """One sample, a sequence of them, or a mapping from names to them. Folders and globs are expanded."""
        if isinstance(samples, Mapping):
            named = {str(name): sample for name, sample in samples.items()}
            sources = [replace(self.open(each, name), name=name, has_own_name=True) for name, each in named.items()]
        else:
            sources = [self.open(each, f"sample{number}") for number, each in enumerate(listed_samples(samples), 1)]
        if not sources:
            raise InputError("No samples were given.")
        paths = Counter(source.path.resolve() for source in sources if source.path)
        if repeated := [path for path, count in paths.items() if count > 1]:
            raise InputError(f"{repeated[0]} is given more than once.")
        return with_unique_names(sources)

    def open(self, sample: Any, name: str) -> Source:
        """`name` is for a sample that has none of its own."""
        if isinstance(sample, Source):
            return sample
        if not is_path(sample):
            return _open_object(sample, name)
        path = Path(sample)
        stamp = (path.absolute(), Stamp.of(path))
        try:
            source = self._open_table(path) if is_table(path) else _open_fcs(path, self.dataset)
        except NoEventsError:
            source = _open_object(np.empty((0, 1)), name)
        probe = self.spool.keep(source.fetch_probe())
        name = without_suffix(path.name)
        return replace(source, name=name, path=path, stamp=stamp, has_own_name=True, fetch_probe=probe)

    def _open_table(self, path: Path) -> Source:
        source = _open_object(load_event_table(path), str(path))
        columns = self.spool.keep(source.fetch_columns()) if self.keeps_text and source.fetch_columns else None
        return replace(source, kind="table", fetch_events=self.spool.keep(source.read()), fetch_columns=columns)


def listed_samples(samples: Any) -> list[Any]:
    """A list with an item for each sample, in which folders and globs are replaced by their files."""
    given = [samples] if _is_one_sample(samples) or not isinstance(samples, Iterable) else samples
    return [each for sample in given for each in (expand(sample) if is_path(sample) else [sample])]


def with_unique_names(sources: list[Source]) -> list[Source]:
    names = unique_names([source.name for source in sources], [source.path for source in sources])
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def _read_runs(file: FcsFile, events: int, runs: int) -> Array:
    length = -(-events // runs)
    starts = range(0, file.size, max(-(-file.size // runs), length))
    return np.vstack([file.read(run=slice(start, start + length)) for start in starts])


def _open_fcs(path: Path, dataset: int | None) -> Source:
    file = open_fcs(path, dataset)
    probe = _read_runs(file, PROBE_EVENTS, PROBE_RUNS)
    channels = tuple(channel.name for channel in file.channels)
    markers = tuple(channel.marker for channel in file.channels)
    return Source(
        "fcs", path.name, channels, markers, file.size, in_memory(probe), file.read, keywords=file.keywords, file=file
    )


def _open_object(sample: Any, name: str) -> Source:
    if objects.is_fcsparser_result(sample):
        sample = objects.from_fcsparser(*sample)
    if isinstance(sample, Sample):
        return _in_memory("fcs", sample, name)
    if objects.is_anndata(sample):
        return replace(_in_memory("frame", objects.from_anndata(sample), name), fetch_columns=in_memory(sample.obs))
    if isinstance(sample, pd.DataFrame):
        numbers, text_columns = objects.from_dataframe(sample)
        return replace(_in_memory("frame", numbers, name), fetch_columns=in_memory(sample), text_columns=text_columns)
    events = objects.as_numbers(sample, name)
    width = events.shape[1] if events.ndim == 2 else 0
    return _in_memory("array", Sample(events, tuple(map(str, range(width))), ("",) * width), name)


def _in_memory(kind: Kind, sample: Sample, name: str) -> Source:
    name = sample.name or name
    events = objects.as_numbers(sample.events, name)
    if events.ndim != 2 or (len(events) and not 1 <= events.shape[1] <= MAX_MARKERS):
        raise InputError(
            f"{name} needs a row per event and 1 to {MAX_MARKERS:,} numeric columns, but its shape is {events.shape}."
        )
    if not len(sample.channels) == len(sample.markers) == events.shape[1]:
        raise InputError(f"{name} has {events.shape[1]} columns, but names for {len(sample.channels)}.")
    step = max(-(-len(events) // PROBE_EVENTS), 1)
    return Source(
        kind,
        name,
        channels=tuple(map(str, sample.channels)),
        markers=tuple(sample.markers),
        size=len(events),
        fetch_probe=in_memory(objects.as_float32(events[::step]).copy()),
        fetch_events=partial(objects.as_float32, events),
        keywords=sample.keywords,
        has_own_name=bool(sample.name),
    )


def is_path(sample: object) -> TypeGuard[PathLike]:
    return isinstance(sample, str | os.PathLike)


def _is_one_sample(sample: Any) -> bool:
    if isinstance(sample, array_module(sample).ndarray):
        return bool(sample.ndim != 3)
    if isinstance(sample, pd.DataFrame):
        return True
    return is_path(sample) or objects.is_anndata(sample) or objects.is_fcsparser_result(sample)
