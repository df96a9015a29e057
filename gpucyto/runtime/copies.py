"""Each sample's labels in a run folder: a copy of an FCS file with a `cluster` channel, or a CSV column."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.fcs.reader import read_fcs
from gpucyto.io.fcs.writer import write_labelled_copy
from gpucyto.io.files import Stamp
from gpucyto.io.paths import FCS_SUFFIXES, without_suffix
from gpucyto.io.tables import read_written_table, write_table
from gpucyto.preprocess.recipe import Input, Values

LABEL_CHANNEL = "cluster"
POPULATION_CHANNEL = "spade_population"  # a file may well have gates of its own in a "population"


class NamedCodes(NamedTuple):
    codes: Array  # of each event: its place in `names` from 1, or 0
    names: Sequence[str]


def copy_path(folder: Path, sample: Input) -> Path:
    """An absolute path, since a worker may run in another directory."""
    file = sample.source.file
    stem = _file_stem(sample.source.name)
    if file is None:
        return folder.absolute() / "labels" / f"{stem}.csv"
    suffix = file.path.suffix if file.path.suffix.lower() in FCS_SUFFIXES else ".fcs"
    return folder.absolute() / "fcs" / f"{stem}{suffix}"


def write_copy(folder: Path, values: Values, labels: Array, populations: NamedCodes | None = None) -> None:
    """A channel holds numbers only, so an FCS file lists the populations' names in a keyword."""
    path = copy_path(folder, values.sample)
    original = values.sample.source.file
    if original is None:
        table = pd.DataFrame({LABEL_CHANNEL: labels})
        if populations and populations.names:
            table["population"] = pd.Categorical.from_codes(populations.codes - 1, populations.names)
        write_table(path, table)
    elif populations:
        names = {POPULATION_CHANNEL.upper(): json.dumps(dict(enumerate(populations.names, 1)))}
        channels = {POPULATION_CHANNEL: populations.codes} if populations.names else {}
        write_labelled_copy(path, original, values.stored, channels | {LABEL_CHANNEL: labels}, names)
    else:
        write_labelled_copy(path, original, values.stored, {LABEL_CHANNEL: labels}, {})


@dataclass(frozen=True)
class StoredLabels(Sequence[Array]):
    """The labels in a run folder. Each sample's are read when they are asked for."""

    paths: tuple[Path, ...]
    stamps: tuple[Stamp | None, ...]  # of the files as the result found them

    @classmethod
    def of_files(cls, paths: Sequence[Path]) -> "StoredLabels":
        """A run's tables are still of use when its copies have been removed to save room."""
        return cls(tuple(paths), tuple(Stamp.of(path) if path.exists() else None for path in paths))

    @classmethod
    def of_run(cls, folder: Path, files: Sequence[str], samples: Sequence[str]) -> "StoredLabels":
        """`files` is the list in the folder's run.json."""
        copies = [Path(file) for file in files if file.startswith(("fcs/", "labels/"))]
        by_stem = {without_suffix(copy.name): copy for copy in copies}
        return cls.of_files([folder.absolute() / by_stem[_file_stem(name)] for name in samples])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return StoredLabels(self.paths[index], self.stamps[index])
        path = self.paths[index]
        if Stamp.of(path) != self.stamps[index]:
            raise InputError(f"{path} has changed since this result was made. Open its folder again, with load_run.")
        if path.suffix == ".csv":
            return read_written_table(path, text=[])[LABEL_CHANNEL].to_numpy(np.int32)
        copy = read_fcs(path)
        return copy.events[:, copy.channels.index(LABEL_CHANNEL)].astype(np.int32)


def _file_stem(name: str) -> str:
    """A name from a mapping is any text, and must not lead out of the folder."""
    return re.sub(r"[/\\\x00]|%(?=2F|5C|00|25)", lambda character: f"%{ord(character[0]):02X}", name)
