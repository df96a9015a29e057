"""The public distance functions. They take NumPy or CuPy arrays and return the same kind."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array, array_module, as_points, to_host
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_choice, check_integer, check_number
from gpucyto.options import BackendName, Default, MetricName

METRICS = {"manhattan": Metric.MANHATTAN, "euclidean": Metric.EUCLIDEAN}
MAX_NEIGHBORS = 1024


@documented
def pairwise_distances(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    metric: MetricName = "manhattan",
    backend: BackendName = Default.backend,
) -> Array:
    """Measure the distance from each row of one array to each row of another.

    Parameters
    ----------
    a, b
        NumPy or CuPy arrays, with a row per event. `b` defaults to `a`.
    {metric}
    {backend}

    Returns
    -------
    array
        Float32, with a row for each of `a` and a column for each of `b`.

    Examples
    --------
    >>> gc.pairwise_distances([[0, 0]], [[3, 4], [1, 0]], metric="euclidean").tolist()
    [[5.0, 1.0]]
    """
    engine, a, b, kind, like_input = _prepare(a, a if b is None else b, ("a", "b"), metric, backend)
    if not len(a) or not len(b):
        return like_input(np.empty((len(a), len(b)), np.float32))
    return like_input(engine.pairwise(a, b, kind))


@documented
def count_within(
    queries: ArrayLike,
    refs: ArrayLike,
    radius: float,
    *,
    metric: MetricName = "manhattan",
    backend: BackendName = Default.backend,
) -> Array:
    """Count the references that lie strictly closer to each query than a radius.

    Parameters
    ----------
    {search}
    radius
        It is rounded to float32.
    {metric}
    {backend}

    Returns
    -------
    array
        A count for each query.

    Examples
    --------
    >>> gc.count_within([[0, 0]], [[1, 0], [1, 1], [3, 4]], radius=2).tolist()
    [1]
    """
    if getattr(radius, "ndim", None) == 0:
        radius = float(radius)
    radius = check_number("radius", radius, 0, float(np.finfo(np.float32).max))
    engine, queries, refs, kind, like_input = _prepare(queries, refs, ("queries", "refs"), metric, backend)
    if not len(queries) or not len(refs):
        return like_input(np.zeros(len(queries), np.int64))
    return like_input(engine.count_within(queries, refs, radius, kind))


@documented
def nearest(
    queries: ArrayLike, refs: ArrayLike, *, metric: MetricName = "manhattan", backend: BackendName = Default.backend
) -> tuple[Array, Array]:
    """Find each query's nearest reference. Ties go to the lowest index.

    Parameters
    ----------
    {search}
    {metric}
    {backend}

    Returns
    -------
    indices : array
        The row of `refs` for each query.
    distances : array
        Its float32 distance.

    Examples
    --------
    >>> indices, distances = gc.nearest([[0, 0]], [[3, 4], [1, 1]])
    >>> indices.tolist(), distances.tolist()
    ([1], [2.0])
    """
    indices, distances = kneighbors(queries, refs, 1, metric=metric, backend=backend)
    return indices[:, 0], distances[:, 0]


@documented
def kneighbors(
    queries: ArrayLike,
    refs: ArrayLike,
    k: int,
    *,
    metric: MetricName = "manhattan",
    backend: BackendName = Default.backend,
) -> tuple[Array, Array]:
    """Find each query's k nearest references, in the order of their distances and then of their indices.

    Parameters
    ----------
    {search}
    k
        The number of neighbours, at most 1,024.
    {metric}
    {backend}

    Returns
    -------
    indices : array
        k rows of `refs` for each query.
    distances : array
        Their float32 distances.

    Examples
    --------
    >>> indices, distances = gc.kneighbors([[0]], [[5], [1], [2]], k=2)
    >>> indices.tolist()
    [[1, 2]]
    """
    engine, queries, refs, kind, like_input = _prepare(queries, refs, ("queries", "refs"), metric, backend)
    if not len(refs):
        raise InputError("refs has no rows, so no query has a neighbour.")
    k = check_integer("k", k, 1, min(len(refs), MAX_NEIGHBORS))
    if not len(queries):
        return like_input(np.empty((0, k), np.int64)), like_input(np.empty((0, k), np.float32))
    indices, distances = engine.kneighbors(queries, refs, k, kind)
    return like_input(indices), like_input(distances)


def lined_up(first: Any, second: Any, names: tuple[str, str]) -> Any:
    """Of two DataFrames, the second with its columns in the order of the first's."""
    if not (hasattr(first, "columns") and hasattr(second, "columns")):
        return second
    wanted, found = list(first.columns), list(second.columns)
    if wanted == found:
        return second
    if Counter(wanted) != Counter(found) or len(set(wanted)) < len(wanted):
        odd = next(iter(set(wanted) ^ set(found)), "a repeated one")
        raise InputError(
            f"{names[0]} and {names[1]} need the same columns, but differ in {odd}. "
            "Give both the same names, or pass arrays to line them up by position."
        )
    return second[wanted]


def _prepare(
    first: Any, second: Any, names: tuple[str, str], metric: str, backend: str
) -> tuple[Backend, Array, Array, Metric, Callable[[Array], Array]]:
    second = lined_up(first, second, names)
    kind = METRICS[check_choice("metric", metric, METRICS)]
    a, b = as_points(first, names[0]), as_points(second, names[1])
    if a.shape[1] != b.shape[1]:
        raise InputError(f"{names[0]} has {a.shape[1]} markers, but {names[1]} has {b.shape[1]}.")
    engine, like_input = get_backend(backend), array_module(a, b).asarray
    if not engine.takes_device_arrays:
        a, b = to_host(a), to_host(b)
    return engine, a, b, kind, like_input
