"""QF distances between whole samples: of a pair, of a batch, and marker by marker."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_integer
from gpucyto.io.design import read_design
from gpucyto.io.sources import SampleLike, Samples, is_path
from gpucyto.options import (
    BackendName,
    Cofactor,
    DaskClient,
    Default,
    Design,
    FigureFormat,
    GateLike,
    Markers,
    PanelTable,
    PathLike,
    Table,
    TransformName,
)
from gpucyto.preprocess.design_roles import design_column, one_spelling
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch, open_pair
from gpucyto.preprocess.recipe import Values
from gpucyto.qfmatch.steps.binning import Bins, bin_count
from gpucyto.qfmatch.steps.distance import QuadraticForm, chi_square
from gpucyto.qfmatch.steps.samples import bin_together, distance_between, events_for_bins, rank_markers, shared_bins
from gpucyto.qfmatch.steps.strays import pull_in_strays
from gpucyto.runtime.folder import RECORD
from gpucyto.runtime.job import Job, RunOptions, start_job
from gpucyto.spade.steps.random import draw, generator_for
from gpucyto.study.run import Run
from gpucyto.study.stored import load_run


@documented
def qf_distance(
    a: SampleLike,
    b: SampleLike,
    *,
    markers: Markers | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
) -> float:
    """Measure the quadratic-form distance between two samples (Orlova et al. 2018).

    The samples are binned together. By default, bins are halved while they hold 2 ln N events, up to 16,384 bins.

    Parameters
    ----------
    {pair}
    {markers}
    {bins}
    {reading}
    {backend}

    Returns
    -------
    float
        0 for samples that are alike, and at most the square root of 2.

    Examples
    --------
    >>> a = np.random.default_rng(0).normal(size=(10_000, 2))
    >>> round(gc.qf_distance(a, a + [5, 0]), 1)
    0.8
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    first, second = open_pair(a, b, reading).points()
    return distance_between(first, second, bins, events_per_bin, get_backend(backend))


@documented
def chi_square_distance(
    a: SampleLike,
    b: SampleLike,
    *,
    markers: Markers | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
) -> float:
    """Measure the chi-square distance on the bins of `qf_distance`, for comparison with it.

    Parameters
    ----------
    {pair}
    {markers}
    {bins}
    {reading}
    {backend}

    Returns
    -------
    float
        From 0 to 2, which it is for any samples that do not overlap, however far apart.

    Examples
    --------
    >>> a = np.random.default_rng(0).normal(size=(1000, 2))
    >>> round(gc.chi_square_distance(a, a + 50), 1)
    2.0
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    points = open_pair(a, b, reading).points()
    _, counts = bin_together(points, bins, events_per_bin, get_backend(backend))
    return chi_square(counts)


@documented
def adaptive_bins(
    samples: Samples,
    *,
    markers: Markers | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
) -> Bins:
    """Bin one sample, or several together, as `qf_distance` does.

    Parameters
    ----------
    {samples}
    {markers}
    {bins}
    {reading}
    {backend}

    Returns
    -------
    Bins
        Each bin's limits, centre and count, and each event's bin.

    Examples
    --------
    >>> gc.adaptive_bins(np.random.default_rng(0).normal(size=(1000, 2)), bins=4).counts.tolist()
    [250, 250, 250, 250]
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    points = open_batch(samples, reading).points()
    made, _ = bin_together(points, bins, events_per_bin, get_backend(backend))
    return made


