"""The jobs that are timed: for each, a call per tool and a test of whether two answers agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gpucyto.benchmark import peers
from gpucyto.engine.arrays import Array
from gpucyto.engine.primitives import count_within, nearest, pairwise_distances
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

    def close(first: Array, second: Array) -> bool:
        return bool(np.abs(first - second.astype(float)).sum() <= 1e-4 * first.sum(dtype=float))

    others = peers.search_peers(a.shape[1], counting=counting, gpu="cuda" in backends)
    calls: dict[str, Callable[[], Any]] = {name: partial(call, *arguments) for name, call in others.items()}
    work = len(a) * b.size
    size = f"{len(a):,} x {len(b):,}"
    return Case(
        job, size, a.shape[1], _on(backends, ours, work), calls, close, differences=work, extra={"queries": len(a)}
    )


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
    others = peers.installed({"FlowSOM": ("flowsom", partial(peers.flowsom_nodes, events))})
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


def _on(
    backends: Sequence[BackendName], call: Callable[[BackendName], Any], work: float
) -> dict[str, Callable[[], Any]]:
    return {
        name: partial(call, name) for name in backends if name != "numpy" or work <= NUMPY_LIMIT or len(backends) == 1
    }
