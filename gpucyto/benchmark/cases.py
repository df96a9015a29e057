"""The jobs that are timed: for each, a call per tool and a test of whether two answers agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gpucyto.benchmark import peers
from gpucyto.engine.arrays import Array
from gpucyto.engine.primitives import count_within, kneighbors, nearest, pairwise_distances
from gpucyto.engine.ward import ward_clusters
from gpucyto.options import BackendName
from gpucyto.qfmatch.pair import match_clusters
from gpucyto.spade.fit import fit_spade
from gpucyto.stats.agreement import adjusted_rand

NUMPY_LIMIT = 2e10  # marker differences; the definition is left out of larger jobs
BALL_SHARE = 0.05  # of the references, as in SPADE


@dataclass(frozen=True, eq=False)
class Case:
    job: str
    size: str
    markers: int
    ours: dict[str, Callable[[], Any]]  # by backend
    peers: dict[str, Callable[[], Any]]
    # Backends must give the same bits. Peers add in other orders or in float64, so they only come close.
    close: Callable[[Any, Any], bool] | None
    tolerance: float = 0.0  # between backends
    differences: int = 0  # marker differences, counted as for brute force
    extra: dict[str, int] = field(default_factory=dict)


def search_case(job: str, events: Array, queries: int, refs: int, backends: Sequence[BackendName]) -> Case:
    """`job` is "nearest" or "count_within". Too few events are split in proportion."""
    if len(events) < queries + refs:
        refs = min(refs, len(events) * 3 // 4)
    b = events[:refs]
    a = events[refs : refs + queries]
    if counting := job == "count_within":
        radius = float(np.median(np.quantile(pairwise_distances(a[:200], b), BALL_SHARE, axis=1)))
        arguments: tuple[Any, ...] = (a, b, radius)
    else:
        arguments = (a, b)

    def ours(backend: BackendName) -> Array:
        return count_within(*arguments, backend=backend) if counting else nearest(a, b, backend=backend)[1]

    others = peers.search_peers(a.shape[1], counting=counting, gpu="cuda" in backends)
    calls: dict[str, Callable[[], Any]] = {name: partial(call, *arguments) for name, call in others.items()}
    work = len(a) * b.size
    size = f"{len(a):,} x {len(b):,}"
    return Case(
        job, size, a.shape[1], _on(backends, ours, work), calls, _close, differences=work, extra={"queries": len(a)}
    )


def centers_case(events: Array, centers: int, backends: Sequence[BackendName]) -> Case:
    """Labelling events by their nearest centre, which faiss does with BLAS."""
    refs = events[:centers]
    ours = _on(backends, lambda name: nearest(events, refs, metric="euclidean", backend=name)[1], events.size * centers)
    others = peers.installed({"faiss": ("faiss", partial(peers.faiss_euclidean_nearest, events, refs))})
    return Case("nearest, Euclidean", f"{len(events):,} x {len(refs):,}", events.shape[1], ours, others, _close)


def pairwise_case(a: Array, b: Array, backends: Sequence[BackendName]) -> Case:
    """faiss gives the squares, and is not charged for their roots."""
    ours = _on(backends, lambda name: pairwise_distances(a, b, metric="euclidean", backend=name), len(a) * b.size)
    others = peers.installed({"faiss": ("faiss", partial(peers.faiss_squared_distances, a, b))})
    size = f"{len(a):,} x {len(b):,}"
    return Case("pairwise_distances, Euclidean", size, a.shape[1], ours, others, lambda d, s: _close(d * d, s))


def many_neighbors_case(a: Array, b: Array, k: int, backends: Sequence[BackendName]) -> Case:
    """The peer takes every distance, with gpucyto, and partitions them. It leaves its k unsorted."""

    def partition() -> Array:
        distances = pairwise_distances(a, b)
        return np.take_along_axis(distances, np.argpartition(distances, k - 1, axis=1)[:, k - 1 : k], axis=1)[:, 0]

    ours = _on(backends, lambda name: kneighbors(a, b, k, backend=name)[1][:, -1], len(a) * b.size)
    size = f"{len(a):,} x {len(b):,}, k = {k:,}"
    return Case("kneighbors", size, a.shape[1], ours, {"a partition": partition}, _close)


def ward_case(events: Array, cells: int, backends: Sequence[BackendName]) -> Case:
    points = events[:cells]
    k = min(200, max(1, len(np.unique(points, axis=0)) // 10))
    ours = _on(backends, lambda backend: ward_clusters(points, k, backend=backend), 3 * len(points) * points.size)
    others = peers.installed({"fastcluster": ("fastcluster", partial(peers.fastcluster_ward, points, k))})
    return Case(
        "ward_clusters", f"{len(points):,}", points.shape[1], ours, others, lambda a, b: adjusted_rand(a, b) > 0.99
    )


def spade_case(events: Array, backends: Sequence[BackendName]) -> Case:
    """FlowSOM is another method, so its answer is not compared."""
    ours = _on(backends, lambda backend: fit_spade(events, backend=backend).labels[0], events.size * len(events) // 5)
    others = peers.installed({"FlowSOM's C code": ("pyFlowSOM", partial(peers.flowsom_nodes, events.astype(float)))})
    return Case("fit_spade", f"{len(events):,}", events.shape[1], ours, others, None)


def match_case(events: Array, clusters: int, bins: int, backends: Sequence[BackendName]) -> Case:
    """The two halves of the events, each clustered around some of the first half's."""
    a, b = np.array_split(events, 2)
    labels_a, labels_b = (nearest(half, a[:clusters])[0] for half in (a, b))

    def ours(backend: BackendName) -> Array:
        return match_clusters(a, labels_a, b, labels_b, bins=bins, backend=backend).scores.to_numpy()

    def close(first: Array, second: Array) -> bool:
        return bool(np.abs(first - second).mean() < 0.02)  # the plain version splits ties in its own way

    plain: dict[str, Callable[[], Any]] = {"plain NumPy": partial(peers.plain_scores, a, labels_a, b, labels_b, bins)}
    size = f"{len(events):,}, {clusters} clusters, {bins:,} bins"
    return Case(
        "match_clusters", size, events.shape[1], _on(backends, ours, 3 * bins**2 * a.shape[1]), plain, close, 1e-6
    )


def _close(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second.astype(np.float32)).sum(dtype=float) <= 1e-4 * first.sum(dtype=float))


def _on(
    backends: Sequence[BackendName], call: Callable[[BackendName], Any], work: float
) -> dict[str, Callable[[], Any]]:
    return {
        name: partial(call, name) for name in backends if name != "numpy" or work <= NUMPY_LIMIT or len(backends) == 1
    }