@documented
def rank_differences(
    a: SampleLike,
    b: SampleLike,
    *,
    markers: Markers | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
) -> pd.DataFrame:
    """Rank markers and pairs of markers by how much two populations differ in them (Figure 7 of the paper).

    Pairs are formed among the 12 markers that differ most.

    Parameters
    ----------
    {pair}
    {markers}
    {reading}
    {backend}

    Returns
    -------
    pandas.DataFrame
        The columns ``first``, ``second`` and ``distance``, largest first. ``second`` is empty for a single marker.

    Examples
    --------
    >>> reference, stimulated = gc.datasets.simulate_batch(samples=2, events=3000).samples
    >>> gc.rank_differences(reference, stimulated, markers=["CD45", "pS6"]).shape
    (3, 3)
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    batch = open_pair(a, b, reading)
    first, second = batch.points()
    return rank_markers(first, second, batch.recipe.markers, get_backend(backend))


@documented
def sample_distances(
    samples: Samples | Run,
    *,
    markers: Markers | None = None,
    bins: int | None = None,
    seed: int = Default.seed,
    design: Design | None = None,
    color_by: str | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
) -> pd.DataFrame:
    """Measure the QF distance between every two samples of a batch, on one set of bins.

    Parameters
    ----------
    {samples}
        Or a run or its folder, whose nodes then serve as the bins.
    {markers}
    bins
        The number of adaptive bins. By default, at most 4,096.
    {seed}
    design
        A table with a row per file. By default, a SPADE run's own.
    color_by
        The column of the design that colours the MDS plot in `out`.
    {reading}
    {workers}
    {out}

    Returns
    -------
    pandas.DataFrame
        A row and a column per sample.

    Examples
    --------
    >>> gc.sample_distances(gc.datasets.simulate_batch(samples=4, events=1000).samples).shape
    (4, 4)
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    options = RunOptions(backend, client, progress, out, figures)
    if is_path(samples) and (Path(samples) / RECORD).exists():
        samples = load_run(samples)
    if isinstance(samples, Run):
        if bins is not None or not reading.is_default:
            raise InputError("A run's distances come from its nodes, so options for reading and binning do not apply.")
        return _between_nodes(samples, _colors(samples.design_or(design), color_by), options)

    bin_count(1, bins, None, 1)  # refuses a bad number before any file is read
    settings = {"bins": bins, "seed": check_integer("seed", seed, 0)}
    batch = open_batch(samples, reading)
    color = _colors(None if design is None else read_design(design, batch.paths), color_by)
    batch = batch.with_events()
    with start_job("distances", batch, options, settings, {"color": _contents(color)}) as job:
        drawn = job.gather("Sampling", Draw(events_for_bins(len(batch.inputs)), seed), batch.inputs)
        shared = shared_bins(drawn, bins, None, get_backend(job.host_backend))
        counts = job.gather("Counting", Count(shared), batch.inputs)
        if job.out:
            from gpucyto.qfmatch.output import write_gate

            write_gate(batch, job)
        return _distances(np.array(counts), shared.centers, batch.names, color, job)


def _colors(design: pd.DataFrame | None, column: str | None) -> pd.Series | None:
    if column is None:
        return None
    if design is None:
        raise InputError("color_by needs a design table.")
    return one_spelling(design[design_column(design, column)])


def _contents(color: pd.Series | None) -> str | None:
    return None if color is None else color.to_csv()


def _between_nodes(result: Run, color: pd.Series | None, options: RunOptions) -> pd.DataFrame:
    with_events = result.counts.loc[:, result.counts.any()]
    counts = with_events.to_numpy().T
    given = {"samples": result.samples, "tree": result.graph.name, "counts": zlib.crc32(counts.tobytes())}
    with start_job("distances", None, options, {}, given | {"color": _contents(color)}) as job:
        return _distances(counts, result.centers, list(with_events), color, job)


def _distances(counts: Array, centers: Array, names: Sequence[str], color: pd.Series | None, job: Job) -> pd.DataFrame:
    form = QuadraticForm.of(counts, centers, get_backend(job.host_backend))
    table = pd.DataFrame(form.distances(), pd.Index(names, name="sample"), list(names))
    if job.out:
        from gpucyto.qfmatch.output import write_distances  # Matplotlib takes a second to import

        write_distances(table, color, job.out, job.options.figures)
    return table


@dataclass(frozen=True)
class Draw:
    """The task of drawing events at random from one sample."""

    events: int
    seed: int

    def __call__(self, sample: Values) -> Array:
        points = sample.points
        return pull_in_strays(points)[draw(generator_for(points, self.seed), len(points), self.events)]


@dataclass(frozen=True)
class Count:
    """The task of counting one sample's events in each bin."""

    bins: Bins

    def __call__(self, sample: Values) -> Array:
        return np.bincount(self.bins.locate(sample.points), minlength=len(self.bins))
