"""What the keywords say of each channel: its names, how it is stored, and its way back to the linear scale."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import MAX_MARKERS, Array
from gpucyto.errors import InputError
from gpucyto.io.fcs.text import shared


@dataclass(frozen=True)
class Channel:
    name: str  # $PnN
    marker: str  # $PnS
    kind: str  # "u" for an integer, "f" for a float
    width: int  # in bytes
    range: float  # $PnR
    decades: float  # $PnE
    log_zero: float
    gain: float  # $PnG

    @property
    def is_log(self) -> bool:
        """Floats are stored on the linear scale, whatever a stale $PnE says."""
        return self.kind == "u" and self.decades > 0

    @property
    def top(self) -> float:
        """The top of the linear scale."""
        return self.log_zero * 10**self.decades if self.decades > 0 else self.range / self.gain

    @property
    def fits_float32(self) -> bool:
        return self.width <= 4 if self.kind == "f" else self.width <= 3 or self.range <= 2**24

    @property
    def needs_decoding(self) -> bool:
        return self.kind == "u" or self.gain != 1

    def linear(self, stored: Array) -> Array:
        if self.kind == "u":  # instruments keep flags in the bits above the range
            bits = min(math.ceil(math.log2(self.range)), 8 * self.width)
            stored = stored.astype(np.uint64) & np.uint64(2**bits - 1)
        if self.is_log:
            return self.log_zero * 10 ** (stored * (self.decades / self.range))
        return np.divide(stored, self.gain, dtype=np.float64)


def parse_channels(keywords: Mapping[str, str]) -> tuple[Channel, ...]:
    count = whole_number(keywords, "$PAR")
    if not 1 <= count <= MAX_MARKERS:
        raise InputError(f"has {count:,} channels. Files of 1 to {MAX_MARKERS:,} can be read")
    return tuple(shared(_channel(keywords, f"$P{number}")) for number in range(1, count + 1))


def stated_tops(keywords: Mapping[str, str], count: int) -> list[float]:
    """The top of each channel's linear scale, or 0 where the keywords do not give it."""
    as_floats = {**keywords, "$DATATYPE": "F"}
    for number in range(1, count + 1):
        as_floats |= {f"$P{number}B": "32", f"$P{number}DATATYPE": "F"}
    return [_channel(as_floats, f"$P{number}").top for number in range(1, count + 1)]


def whole_number(keywords: Mapping[str, str], key: str) -> int:
    if key not in keywords:
        raise InputError(f"is damaged: it has no {key} keyword")
    value = _number(keywords[key], key)
    if value < 0 or not value.is_integer():
        raise InputError(f"is damaged: {key} is {keywords[key]!r}, not a whole number")
    return int(value)


def _channel(keywords: Mapping[str, str], prefix: str) -> Channel:
    datatype = keywords.get(f"{prefix}DATATYPE", keywords.get("$DATATYPE", "")).upper()
    if datatype not in ("I", "F", "D"):
        raise InputError(f"has the $DATATYPE {datatype!r}. Integers (I) and floats (F, D) can be read")
    bits = whole_number(keywords, f"{prefix}B")
    if not 1 <= bits <= 64 or bits != {"F": 32, "D": 64}.get(datatype, bits):
        raise InputError(f"is damaged: {prefix}B is {bits}, which does not suit the $DATATYPE {datatype}")
    name = keywords.get(f"{prefix}N") or prefix[1:]

    amplifier = (keywords.get(f"{prefix}E") or "0").split(",")
    if len(amplifier) == 4:  # written with decimal commas
        amplifier = [".".join(amplifier[:2]), ".".join(amplifier[2:])]
    decades, log_zero = (_number(part or "0", f"{prefix}E") for part in [*amplifier, "0"][:2])
    if not (0 <= decades <= 20 and 0 <= log_zero <= 1e9):
        raise InputError(f"is damaged: {prefix}E is {keywords[f'{prefix}E']!r}")

    # Floats are read without their range, so a range that makes no sense is no reason to refuse them.
    stated = keywords.get(f"{prefix}R", "")
    span = _number(stated, f"{prefix}R") if datatype == "I" or re.fullmatch(r"[\d.]+(e\+?\d\d?)?", stated) else 0
    if datatype == "I" and span < 1:
        raise InputError(f"is damaged: {prefix}R is {stated!r}")
    # On a time channel $PnG is the length of a tick, not a gain.
    gain = 1 if name.lower() == "time" else _number(keywords.get(f"{prefix}G") or "1", f"{prefix}G")
    kind = "u" if datatype == "I" else "f"
    marker = keywords.get(f"{prefix}S", "")
    return Channel(name, marker, kind, -(-bits // 8), span, decades, log_zero or 1, gain if gain > 1e-9 else 1)


def _number(text: str, key: str) -> float:
    try:
        if abs(value := float(text.replace(",", "."))) < 1e100:
            return value
    except ValueError:
        pass
    raise InputError(f"is damaged: {key} is {text[:40]!r}, not a number")
