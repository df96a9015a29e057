"""QF distances between whole samples: of a pair, of a batch, and marker by marker."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend
from gpucyto.engine.select import get_backend
from gpucyto.errors import check_integer
from gpucyto.io.batch import Batch, Input, Reading, open_batch, open_pair
from gpucyto.qf.binning import Bins, bin_count, make_bins, usual_events_per_bin
from gpucyto.qf.distance import Form, chi_square
from gpucyto.qf.samples import bin_together, distance_between, rank_markers
from gpucyto.spade.random import draw, generator_for
from gpucyto.workflows.job import Job
from gpucyto.workflows.result import SpadeResult

SHARED_BINS, SHARED_EVENTS = 4096, 200_000  # a batch is binned once, on so many of its events


def qf_distance(
    a: Any,
    b: Any,
    *,
    bins: int | None = None,
    events_per_bin: float | None = None,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> float:
    """The quadratic-form distance between two samples (Orlova et al. 2018): 0 if alike, and at most sqrt(2).

    The samples are binned together. By default, bins are halved while they hold 2 ln N events, up to 16,384 bins.
    """
    first, second = (each.points() for each in open_pair(a, b, **reading).inputs)
    return distance_between(first, second, bins, events_per_bin, get_backend(backend))


def chi_square_distance(
    a: Any,
    b: Any,
    *,
    bins: int | None = None,
    events_per_bin: float | None = None,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> float:
    """The chi-square distance on the bins of `qf_distance`, for comparison: from 0 to 2."""
    points = [each.points() for each in open_pair(a, b, **reading).inputs]
    return chi_square(bin_together(points, bins, events_per_bin, get_backend(backend))[1])


def adaptive_bins(
    samples: Any,
    *,
    bins: int | None = None,
    events_per_bin: float | None = None,
    backend: str = "auto",
    **reading: Unpack[Reading],
) -> Bins:
    """The bins of one sample, or of several together, as `qf_distance` makes them."""
    points = [each.points() for each in open_batch(samples, **reading).inputs]
    return bin_together(points, bins, events_per_bin, get_backend(backend))[0]


def sample_distances(
    samples: Any,
    *,
    bins: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    client: Any = None,
    progress: bool = False,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """The QF distance between every two samples of a batch, on one set of bins.

    Of a SPADE result, it is taken from the nodes' frequencies and centres.
    """
    if isinstance(samples, SpadeResult):
        return _table(samples.counts.to_numpy().T, samples.centers, samples.samples, backend)
    return run_distances(open_batch(samples, **reading), bins, seed, Job(backend, client, progress))


def run_distances(batch: Batch, bins: int | None, seed: int, job: Job) -> pd.DataFrame:
    bin_count(1, bins, None, 1)
    job.check(batch, {"distances": [bins, check_integer("seed", seed, 0)]})
    drawn = job.gather("Sampling", _draw, batch.inputs, (max(SHARED_EVENTS // len(batch.inputs), 100), seed))
    shared = shared_bins(drawn, bins, get_backend(job.host_backend))
    counts = job.gather("Counting", _count, batch.inputs, shared)
    return _table(np.array(counts), shared.centers, batch.names, job.host_backend)


def shared_bins(drawn: Sequence[Array], bins: int | None, engine: Backend) -> Bins:
    """Bins for a whole batch, from events drawn from each sample. The order of the samples does not matter."""
    points = np.concatenate(drawn)
    points = points[np.argsort(distinct_rows(points)[1])]
    count = bin_count(
        len(points), bins, None, max(usual_events_per_bin(len(points)), 2 * len(points) / SHARED_BINS + 1)
    )
    return replace(make_bins(points, count, engine), index=np.empty(0, np.int64))


def rank_differences(a: Any, b: Any, *, backend: str = "auto", **reading: Unpack[Reading]) -> pd.DataFrame:
    """Where two populations differ (Figure 7 of the paper): the QF distance in each marker and pair, largest first.

    Pairs are formed among the 12 markers that differ most. `second` is "" in the row of a single marker.
    """
    batch = open_pair(a, b, **reading)
    first, second = (each.points() for each in batch.inputs)
    return rank_markers(first, second, batch.recipe.markers, get_backend(backend))


def _table(counts: Array, centers: Array, names: Sequence[str], backend: str) -> pd.DataFrame:
    return pd.DataFrame(
        Form.of(counts, centers, get_backend(backend)).distances(), pd.Index(names, name="sample"), list(names)
    )


def _draw(sample: Input, shared: tuple[int, int]) -> Array:
    points = sample.points()
    return points[draw(generator_for(points, shared[1]), len(points), shared[0])]


def _count(sample: Input, bins: Bins) -> Array:
    return np.bincount(bins.locate(sample.points()), minlength=len(bins))
