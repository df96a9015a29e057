"""QFMatch between two samples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError
from gpucyto.io.sources import SampleLike
from gpucyto.options import (
    BackendName,
    Cofactor,
    Default,
    Design,
    FigureFormat,
    GateLike,
    LabelFiles,
    Markers,
    PanelTable,
    PathLike,
    Preset,
    Table,
    TransformName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_pair
from gpucyto.qfmatch.labels import SampleLabels, identity_of, label_columns, label_sources, labels_of, with_tree
from gpucyto.qfmatch.result import MatchResult, Side, match_populations
from gpucyto.qfmatch.runs import finish_template
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.binning import bin_count, make_bins
from gpucyto.qfmatch.steps.distance import SPARSE_FROM, QuadraticForm, histograms, sparse_histograms
from gpucyto.qfmatch.steps.drift import drift_between
from gpucyto.qfmatch.steps.populations import describe
from gpucyto.qfmatch.steps.strays import pull_in_strays
from gpucyto.qfmatch.template import match_batch
from gpucyto.runtime.job import RunOptions, start_job
from gpucyto.study.labelling import Annotations


@documented
def match_clusters(
    a: SampleLike,
    labels_a: SampleLabels,
    b: SampleLike,
    labels_b: SampleLabels,
    *,
    markers: Markers | None = None,
    preset: Preset = Default.preset,
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    design: Design | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
    label_files: LabelFiles = Default.label_files,
) -> MatchResult:
    """Match the populations of two samples by their QF distances (Orlova et al. 2018).

    By default, a bin holds 2 log2(the smallest cluster) events, up to 16,384 bins.

    Parameters
    ----------
    {pair}
    labels_a, labels_b
        Each sample's clusters: an array of numbers or text, the name of a column or channel, or a run.
        -1, NaN and ``""`` are background. With None, populations are found first: in both samples
        together, if neither has labels.
    {markers}
    {refusal}
    {bins}
    {unlabelled}
    {design}
    {reading}
    {backend}
    progress
        Whether to show each stage's progress.
    {out}
    {label_files}

    Returns
    -------
    MatchResult
        The matches, the populations that only one sample has, and every pair's score.

    Examples
    --------
    >>> a, gates_a = gc.datasets.simulate_events(5000, markers=14, seed=0)
    >>> b, gates_b = gc.datasets.simulate_events(5000, markers=14, seed=1)
    >>> gc.match_clusters(a, gates_a, b[gates_b != "B"], gates_b[gates_b != "B"]).only_in_a
    ('B',)
    """
    settings = MatchSettings(preset, max_range_share, max_sd, bins, events_per_bin, k, seed)
    options = RunOptions(backend, None, progress, out, figures, label_files)
    columns = label_columns([labels_a, labels_b])
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    batch = open_pair(a, b, reading, columns)
    sources = label_sources(batch, [labels_a, labels_b])
    annotations = Annotations.read(design, None, batch, 0)
    given = annotations.contents() | {"labels": identity_of(sources)} if out else None
    record = settings.describe() | {"labels": columns[0] if columns else None}

    with start_job("match", batch, options, record, given) as job:
        sources, fitted = with_tree(batch, sources, settings, job)
        with job.stage("Matching"):
            pair = map(job.read, batch.inputs)
            first, second = (
                Side(each, labels_of(each, own, settings, backend)) for each, own in zip(pair, sources, strict=True)
            )
            result = _match_sides(first, second, batch.recipe.markers, settings, backend)
        if job.out:
            from gpucyto.qfmatch.output import write_match  # Matplotlib takes a second to import

            if not fitted:
                sources = [first.of_all_events(), second.of_all_events().renamed(result.renaming)]
            matched = match_batch(batch, sources, 0, settings, job, by_name=True)
            finish_template(batch, matched, fitted, annotations.design, job)
            write_match(result, job.out, figures)
    return result


def _match_sides(a: Side, b: Side, markers: tuple[str, ...], settings: MatchSettings, backend: str) -> MatchResult:
    for side in (a, b):
        if not len(side.labels.names):
            raise InputError(f"{side.values.sample.source} has no clusters: all of its events are background.")
    sides = (a, b)
    points = [side.values.points for side in sides]
    if not settings.as_published:
        points = thread_map(lambda side: pull_in_strays(side.values.points, side.labels.codes), sides)
    in_a, in_b = thread_map(lambda at: describe(points[at], sides[at].labels), range(2))
    drift = np.zeros(len(markers)) if settings.as_published else drift_between(in_a, in_b)

    engine = get_backend(backend)
    together = np.concatenate(points)
    first_events = len(points[0])
    for marker in np.flatnonzero(drift):
        together[first_events:, marker] -= np.float32(drift[marker])
    smallest = min(in_a.events.min(), in_b.events.min())
    count = bin_count(len(together), settings.bins, settings.events_per_bin, 2 * math.log2(smallest))
    bins = make_bins(together, count, engine)
    form = QuadraticForm.of(_histograms(sides, np.split(bins.index, [first_events]), len(bins)), bins.centers, engine)

    names = (a.values.sample.source.name, b.values.sample.source.name)
    result = match_populations(form, in_a, in_b, drift, settings, names, markers)
    return replace(result, bins=bins, sides=sides)


def _histograms(sides: Sequence[Side], bins_of_events: Sequence[Array], bins: int) -> Any:
    """A row of counts for each cluster of the first side, and then of the second."""
    is_sparse = sum(len(side.labels.names) for side in sides) >= SPARSE_FROM
    count = sparse_histograms if is_sparse else histograms

    def of_side(at: int) -> Any:
        labels = sides[at].labels
        return count(labels.codes, bins_of_events[at], len(labels.names) + 1, bins)[1:]

    parts = thread_map(of_side, range(len(sides)))
    if is_sparse:
        from scipy.sparse import vstack

        return vstack(parts)
    return np.vstack(parts)
