"""The QF distance between whole sets of events, in all markers or in each one and pair."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend
from gpucyto.engine.threads import thread_map
from gpucyto.qfmatch.steps.binning import Bins, bin_count, make_bins, usual_events_per_bin
from gpucyto.qfmatch.steps.distance import QuadraticForm, histograms
from gpucyto.qfmatch.steps.strays import pull_in_strays

SHARED_BINS = 4096  # a batch is binned once, into at most so many bins by default
SHARED_EVENTS = 200_000  # on so many of its events
RANKING_BINS = 256
RANKING_EVENTS = 20_000
PAIRED_MARKERS = 12


def bin_together(
    samples: Sequence[Array], bins: int | None, per_bin: float | None, engine: Backend
) -> tuple[Bins, Array]:
    """The bins, and a row of counts for each sample."""
    points = np.ascontiguousarray(np.concatenate(samples))
    count = bin_count(len(points), bins, per_bin, usual_events_per_bin(len(points)))
    made = make_bins(pull_in_strays(points), count, engine, covering=points)
    rows = np.repeat(np.arange(len(samples)), [len(each) for each in samples])
    return made, histograms(rows, made.index, len(samples), len(made))


def events_for_bins(samples: int) -> int:
    """How many events each sample of a batch gives to `shared_bins`."""
    return max(SHARED_EVENTS // samples, 100)


def shared_bins(drawn: Sequence[Array], bins: int | None, per_bin: float | None, engine: Backend) -> Bins:
    """Bins for a whole batch, from events drawn from each sample. The order of the samples does not matter."""
    points = np.concatenate(drawn)
    points = points[np.argsort(distinct_rows(points)[1])]
    default_per_bin = max(usual_events_per_bin(len(points)), 2 * len(points) / SHARED_BINS + 1)
    made = make_bins(points, bin_count(len(points), bins, per_bin, default_per_bin), engine)
    return replace(made, index=np.empty(0, np.int64))


def distance_between(a: Array, b: Array, bins: int | None, per_bin: float | None, engine: Backend) -> float:
    made, counts = bin_together([a, b], bins, per_bin, engine)
    return float(QuadraticForm.of(counts, made.centers, engine).distances()[0, 1])


def for_ranking(events: Array) -> Array:
    """As many as markers are ranked on, evenly spaced. They may be the events' row numbers."""
    return events[:: -(-len(events) // RANKING_EVENTS)]


def rank_markers(a: Array, b: Array, names: Sequence[str], engine: Backend) -> pd.DataFrame:
    first, second = for_ranking(a), for_ranking(b)

    def distance(columns: Sequence[int]) -> float:
        """A marker that was not matched on may have missing values. Such events are left out."""
        known = [each[np.isfinite(each).all(axis=1)] for each in (first[:, columns], second[:, columns])]
        return distance_between(known[0], known[1], RANKING_BINS, None, engine) if all(map(len, known)) else np.nan

    singles = thread_map(distance, [[at] for at in range(len(names))], engine.thread_starter())
    pairs = list(combinations(np.argsort(np.negative(singles), kind="stable")[:PAIRED_MARKERS], 2))
    rows = [(name, "", score) for name, score in zip(names, singles, strict=True)]
    of_pairs = thread_map(distance, pairs, engine.thread_starter())
    rows += [(names[x], names[y], score) for (x, y), score in zip(pairs, of_pairs, strict=True)]
    table = pd.DataFrame(rows, columns=["first", "second", "distance"])
    return table.dropna().sort_values("distance", ascending=False, kind="stable", ignore_index=True)
