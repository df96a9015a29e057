"""The public distance functions. They take NumPy or CuPy arrays and return the same kind."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array, array_module, as_points, to_host
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_choice, check_integer, check_number

METRICS = {"manhattan": Metric.MANHATTAN, "euclidean": Metric.EUCLIDEAN}
MAX_NEIGHBORS = 1024


def pairwise_distances(
    a: ArrayLike, b: ArrayLike | None = None, *, metric: str = "manhattan", backend: str = "auto"
) -> Array:
    """The float32 distance from each row of `a` to each row of `b`, which defaults to `a`."""
    engine, a, b, kind, like_input = _prepare(a, a if b is None else b, ("a", "b"), metric, backend)
    if not len(a) or not len(b):
        return like_input(np.empty((len(a), len(b)), np.float32))
    return like_input(engine.pairwise(a, b, kind))


def count_within(
    queries: ArrayLike, refs: ArrayLike, radius: float, *, metric: str = "manhattan", backend: str = "auto"
) -> Array:
    """How many references lie strictly closer to each query than the radius, which is rounded to float32."""
    if getattr(radius, "ndim", None) == 0:
        radius = float(radius)
    radius = check_number("radius", radius, 0, float(np.finfo(np.float32).max))
    engine, queries, refs, kind, like_input = _prepare(queries, refs, ("queries", "refs"), metric, backend)
    if not len(queries) or not len(refs):
        return like_input(np.zeros(len(queries), np.int64))
    return like_input(engine.count_within(queries, refs, radius, kind))


def nearest(
    queries: ArrayLike, refs: ArrayLike, *, metric: str = "manhattan", backend: str = "auto"
) -> tuple[Array, Array]:
    """The index of each query's nearest reference, and its distance. Ties go to the lowest index."""
    indices, distances = kneighbors(queries, refs, 1, metric=metric, backend=backend)
    return indices[:, 0], distances[:, 0]


def kneighbors(
    queries: ArrayLike, refs: ArrayLike, k: int, *, metric: str = "manhattan", backend: str = "auto"
) -> tuple[Array, Array]:
    """Indices and distances of each query's `k` nearest references, nearest first, then by index."""
    engine, queries, refs, kind, like_input = _prepare(queries, refs, ("queries", "refs"), metric, backend)
    if not len(refs):
        raise InputError("refs has no rows, so no query has a neighbour.")
    k = check_integer("k", k, 1, min(len(refs), MAX_NEIGHBORS))
    if not len(queries):
        return like_input(np.empty((0, k), np.int64)), like_input(np.empty((0, k), np.float32))
    indices, distances = engine.kneighbors(queries, refs, k, kind)
    return like_input(indices), like_input(distances)


def _prepare(
    first: Any, second: Any, names: tuple[str, str], metric: str, backend: str
) -> tuple[Backend, Array, Array, Metric, Callable[[Array], Array]]:
    kind = METRICS[check_choice("metric", metric, METRICS)]
    a, b = as_points(first, names[0]), as_points(second, names[1])
    if a.shape[1] != b.shape[1]:
        raise InputError(f"{names[0]} has {a.shape[1]} markers, but {names[1]} has {b.shape[1]}.")
    engine, like_input = get_backend(backend), array_module(a, b).asarray
    if not engine.takes_device_arrays:
        a, b = to_host(a), to_host(b)
    return engine, a, b, kind, like_input
