"""Reading FCS 2.0 to 3.2 and LMD files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError, NoEventsError, check_integer, warn
from gpucyto.io.fcs.channels import Channel, parse_channels, whole_number
from gpucyto.io.fcs.text import HEADER_BYTES, Text, offset, read_datasets
from gpucyto.io.files import reading
from gpucyto.options import PathLike

CHUNK_BYTES = 1 << 19  # decoded while still in the cache
SHARE_BYTES = 1 << 24  # read by one thread
BYTE_ORDERS = dict.fromkeys(("12", "1234", "12345678"), "<") | dict.fromkeys(("21", "4321", "87654321"), ">")
BECKMAN = re.compile(r"cytomics|navios|gallios|epics|aquios", re.IGNORECASE)
MAX_PADDING = 512  # bytes after the last event


@dataclass(frozen=True, eq=False)
class Sample:
    """The contents of one FCS file.

    Attributes
    ----------
    events
        A row per event and a column per channel: float32, on the linear scale, uncompensated.
    channels
        Each column's detector ($PnN).
    markers
        Each column's stain ($PnS), or ``""``.
    keywords
        The TEXT segment, with upper-case keys.
    name
        The sample's name in results.
    """

    events: Array = field(repr=False)
    channels: tuple[str, ...]
    markers: tuple[str, ...]
    keywords: dict[str, str] = field(default_factory=dict, repr=False)
    name: str = ""


@dataclass(frozen=True, eq=False)
class FcsFile:
    """A file whose keywords have been read, and whose size has been checked against them."""

    path: Path
    keywords: dict[str, str]
    channels: tuple[Channel, ...]
    byte_order: str
    data_start: int
    size: int  # events
    datasets: int  # in the whole file

    def read(self, dtype: DTypeLike = np.float32, run: slice = slice(None)) -> Array:
        """The events on the linear scale, or a run of them."""
        first, stop, _ = run.indices(self.size)
        events = np.empty((stop - first, len(self.channels)), dtype)
        row_bytes = sum(channel.width for channel in self.channels)

        floats = {f"{self.byte_order}f{channel.width}" if channel.kind == "f" else "" for channel in self.channels}
        uniform = floats.pop() if len(floats) == 1 else ""  # the one float type of all channels, if there is one
        decoded = [at for at, channel in enumerate(self.channels) if channel.needs_decoding or not uniform]
        starts = np.cumsum([0, *(channel.width for channel in self.channels)])
        in_place = bool(uniform) and not decoded and np.dtype(uniform) == events.dtype

        def read_share(share: slice) -> None:
            with reading(self.path) as file, np.errstate(over="ignore", invalid="ignore"):
                file.seek(self.data_start + (first + share.start) * row_bytes)
                for rows in slices(share.stop - share.start, CHUNK_BYTES // row_bytes):
                    out = events[share][rows]
                    raw = out.view(np.uint8) if in_place else np.empty((len(out), row_bytes), np.uint8)
                    if file.readinto(raw) != raw.size:  # type: ignore[attr-defined]
                        raise InputError(f"{self.path} was cut short while it was being read.")
                    if uniform and not in_place:
                        out[:] = raw.view(uniform)
                    for at in decoded:
                        channel = self.channels[at]
                        out[:, at] = channel.linear(self._stored(raw[:, starts[at] : starts[at + 1]], channel))

        # With nothing to decode, one thread keeps up with memory, and more only contend for fresh pages.
        thread_map(read_share, slices(len(events), len(events) if in_place else SHARE_BYTES // row_bytes))
        return events

    def _stored(self, raw: Array, channel: Channel) -> Array:
        width = 1 << (channel.width - 1).bit_length()
        if width != channel.width:  # such as 24-bit integers
            spare = (0, width - channel.width)
            raw = np.pad(raw, ((0, 0), spare if self.byte_order == "<" else spare[::-1]))
        return raw.view(f"{self.byte_order}{channel.kind}{width}")[:, 0]


@documented
def read_fcs(path: PathLike, *, dataset: int | None = None) -> Sample:
    """Read an FCS or LMD file.

    Integers are masked to $PnR and undo their $PnE. Linear channels other than time are divided by $PnG.

    Parameters
    ----------
    path
        The file.
    {dataset}

    Returns
    -------
    Sample
        Its events, names and keywords.

    Examples
    --------
    >>> files = gc.datasets.simulate_batch(samples=1, events=500, markers=3).write("data")
    >>> sample = gc.read_fcs(files[0])
    >>> sample.events.shape, sample.markers
    ((500, 4), ('', 'CD3', 'CD20', 'CD4'))
    """
    file = open_fcs(Path(path), dataset)
    if dataset is None:
        warn_of_first_datasets([file])
    names = tuple(channel.name for channel in file.channels)
    markers = tuple(channel.marker for channel in file.channels)
    return Sample(file.read(), names, markers, file.keywords, file.path.stem)


def open_fcs(path: Path, dataset: int | None = None) -> FcsFile:
    if dataset is not None:
        dataset = check_integer("dataset", dataset, 1)
    with reading(path) as file:
        try:
            file_bytes = path.stat().st_size
            texts = list(read_datasets(file, file_bytes))
            text = _choose_dataset(texts, dataset, path)
            if text.keywords.get("$MODE", "L").upper() != "L":
                raise InputError(f"holds histograms ($MODE is {text.keywords['$MODE']!r}), not a list of events")
            channels = parse_channels(text.keywords)
            stated_order = text.keywords.get("$BYTEORD", "")
            if not (order := BYTE_ORDERS.get(stated_order.replace(",", "").replace(" ", ""))):
                raise InputError(f"has the $BYTEORD {stated_order!r}, which is neither little- nor big-endian")
            _check_not_packed(text, channels)
            row_bytes = sum(channel.width for channel in channels)
            start, size = _find_data(text, row_bytes, file_bytes - text.origin)
        except InputError as error:
            raise type(error)(f"{path} {error}.") from None
    return FcsFile(path.absolute(), text.keywords, channels, order, text.origin + start, size, len(texts))


def _choose_dataset(texts: Sequence[Text], dataset: int | None, path: Path) -> Text:
    """A Beckman LMD holds the same events twice: compensated as they were displayed, and then raw."""
    if len(texts) == 1 and dataset in (None, 1):
        return texts[0]
    is_beckman = path.suffix.lower() == ".lmd" or BECKMAN.search(texts[0].keywords.get("$CYT", ""))
    if dataset is None and not (is_beckman and len(texts) == 2):
        raise InputError(f"holds {len(texts)} data sets. Choose one with dataset (--dataset 1 is the first)")
    if dataset is not None and dataset > len(texts):
        raise InputError(f"has no data set {dataset}: it holds {len(texts)}")
    return texts[(dataset or 1) - 1]


def warn_of_first_datasets(files: Sequence[FcsFile]) -> None:
    """For files that were opened with no choice of a data set."""
    if several := [file.path.name for file in files if file.datasets > 1]:
        others = f" and {len(several) - 1} more" if len(several) > 1 else ""
        warn(
            f"Of {several[0]}{others}, the first data set is read, as the instrument displayed it. The second holds "
            "the same events uncompensated: choose it with dataset (--dataset 2)."
        )


def _check_not_packed(text: Text, channels: Sequence[Channel]) -> None:
    """Most files that state 10 or 12 bits a value fill them up to whole bytes."""
    bits = sum(whole_number(text.keywords, f"$P{number}B") for number in range(1, len(channels) + 1))
    row_bytes = sum(channel.width for channel in channels)
    if bits < 8 * row_bytes and "$TOT" in text.keywords:
        events = whole_number(text.keywords, "$TOT")
        length = text.header_data[1] + 1 - text.header_data[0]
        if events * bits // 8 <= length <= events * -(-bits // 8) + 1 and length < events * row_bytes - 1:
            raise InputError(
                f"is bit-packed, with {bits} bits an event, which cannot be read. Export it again as FCS 3.0 or later"
            )


def _find_data(text: Text, row_bytes: int, file_bytes: int) -> tuple[int, int]:
    """Where the events start, and how many there are. HEADER and TEXT both say, and either may be wrong."""
    in_text = offset(text.keywords.get("$BEGINDATA", "")), offset(text.keywords.get("$ENDDATA", ""))
    segments = [(start, end + 1) for start, end in (text.header_data, in_text) if start >= HEADER_BYTES]
    if "$TOT" in text.keywords or not segments:
        size = whole_number(text.keywords, "$TOT")
    else:  # it is optional in FCS 2.0
        size = max(segments[0][1] - segments[0][0], 0) // row_bytes
    if not size:
        raise NoEventsError("has no events")

    needed = size * row_bytes
    starts = [start for start, stop in segments if 0 <= stop - start - needed <= 1]
    if not starts and len({start for start, _ in segments}) == 1:
        # Only the end is in doubt. Slack of a byte an event or more could mean that the widths are wrong.
        start = segments[0][0]
        stops = [stop for _, stop in segments] + [file_bytes]
        starts = [start for stop in stops if -1 <= stop - start - needed < min(size, MAX_PADDING)]
    if not starts:
        raise InputError(f"is damaged: its DATA offsets do not fit {size:,} events of {row_bytes} bytes")
    if starts[0] + needed > file_bytes:
        raise InputError(
            f"is cut short: it has {file_bytes:,} bytes, and its {size:,} events need {starts[0] + needed:,}. "
            "Copy or export it again"
        )
    return starts[0], size
