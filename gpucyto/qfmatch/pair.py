"""QFMatch between two samples."""

import math
from dataclasses import replace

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
    FigureFormat,
    Markers,
    PanelTable,
    PathLike,
    Preset,
    Table,
    TransformName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_pair
from gpucyto.qfmatch.labels import SampleLabels, identity_of, label_columns, label_sources, labels_of, write_key
from gpucyto.qfmatch.result import MatchResult, Side, match_populations
from gpucyto.qfmatch.settings import AUTOMATIC_K, MatchSettings
from gpucyto.qfmatch.steps.binning import bin_count, make_bins
from gpucyto.qfmatch.steps.distance import QuadraticForm, histograms
from gpucyto.qfmatch.steps.populations import Populations, describe
from gpucyto.runtime.copies import write_copy
from gpucyto.runtime.job import RunOptions, start_job


@documented
def match_clusters(
    a: SampleLike,
    labels_a: SampleLabels,
    b: SampleLike,
    labels_b: SampleLabels,
    *,
    markers: "Markers | None" = None,
    preset: Preset = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = AUTOMATIC_K,
    seed: int = 0,
    panel: "PanelTable | None" = None,
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: "Table | None" = None,
    dataset: int | None = None,
    backend: BackendName = "auto",
    progress: bool = False,
    out: PathLike | None = None,
    figures: FigureFormat = "png",
) -> MatchResult:
    """Match the populations of two samples by their QF distances (Orlova et al. 2018).

    By default, a bin holds 2 log2(the smallest cluster) events, up to 16,384 bins.

    Parameters
    ----------
    {pair}
    labels_a, labels_b
        Each sample's clusters: an array of numbers or text, the name of a column or channel, or a SPADE result.
        -1, NaN and ``""`` are background. With None, the sample is clustered first.
    {markers}
    {refusal}
    {bins}
    {unlabelled}
    {reading}
    {backend}
    progress
        Whether to show each stage's progress.
    {out}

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
    arguments = locals()
    settings = MatchSettings.of(arguments)
    options = RunOptions.of(arguments)
    columns = label_columns([labels_a, labels_b])
    batch = open_pair(a, b, Reading.of(arguments), columns)
    sources = label_sources(batch, [labels_a, labels_b])
    given = {"labels": identity_of(sources)} if out else None
    record = settings.describe() | {"labels": columns[0] if columns else None}

    with start_job("match", batch, options, record, given) as job:
        with job.stage("Matching"):
            sides = []
            for sample, source in zip(batch.inputs, sources, strict=True):
                values = job.read(sample)
                sides.append(Side(values, labels_of(values, source, settings, backend)))
            result = _match_sides(sides[0], sides[1], batch.recipe.markers, settings, backend)
        if job.out:
            with job.stage("Tables and figures"):
                from gpucyto.qfmatch.output import write_match  # Matplotlib takes a second to import

                names, codes = result.shared_codes()
                numbers = write_key(names, job.out)
                for side, own_codes in zip(sides, codes, strict=True):
                    write_copy(job.out, side.values, numbers[own_codes])
                write_match(result, job.out, figures)
    return result


def _match_sides(a: Side, b: Side, markers: tuple[str, ...], settings: MatchSettings, backend: str) -> MatchResult:
    for side in (a, b):
        if not len(side.labels.names):
            raise InputError(f"{side.values.sample.source} has no clusters: all of its events are background.")
    engine = get_backend(backend)
    points = np.concatenate([a.values.points, b.values.points])
    smallest = min(np.bincount(side.labels.codes)[1:].min() for side in (a, b))
    count = bin_count(len(points), settings.bins, settings.events_per_bin, 2 * math.log2(smallest))
    bins = make_bins(points, count, engine)

    def summarise(binned: tuple[Side, Array]) -> tuple[Array, Populations]:
        (values, labels), index = binned
        counts = histograms(labels.codes, index, len(labels.names) + 1, len(bins))
        return counts[1:], describe(values.points, labels)

    indices = np.split(bins.index, [len(a.values.points)])
    (counts_a, in_a), (counts_b, in_b) = thread_map(summarise, zip((a, b), indices, strict=True))
    form = QuadraticForm.of(np.vstack([counts_a, counts_b]), bins.centers, engine)
    names = (a.values.sample.source.name, b.values.sample.source.name)
    return replace(match_populations(form, in_a, in_b, settings.rule, names, markers), bins=bins, sides=(a, b))
