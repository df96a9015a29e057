"""Writing FCS 3.1."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gpucyto.engine.arrays import Array, reduce_columns, slices
from gpucyto.errors import InputError
from gpucyto.io.fcs.channels import stated_tops
from gpucyto.io.fcs.reader import CHUNK_BYTES, FcsFile, Sample
from gpucyto.io.fcs.text import HEADER_BYTES
from gpucyto.io.files import writing
from gpucyto.options import PathLike

LABEL_CHANNEL = "cluster"
DELIMITERS = "|\f\x1e\x1f~^!"  # one that no keyword holds is used, since readers disagree about escapes
LARGEST_HEADER_OFFSET = 99_999_999
STORAGE_KEY = re.compile(r"\$(P\d+(DATATYPE|[BERNS])|(BEGIN|END)(DATA|STEXT|ANALYSIS)|UNICODE)")


def write_fcs(path: PathLike, sample: Sample) -> None:
    """Write a sample's linear values and keywords as FCS 3.1.

    Parameters
    ----------
    path
        The file to write. It gets this name only when all of it is on disk.
    sample
        The events, their names and any keywords.

    Examples
    --------
    >>> sample = gc.Sample(np.array([[10.0, 250.0]]), channels=("FITC-A", "PE-A"), markers=("CD3", "CD4"))
    >>> gc.write_fcs("one_event.fcs", sample)
    >>> gc.read_fcs("one_event.fcs").markers
    ('CD3', 'CD4')
    """
    if not isinstance(sample, Sample):
        raise InputError(f"write_fcs takes a gpucyto.Sample, not {type(sample).__name__}.")
    events = np.asarray(sample.events, np.float32)
    if events.ndim != 2 or not len(events) or not events.shape[1] == len(sample.channels) == len(sample.markers):
        raise InputError(f"{path} needs at least one event, and a channel and a marker name for each column.")
    for name, uses in Counter(sample.channels).items():
        if uses > 1 or not name.strip():
            raise InputError(f'{path} needs a name of its own for each channel, but {uses} of them have "{name}".')
    keywords = {key.upper(): value for key, value in sample.keywords.items()}
    names = list(zip(sample.channels, sample.markers, strict=True))
    _write(Path(path), names, _ranges(events, stated_tops(keywords, len(names))), keywords, events, [events])


def write_labelled_copy(
    path: Path, original: FcsFile, events: Array, labels: Mapping[str, Array], keywords: Mapping[str, str]
) -> None:
    """The original's events and keywords, and more. Each channel of labels comes last, or in place of an earlier one.

    Float64 events are written as float32 if that changes none of them.
    """
    if events.dtype != np.float32:
        with np.errstate(over="ignore"):
            narrow = events.astype(np.float32)
        events = narrow if np.array_equal(narrow, events, equal_nan=True) else events
    names = [(channel.name, channel.marker) for channel in original.channels]
    ranges = _ranges(events, [channel.top for channel in original.channels])
    columns = {}
    for channel, codes in labels.items():
        column = next((at for at, (name, _) in enumerate(names) if name.lower() == channel), len(names))
        names[column : column + 1] = [(channel, channel)]
        ranges[column : column + 1] = [max(int(codes.max()), 0) + 1]
        columns[column] = codes

    def chunk(rows: slice) -> Array:
        values = np.empty((rows.stop - rows.start, len(names)), events.dtype)
        values[:, : events.shape[1]] = events[rows]
        for column, codes in columns.items():
            values[:, column] = codes[rows]
        return values

    keywords = {**original.keywords, **keywords, "$ORIGINALITY": "DataModified"}
    _write(path, names, ranges, keywords, events, map(chunk, slices(len(events), CHUNK_BYTES // events[0].nbytes)))


def _ranges(events: Array, tops: Sequence[float]) -> list[int]:
    """$PnR must be a whole number above the channel's values: some readers cut off what exceeds it."""
    largest = np.nan_to_num(reduce_columns(np.fmax, events), nan=0, posinf=0, neginf=0)
    return [max(math.ceil(top), math.floor(value) + 1, 1) for top, value in zip(tops, largest, strict=True)]


def _write(
    path: Path,
    names: Sequence[tuple[str, str]],
    ranges: Sequence[int],
    inherited: Mapping[str, str],
    events: Array,
    chunks: Iterable[Array],
) -> None:
    keywords = {key: value for key, value in inherited.items() if not STORAGE_KEY.fullmatch(key)}
    size, *fields = keywords.get("$SPILLOVER", "").split(",")
    if size == str(len(fields)):  # names and no matrix, which is not valid and stops other readers
        keywords["SPILLOVER CHANNELS"] = keywords.pop("$SPILLOVER")
    keywords |= dict.fromkeys(("$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"), "0")
    keywords |= {"$MODE": "L", "$BYTEORD": "1,2,3,4", "$DATATYPE": "F" if events.itemsize == 4 else "D"}
    keywords |= {"$PAR": str(len(names)), "$TOT": str(len(events))}
    for number, ((name, marker), top) in enumerate(zip(names, ranges, strict=True), 1):
        described = {"N": name, "S": marker, "B": str(8 * events.itemsize), "E": "0,0", "R": str(top)}
        keywords |= {f"$P{number}{letter}": value for letter, value in described.items()}
        if name.lower() != "time" and f"$P{number}G" in keywords:
            keywords[f"$P{number}G"] = "1"  # the values have been divided by it

    start = HEADER_BYTES + len(_text(keywords, 0, 0))
    end = start + len(events) * len(names) * events.itemsize - 1
    offsets = (HEADER_BYTES, start - 1, *((start, end) if end <= LARGEST_HEADER_OFFSET else (0, 0)), 0, 0)
    with writing(path) as file:
        file.write(b"FCS3.1    " + b"".join(b"%8d" % offset for offset in offsets) + _text(keywords, start, end))
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk, chunk.dtype.newbyteorder("<")).data)
        file.write(b"00000000")  # no checksum


def _text(keywords: Mapping[str, str], data_start: int, data_end: int) -> bytes:
    """The offsets have a fixed width, so that the length does not depend on them. No value may be empty."""
    keywords = {"$BEGINDATA": f"{data_start:016}", "$ENDDATA": f"{data_end:016}", **keywords}
    words = [word for key, value in keywords.items() if key and value for word in (key, value)]
    delimiter = min(DELIMITERS, key="".join(words).count)
    escaped = (word.replace(delimiter, delimiter * 2) for word in words)
    return (delimiter + delimiter.join(escaped) + delimiter).encode(errors="replace")
