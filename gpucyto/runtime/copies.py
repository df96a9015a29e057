"""Each sample's labels in a run folder: a copy of an FCS file with a `cluster` channel, or a table."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.fcs.reader import read_fcs
from gpucyto.io.fcs.writer import LABEL_CHANNEL, write_labelled_copy
from gpucyto.io.files import Stamp, writing
from gpucyto.io.paths import FCS_SUFFIXES, without_suffix
from gpucyto.io.tables import read_written_table, write_table
from gpucyto.options import LabelFiles
from gpucyto.preprocess.recipe import Input, Values

POPULATION_CHANNEL = "spade_population"  # a file may well have gates of its own in a "population"
UNSAFE = re.compile(
    r'[/\\<>:"|?*\x00-\x1f]|%(?=[01][0-9A-F]|2[25AF]|3[ACEF]|[57]C|[46][13EC]|[57]0)'
    r"|(?i:^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$)).)"
)


class NamedCodes(NamedTuple):
    codes: Array  # of each event: its place in `names` from 1, or 0
    names: Sequence[str]


@dataclass(frozen=True)
class Copies:
    """Where a run's labels go, and in what form."""

    folder: Path  # absolute, since a worker may run in another directory
    form: LabelFiles

    def paths(self, samples: Sequence[Input]) -> list[Path] | None:
        return None if self.form == "none" else [self._path(sample) for sample in samples]

    def write(self, values: Values, labels: Array, populations: NamedCodes) -> None:
        """A channel holds numbers only, so an FCS file lists the populations' names in a keyword."""
        if self.form == "none":
            return
        path = self._path(values.sample)
        original = values.sample.source.file
        if original is None or self.form == "parquet":
            _write_table(path, labels, populations)
        else:
            names = {POPULATION_CHANNEL.upper(): json.dumps(dict(enumerate(populations.names, 1)))}
            channels = {POPULATION_CHANNEL: populations.codes} if populations.names else {}
            write_labelled_copy(path, original, values.stored, channels | {LABEL_CHANNEL: labels}, names)

    def _path(self, sample: Input) -> Path:
        file = sample.source.file
        stem = file_stem(sample.source.name)
        if file is None or self.form == "parquet":
            return self.folder / "labels" / f"{stem}.{'parquet' if self.form == 'parquet' else 'csv'}"
        suffix = file.path.suffix if file.path.suffix.lower() in FCS_SUFFIXES else ".fcs"
        return self.folder / "fcs" / f"{stem}{suffix}"


def _write_table(path: Path, labels: Array, populations: NamedCodes) -> None:
    table = pd.DataFrame({LABEL_CHANNEL: labels})
    if populations.names:
        table["population"] = pd.Categorical.from_codes(populations.codes - 1, populations.names)
    if path.suffix == ".csv":
        write_table(path, table)
        return
    with writing(path) as file:
        table.to_parquet(file, index=False)


class UnwrittenLabels(Sequence[Array]):
    """In place of the labels of a run that wrote none."""

    def __init__(self, samples: int) -> None:
        self.samples = samples

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, index: Any) -> Any:
        raise InputError("This run wrote no labels (label_files is none). Apply its tree to get them.")


@dataclass(frozen=True)
class StoredLabels(Sequence[Array]):
    """The labels in a run folder. Each sample's are read when they are asked for."""

    paths: tuple[Path, ...]
    stamps: tuple[Stamp | None, ...]  # of the files as the result found them

    @classmethod
    def of_files(cls, paths: Sequence[Path]) -> Self:
        """A run's tables are still of use when its copies have been removed to save room."""
        return cls(tuple(paths), tuple(Stamp.of(path) if path.exists() else None for path in paths))

    @classmethod
    def of_run(cls, folder: Path, files: Sequence[str], samples: Sequence[str]) -> Sequence[Array]:
        """`files` is the list in the folder's run.json."""
        copies = [Path(file) for file in files if file.startswith(("fcs/", "labels/"))]
        if not copies:
            return UnwrittenLabels(len(samples))
        by_stem = {without_suffix(copy.name): copy for copy in copies}
        # Folders of formats 1 and 2 have fewer characters escaped.
        by_stem = {
            file_stem(re.sub(r"%(2F|5C|00|25)", lambda code: unquote(code[0]), stem)): copy
            for stem, copy in by_stem.items()
        } | by_stem
        return cls.of_files([folder.absolute() / by_stem[file_stem(name)] for name in samples])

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
        if path.suffix == ".parquet":
            return pd.read_parquet(path, columns=[LABEL_CHANNEL])[LABEL_CHANNEL].to_numpy(np.int32)
        copy = read_fcs(path)
        return copy.events[:, copy.channels.index(LABEL_CHANNEL)].astype(np.int32)


def file_stem(name: str) -> str:
    """A name from a mapping is any text. It must not lead out of the folder, or to a device of Windows."""
    return UNSAFE.sub(lambda character: f"%{ord(character[0]):02X}", name)
