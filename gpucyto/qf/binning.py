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

DEFAULT_MOST_BINS = 1 << 14
MAX_BINS = 1 << 18  # the quadratic form is quadratic in them


@dataclass(frozen=True, eq=False)
class Bins:
    """Boxes that tile the events' range. None is empty, and equal events share one."""

    low: Array = field(repr=False)  # [bin, marker]: a bin holds the events above `low` and up to `high`
    high: Array = field(repr=False)
    centers: Array = field(repr=False)  # [bin, marker]: the mean of its events
    counts: Array = field(repr=False)
    index: Array = field(repr=False)  # the bin of each event that was binned
    # The tree of splits, from node 0. A leaf leads back to itself.
    split_marker: Array = field(repr=False)
    split_cut: Array = field(repr=False)
    low_child: Array = field(repr=False)  # the high child is the next node
    leaf_bin: Array = field(repr=False)

    def __len__(self) -> int:
        return len(self.counts)

    def locate(self, events: ArrayLike) -> Array:
        """The bin of each of these other events. The outer bins reach to infinity."""
        points = to_host(as_points(events, "events"))
        if points.shape[1] != self.centers.shape[1]:
            raise InputError(f"The bins have {self.centers.shape[1]} markers, but the events have {points.shape[1]}.")

        def descend(rows: slice) -> Array:
            values, nodes = points[rows].ravel(), np.zeros(rows.stop - rows.start, np.int64)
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


def make_bins(points: Array, count: int, engine: Backend) -> Bins:
    """`count` bins, or fewer where ties leave nothing to split. A generation of bins is halved at a time."""
    loops, order, size = host_loops(engine), np.arange(len(points)), 2 * count
    starts, stops, quotas = (np.zeros(size, np.int64) for _ in range(3))
    stops[0], quotas[0] = len(points), count
    marker, cut, child = np.zeros(size, np.int64), np.full(size, np.inf, np.float32), np.arange(size)
    low, high = np.full((2, size, points.shape[1]), np.nan, np.float32)
    low[0], high[0] = _extremes(points)

    made, open_nodes = 1, np.flatnonzero(quotas > 1)
    while len(open_nodes):
        markers, cuts, sizes = loops.halve_bins(points, order, starts[open_nodes], stops[open_nodes])
        nodes, markers, cuts, sizes = (each[sizes > 0] for each in (open_nodes, markers, cuts, sizes))
        left, right = made + 2 * np.arange(len(nodes)), made + 2 * np.arange(len(nodes)) + 1
        marker[nodes], cut[nodes], child[nodes] = markers, cuts, left
        starts[left], stops[right] = starts[nodes], stops[nodes]
        stops[left] = starts[right] = starts[nodes] + sizes
        quotas[left] = (quotas[nodes] + (2 * sizes > stops[nodes] - starts[nodes])) // 2
        quotas[right] = quotas[nodes] - quotas[left]
        low[left], low[right], high[left], high[right] = low[nodes], low[nodes], high[nodes], high[nodes]
        high[left, markers] = low[right, markers] = cuts
        open_nodes, made = (made + np.flatnonzero(quotas[made : made + 2 * len(nodes)] > 1), made + 2 * len(nodes))

    leaves = np.flatnonzero(child[:made] == np.arange(made))
    leaves = leaves[starts[leaves].argsort()]
    counts, index, leaf_bin = (stops[leaves] - starts[leaves], np.empty(len(points), np.int64), np.full(made, -1))
    index[order], leaf_bin[leaves] = np.repeat(np.arange(len(leaves)), counts), np.arange(len(leaves))
    centers = (loops.group_sums(points, index, len(leaves)) / counts[:, None]).astype(np.float32)
    return Bins(low[leaves], high[leaves], centers, counts, index, marker[:made], cut[:made], child[:made], leaf_bin)


def _extremes(points: Array) -> tuple[Array, Array]:
    """Each marker's least and greatest value. NumPy reduces narrow tables slowly, so rows are put side by side."""
    whole = len(points) // 256 * 256
    wide, markers = points[:whole].reshape(-1, 256 * points.shape[1]), points.shape[1]
    least = np.vstack([wide.min(axis=0, initial=np.inf).reshape(-1, markers), points[whole:]]).min(axis=0)
    most = np.vstack([wide.max(axis=0, initial=-np.inf).reshape(-1, markers), points[whole:]]).max(axis=0)
    return least, most
