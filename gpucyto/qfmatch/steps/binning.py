"""Adaptive binning: halve the events, again and again, at the median of the marker of largest variance."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array, as_points, slices, to_host
from gpucyto.engine.backend import Backend
from gpucyto.engine.select import host_loops
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError, check_integer, check_number
from gpucyto.qfmatch.steps.strays import extremes

DEFAULT_MOST_BINS = 1 << 14
MAX_BINS = 1 << 18  # the quadratic form is quadratic in them


@dataclass(frozen=True, eq=False)
class Bins:
    """Boxes that tile the events' range. None is empty, and equal events share one.

    Attributes
    ----------
    low, high
        A row per bin and a column per marker. A bin holds the events above `low` and up to `high`.
    centers
        The mean of each bin's events. A stray event counts as if it lay at the edge of the others.
    counts
        The number of events in each bin.
    index
        The bin of each event that was binned.
    """

    low: Array = field(repr=False)
    high: Array = field(repr=False)
    centers: Array = field(repr=False)
    counts: Array = field(repr=False)
    index: Array = field(repr=False)
    # The tree of splits, from node 0. A leaf leads back to itself.
    split_marker: Array = field(repr=False)
    split_cut: Array = field(repr=False)
    low_child: Array = field(repr=False)  # the high child is the next node
    leaf_bin: Array = field(repr=False)

    def __len__(self) -> int:
        return len(self.counts)

    def locate(self, events: ArrayLike) -> Array:
        """The bin of each of some other events. The outer bins reach to infinity.

        Parameters
        ----------
        events
            A row per event, on the scale of the bins.
        """
        points = to_host(as_points(events, "events"))
        if points.shape[1] != self.centers.shape[1]:
            raise InputError(f"The bins have {self.centers.shape[1]} markers, but the events have {points.shape[1]}.")

        def descend(rows: slice) -> Array:
            values = points[rows].ravel()
            nodes = np.zeros(rows.stop - rows.start, np.int64)
            starts = np.arange(len(nodes)) * points.shape[1]
            while (self.leaf_bin[nodes] < 0).any():
                nodes = self.low_child[nodes] + (values[starts + self.split_marker[nodes]] > self.split_cut[nodes])
            return self.leaf_bin[nodes]

        return np.concatenate([np.empty(0, np.int64), *thread_map(descend, slices(len(points), 1 << 13))])


def bin_count(events: int, bins: int | None, events_per_bin: float | None, default_per_bin: float) -> int:
    """`bins`, or the count reached by halving all bins while they hold at least `events_per_bin` events."""
    if bins is not None and events_per_bin is not None:
        raise InputError("Give bins or events_per_bin, not both.")
    if bins is not None:
        return check_integer("bins", bins, 1, MAX_BINS)
    per_bin = max(default_per_bin, 1) if events_per_bin is None else check_number("events_per_bin", events_per_bin, 1)
    count = 1 << int(events / per_bin).bit_length()
    if events_per_bin is not None and count > MAX_BINS:
        raise InputError(f"events_per_bin={events_per_bin} would make {count:,} bins. The limit is {MAX_BINS:,}.")
    return min(count, DEFAULT_MOST_BINS) if events_per_bin is None else count


def usual_events_per_bin(events: int) -> float:
    """The rule that reproduces the paper's Tables 1 and 2."""
    return 2 * math.log(events)


def make_bins(points: Array, count: int, engine: Backend, covering: Array | None = None) -> Bins:
    """`count` bins, or fewer where ties leave nothing to split. A generation of bins is halved at a time.

    The outer bins reach as far as the events of `covering`, which are by default the points themselves.
    """
    loops = host_loops(engine)
    splits = _Splits(points, count, points if covering is None else covering)
    open_nodes = splits.open_among(np.arange(1))
    while len(open_nodes):
        starts = splits.starts[open_nodes]
        markers, cuts, sizes = loops.halve_bins(points, splits.order, starts, splits.stops[open_nodes])
        halved = sizes > 0
        children = splits.divide(open_nodes[halved], markers[halved], cuts[halved], sizes[halved])
        open_nodes = splits.open_among(children)

    made = splits.made
    leaves = np.flatnonzero(splits.low_child[:made] == np.arange(made))
    leaves = leaves[splits.starts[leaves].argsort()]
    counts = splits.stops[leaves] - splits.starts[leaves]
    index = np.empty(len(points), np.int64)
    index[splits.order] = np.repeat(np.arange(len(leaves)), counts)
    leaf_bin = np.full(made, -1)
    leaf_bin[leaves] = np.arange(len(leaves))
    centers = (loops.group_sums(points, index, len(leaves)) / counts[:, None]).astype(np.float32)
    return Bins(
        splits.low[leaves],
        splits.high[leaves],
        centers,
        counts,
        index,
        split_marker=splits.marker[:made],
        split_cut=splits.cut[:made],
        low_child=splits.low_child[:made],
        leaf_bin=leaf_bin,
    )


class _Splits:
    """The tree of splits while it grows. A node holds a run of `order`, and is to become `quotas` bins."""

    def __init__(self, points: Array, count: int, covering: Array) -> None:
        room = 2 * count
        self.order = np.arange(len(points))
        self.starts = np.zeros(room, np.int64)
        self.stops = np.full(room, len(points))
        self.quotas = np.full(room, count)
        self.marker = np.zeros(room, np.int64)
        self.cut = np.full(room, np.inf, np.float32)
        self.low_child = np.arange(room)
        self.low = np.empty((room, points.shape[1]), np.float32)
        self.high = np.empty_like(self.low)
        self.low[0], self.high[0] = extremes(covering)
        self.made = 1

    def open_among(self, nodes: Array) -> Array:
        return nodes[self.quotas[nodes] > 1]

    def divide(self, nodes: Array, markers: Array, cuts: Array, low_sizes: Array) -> Array:
        """Give each node two children, and return them. Of an odd quota, the fuller child gets the larger half."""
        children = self.made + np.arange(2 * len(nodes))
        self.made += len(children)
        lower, upper = children[0::2], children[1::2]
        self.marker[nodes] = markers
        self.cut[nodes] = cuts
        self.low_child[nodes] = lower
        for inherited in (self.starts, self.stops, self.low, self.high):
            inherited[lower] = inherited[upper] = inherited[nodes]
        self.stops[lower] = self.starts[upper] = self.starts[nodes] + low_sizes
        self.high[lower, markers] = self.low[upper, markers] = cuts
        lower_is_fuller = 2 * low_sizes > self.stops[nodes] - self.starts[nodes]
        self.quotas[lower] = (self.quotas[nodes] + lower_is_fuller) // 2
        self.quotas[upper] = self.quotas[nodes] - self.quotas[lower]
        return children
