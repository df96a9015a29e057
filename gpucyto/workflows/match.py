"""QFMatch between two samples."""

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError
from gpucyto.io.batch import Batch, Reading, open_pair
from gpucyto.qf.binning import bin_count, make_bins
from gpucyto.qf.closeness import Rule, make_rule
from gpucyto.qf.distance import Form, histograms
from gpucyto.qf.populations import Populations, describe
from gpucyto.workflows.labels import AUTOMATIC_K, Clustering, label_columns, labels_of, own_labels
from gpucyto.workflows.match_result import MatchResult, Side, match_populations


def match_clusters(
    a: Any,
    labels_a: Any,
    b: Any,
    labels_b: Any,
    *,
    preset: str = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = AUTOMATIC_K,
    seed: int = 0,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> MatchResult:
    """Match the populations of two samples by their QF distances (Orlova et al. 2018).

    labels: an array of numbers or text, the name of a column or channel, or a SPADE result. -1, NaN and "" are
        background. With None, the sample is clustered: by DBM on two markers, or else into `k` SPADE nodes.
    preset: "default" refuses a pair whose means differ, in some marker, by more than both `max_range_share` of
        its range and `max_sd` SDs. "paper" takes the published steps alone.
    bins, events_per_bin: by default, 2 log2(the smallest cluster) events per bin, up to 16,384 bins.
    """
    rule, clustering = make_rule(preset, max_range_share, max_sd), Clustering(k, seed, backend)
    batch = open_pair(a, b, label_columns(labels_a, labels_b), **reading)
    return run_match(batch, (labels_a, labels_b), rule, clustering, bins, events_per_bin)


def run_match(
    batch: Batch,
    labels: tuple[Any, Any],
    rule: Rule | None,
    clustering: Clustering,
    bins: int | None,
    per_bin: float | None,
) -> MatchResult:
    engine, split = get_backend(clustering.backend), batch.inputs[0].source.size
    points = np.concatenate([each.points() for each in batch.inputs])
    first, second = (
        Side(sample, own, labels_of(sample, own_labels(given, sample, place, 2), own, clustering))
        for place, (sample, given, own) in enumerate(zip(batch.inputs, labels, np.split(points, [split]), strict=True))
    )
    for side in (first, second):
        if not len(side.labels.names):
            raise InputError(f"{side.sample.source} has no clusters: all of its events are background.")

    smallest = min(np.bincount(side.labels.codes)[1:].min() for side in (first, second))
    made = make_bins(points, bin_count(len(points), bins, per_bin, 2 * math.log2(smallest)), engine)
    indices = np.split(made.index, [split])

    def summarise(place: int) -> tuple[Array, Populations]:
        _, own, labels = (first, second)[place]
        return histograms(labels.codes, indices[place], len(labels.names) + 1, len(made))[1:], describe(own, labels)

    (counts_a, in_a), (counts_b, in_b) = thread_map(summarise, range(2))
    form = Form.of(np.vstack([counts_a, counts_b]), made.centers, engine)
    result = match_populations(form, in_a, in_b, rule, (batch.names[0], batch.names[1]), batch.recipe.markers)
    return replace(result, bins=made, sides=(first, second))
