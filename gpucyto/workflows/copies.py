"""Each sample's labels in a run folder: a copy of an FCS file with a `cluster` channel, or a CSV column."""

from pathlib import Path

import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.io.batch import Input
from gpucyto.io.fcs_write import LABEL_CHANNEL, write_labelled_copy
from gpucyto.io.sources import FCS_SUFFIXES
from gpucyto.io.tables import write_table


def copy_path(folder: Path, sample: Input) -> Path:
    file = sample.source.file
    if file is None:
        return folder / "labels" / f"{sample.source.name}.csv"
    return (
        folder
        / "fcs"
        / (sample.source.name + (file.path.suffix if file.path.suffix.lower() in FCS_SUFFIXES else ".fcs"))
    )


def write_copy(folder: Path, sample: Input, events: Array, labels: Array) -> None:
    if sample.source.file:
        write_labelled_copy(copy_path(folder, sample), sample.source.file, events, labels)
    else:
        write_table(copy_path(folder, sample), pd.DataFrame({LABEL_CHANNEL: labels}))
