"""The QF distance between whole sets of events, in all markers or in each one and pair."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.engine.threads import thread_map
from gpucyto.qf.binning import Bins, bin_count, make_bins, usual_events_per_bin
from gpucyto.qf.distance import Form, histograms

RANKING_BINS, RANKING_EVENTS, PAIRED_MARKERS = 256, 20_000, 12


def bin_together(
    samples: Sequence[Array], bins: int | None, per_bin: float | None, engine: Backend
) -> tuple[Bins, Array]:
    """The bins, and a row of counts for each sample."""
    points = np.ascontiguousarray(np.concatenate(samples))
    made = make_bins(points, bin_count(len(points), bins, per_bin, usual_events_per_bin(len(points))), engine)
    rows = np.repeat(np.arange(len(samples)), [len(each) for each in samples])
    return made, histograms(rows, made.index, len(samples), len(made))


def distance_between(a: Array, b: Array, bins: int | None, per_bin: float | None, engine: Backend) -> float:
    made, counts = bin_together([a, b], bins, per_bin, engine)
    return float(Form.of(counts, made.centers, engine).distances()[0, 1])


def rank_markers(a: Array, b: Array, names: Sequence[str], engine: Backend) -> pd.DataFrame:
    first, second = (each[:: -(-len(each) // RANKING_EVENTS)] for each in (a, b))

    def distance(columns: Sequence[int]) -> float:
        return distance_between(first[:, columns], second[:, columns], RANKING_BINS, None, engine)

    singles = thread_map(distance, [[at] for at in range(len(names))])
    pairs = list(combinations(np.argsort(np.negative(singles), kind="stable")[:PAIRED_MARKERS], 2))
    rows = [(name, "", score) for name, score in zip(names, singles, strict=True)]
    rows += [(names[x], names[y], score) for (x, y), score in zip(pairs, thread_map(distance, pairs), strict=True)]
    table = pd.DataFrame(rows, columns=["first", "second", "distance"])
    return table.sort_values("distance", ascending=False, kind="stable", ignore_index=True)
