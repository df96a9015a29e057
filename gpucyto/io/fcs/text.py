"""The HEADER and TEXT segments of an FCS file."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from gpucyto.errors import InputError

HEADER_BYTES = 58
VERSIONS = ("FCS2.0", "FCS3.0", "FCS3.1", "FCS3.2")
MAX_TEXT_BYTES = 1 << 24
PADDING = " \0\r\n"
STANDARD_KEY = re.compile(r"\$(P\d+[A-Z]+|[A-Z]{2,})")


class Text(NamedTuple):
    keywords: dict[str, str]
    header_data: tuple[int, int]  # the first and last byte of DATA, as the HEADER gives them
    origin: int  # where the data set begins in its file


def read_datasets(file: BinaryIO, size: int) -> Iterator[Text]:
    """The keywords of each data set. $NEXTDATA counts from the start of its own, and may be stale."""
    origin = 0
    while True:
        text = read_text(file, size, origin)
        yield text
        step = offset(text.keywords.get("$NEXTDATA", ""))
        origin += step
        if not step or origin + HEADER_BYTES > size or _segment(file, origin, 0, 5) not in VERSIONS:
            return


def read_text(file: BinaryIO, file_size: int, origin: int) -> Text:
    """The keywords of the data set that begins at `origin`, from where all its offsets count.

    Errors leave the file's name for the caller to put in front.
    """
    size = file_size - origin
    file.seek(origin)
    header = file.read(HEADER_BYTES).decode(errors="replace")
    if not header.startswith("FCS"):
        raise InputError("is not an FCS file: it does not begin with FCS" if size else "is empty")
    if header[:6] not in VERSIONS:
        raise InputError(f"is {header[:6]!r}. The versions that can be read are {', '.join(VERSIONS)}")
    start, end, data_start, data_end = (offset(header[at : at + 8]) for at in range(10, 42, 8))
    if size < HEADER_BYTES or end > size:
        raise InputError(f"is cut short: it ends at byte {file_size:,}, before its keywords do")
    if not 0 < start < end or end - start > MAX_TEXT_BYTES:
        raise InputError("is damaged: its HEADER does not say where the keywords are")
    text = _segment(file, origin, start, end - 1 if end == data_start else end)
    keywords = split_keywords(text)

    start, end = (offset(keywords.get(key, "")) for key in ("$BEGINSTEXT", "$ENDSTEXT"))
    if 0 < start < end <= min(size, start + MAX_TEXT_BYTES):
        supplement = _segment(file, origin, start, end)
        if supplement[:1] == text[:1]:  # some instruments keep a zip archive there instead
            keywords |= {key: value for key, value in split_keywords(supplement).items() if key not in keywords}
    return Text(keywords, (data_start, data_end), origin)


def offset(field: str) -> int:
    """0, which means "not given", for a field that is blank or not a number."""
    return int(field) if re.fullmatch(r" *[0-9]{1,30} *", field) else 0


def split_keywords(text: str) -> dict[str, str]:
    """Upper-case keys and their values. The first character is the delimiter.

    A doubled delimiter stands for itself within a value. Straight after a key, it ends an empty value, which the
    standard forbids and instruments write. Read so, keys and values stay in step in both cases.
    """
    if not text:
        return {}
    delimiter = text[0]
    mark = re.escape(delimiter)
    pair = re.compile(f"{mark}*+([^{mark}]++){mark}?((?:[^{mark}]++|{mark}{mark})*+){mark}?")
    keywords: dict[str, str] = {}
    position = 1
    last = ""
    while found := pair.match(text, position):
        key = found[1].strip(PADDING).upper()
        value = found[2].replace(delimiter * 2, delimiter).strip(PADDING)
        if last and not key.startswith("$") and STANDARD_KEY.fullmatch(value):
            # The last value held a delimiter that was not doubled, and this "key" is the rest of it.
            keywords[last] += delimiter + found[1]
            position = found.start(2)
            last = ""
            continue
        if key:
            keywords[shared(key)] = shared(value)
        position = found.end()
        last = key
    return keywords


def shared[Value: Hashable](value: Value) -> Value:
    """An equal value from a recent file, if there is one. A batch's files say mostly the same, and it is held once."""
    return _recent(value)


@lru_cache(4096, typed=True)
def _recent(value: Any) -> Any:
    return value


def _segment(file: BinaryIO, origin: int, start: int, end: int) -> str:
    file.seek(origin + start)
    return file.read(end - start + 1).decode(errors="replace")
