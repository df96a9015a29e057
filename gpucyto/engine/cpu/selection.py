"""Middle values by counting.

They are closed in on by cuts: a pass counts the values up to a cut, and finds the nearest value on each side of it.
Ties, such as a mass cytometer's zeros, only end the search sooner. NumPy's selection, by contrast, falls back on a slow
sort when most values are equal. Every array here must have room for a whole vector to be read at its last value.
"""

from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cpu.simd import (
    LANES,
    first_lane,
    inline,
    lane_count,
    largest_lane,
    load,
    maximum,
    minimum,
    smallest_lane,
    splat,
    where_less,
)

SAMPLE_RANKS = 24, 39  # of 64: two standard errors either side of the median
PAST_SHARE = 24  # a cut aims past the middle by one in so many of the values that are left
FEW_SHARE = 16  # once only one in so many is left, those are copied out
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
INFINITY = np.float32(np.inf)


def spare_for(longest: int) -> Array:
    """What `two_middles` needs for up to so many values."""
    return np.empty(longest // FEW_SHARE + LANES, np.float32)


@inline
def two_middles(values: Array, size: int, spare: Array) -> tuple[Any, Any]:
    """Of the `size` values that are not NaN.

    The middles stay between the values `low` and `high`. The first two cuts are from a sample, on either side of its
    median. The next ones take the values that are left as evenly spread, and aim a little past the middle, to bring in
    the further end. If that gains little, the floats between the ends are halved, which reaches any magnitude within 32
    passes.
    """
    low, high = -INFINITY, INFINITY
    below, up_to = 0, size  # the number of values under `low`, and up to `high`
    skipped = 0  # of those under `low`, the ones that are no longer among the `values`
    sampled = _either_side_of_median(values, spare)
    passes, stalled = 0, 0
    while low < high:
        between = up_to - below
        if passes < 2:
            cut = sampled[passes]
        elif stalled > 1:
            cut = high
        else:
            past = between / PAST_SHARE if below + up_to > size else -between / PAST_SHARE
            cut = np.float32(low + (np.float64(high) - low) * (size / 2 + past - below) / between)
        if not low <= cut < high:
            cut = _float_at((_place_of(low) + _place_of(high)) >> 1)
        passes += 1
        count, left, right = split_at(values, cut)
        count += skipped
        if 2 * count < size:
            below, low = count, right
        elif 2 * count > size:
            up_to, high = count, left
        else:
            return left, right
        stalled = stalled + 1 if passes > 2 and 2 * (up_to - below) > between else 0
        if low < high and len(values) > max(FEW_SHARE * (up_to - below), LANES):
            values = spare[: _copy_between(values, low, high, spare)]
            skipped = below
    return low, high


@inline
def _either_side_of_median(values: Array, spare: Array) -> tuple[Any, Any]:
    """Of 64 evenly spaced values, two that are most likely below and above the median of all."""
    for lane in range(LANES):
        spare[lane] = values[lane * len(values) // LANES]
    sample = load(spare)
    lower, upper = -INFINITY, -INFINITY
    for lane in range(LANES):
        rank = lane_count(sample < spare[lane])
        lower = spare[lane] if (rank <= SAMPLE_RANKS[0]) & (spare[lane] > lower) else lower
        upper = spare[lane] if (rank <= SAMPLE_RANKS[1]) & (spare[lane] > upper) else upper
    return upper, float_below(lower)


@inline
def _vector_at(values: Array, start: int) -> Any:
    """With NaN past the end."""
    some = load(values[start:])
    if start + LANES > len(values):
        return where_less(load(LANE_NUMBERS), splat(np.float32(len(values) - start)), some, splat(np.float32(np.nan)))
    return some


@inline
def count_known(values: Array) -> int:
    count = 0
    for start in range(0, len(values), LANES):
        count += lane_count(_vector_at(values, start) < INFINITY)
    return count


@inline
def split_at(values: Array, cut: Any) -> tuple[int, Any, Any]:
    """How many values are up to the cut, the largest of those, and the smallest of the others. NaN is neither."""
    cuts = splat(cut)
    left, right = splat(-INFINITY), splat(INFINITY)
    count = 0
    for start in range(0, len(values), LANES):
        some = _vector_at(values, start)
        count += lane_count(some <= cuts)
        left = where_less(cuts, some, left, maximum(some, left))
        right = where_less(cuts, some, minimum(some, right), right)
    return count, largest_lane(left), smallest_lane(right)


@inline
def _copy_between(values: Array, low: Any, high: Any, out: Array) -> int:
    """`out` may be where the values are."""
    count = np.uint64(0)
    for start in range(0, len(values), LANES):
        some = _vector_at(values, start)
        inside = (some <= high) & ~(some < low)
        while inside:
            out[count] = values[np.uint64(start + first_lane(inside))]
            count += np.uint64(1)
            inside &= inside - 1
    return int(np.int64(count))


@inline
def _place_of(value: Any) -> Any:
    """Among all floats, in their order, with 0 at 0."""
    bits = np.int64(np.float32(value).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@inline
def _float_at(place: int) -> Any:
    size = np.int32(abs(place)).view(np.float32)
    return size if place >= 0 else -size


@inline
def float_below(value: Any) -> Any:
    return _float_at(_place_of(value) - 1)
