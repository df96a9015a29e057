"""Neighbour searches through cuML, whose candidates are ranked again by the distance contract."""

from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, array_module, slices, to_host
from gpucyto.engine.backend import Metric, contract_distances
from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.threads import thread_map
from gpucyto.options import BackendName

SPARE = 8  # candidates beyond k
QUERIES_PER_CALL = 1 << 18


def cuml_searcher() -> Any:
    """Importing cuML gives CuPy an allocator with no pool, for the whole process. The earlier one is put back."""
    import cupy

    allocator = cupy.cuda.get_allocator()
    try:
        from cuml.neighbors import NearestNeighbors
    finally:
        cupy.cuda.set_allocator(allocator)
    return NearestNeighbors


class CumlBackend(CudaBackend):
    """cuML promises nothing about ties, and its Euclidean distances are imprecise.

    So an answer is taken only if it is clearly nearer than the last candidate, and so than all that were left out.
    Our own kernels serve the other queries, and any search that cuML has no memory for.
    """

    name: BackendName = "cuml"

    def __init__(self, plain: CudaBackend, searcher: Any) -> None:
        """`searcher` is cuML's NearestNeighbors class."""
        super().__init__(plain.xp, plain.tile, plain.chunk_values, plain.filter)
        self.searcher = searcher
        self.device = f"{self.device}, with cuML"

    def kneighbors(self, queries: Array, refs: Array, k: int, metric: Metric) -> tuple[Array, Array]:
        if len(refs) <= k + SPARE:
            return super().kneighbors(queries, refs, k, metric)
        xp, queries, refs = array_module(queries, refs), to_host(queries), to_host(refs)
        indices, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
        doubtful = np.ones(len(queries), bool)
        try:
            index = self.searcher(n_neighbors=k + SPARE, algorithm="brute", metric=metric.name.lower()).fit(refs)
            for rows in slices(len(queries), QUERIES_PER_CALL * SPARE // (k + SPARE)):
                rough, candidates = map(to_host, index.kneighbors(queries[rows]))
                indices[rows], distances[rows] = _ranked(queries[rows], refs, candidates, k, metric)
                doubtful[rows] = ~(
                    distances[rows, -1] < _nearest_left_out(queries[rows], refs, rough.max(axis=1), metric)
                )
        except MemoryError:
            pass  # the rest stay doubtful
        if doubtful.any():
            indices[doubtful], distances[doubtful] = super().kneighbors(queries[doubtful], refs, k, metric)
        return xp.asarray(indices), xp.asarray(distances)


def _ranked(queries: Array, refs: Array, candidates: Array, k: int, metric: Metric) -> tuple[Array, Array]:
    candidates = np.sort(candidates.clip(0, len(refs) - 1), axis=1)

    def distances_of(rows: slice) -> Array:
        return contract_distances(queries[rows], np.moveaxis(refs[candidates[rows]], 2, 0), metric)

    distances = np.concatenate(
        thread_map(distances_of, slices(len(queries), (1 << 18) // candidates[0].size // refs.shape[1]))
    )
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(candidates, order, axis=1), np.take_along_axis(distances, order, axis=1)


def _nearest_left_out(queries: Array, refs: Array, last: Array, metric: Metric) -> Array:
    """A floor under the contract's distance to any reference that cuML ranked after its last candidate."""
    last = np.where(np.isfinite(last), last, 0).astype(np.float64) * (1 - (refs.shape[1] + 2) * 2.0**-22)
    if metric == Metric.MANHATTAN:
        return last - 1e-30  # cuML may flush subnormal numbers
    # It computes |q|^2 + |r|^2 - 2 q.r, perhaps with the 11-bit products of tensor cores.
    norms = [np.einsum("ij,ij->i", each, each, dtype=np.float64) for each in (queries, refs)]
    return np.sqrt(np.maximum(last**2 - 2.0**-9 * (norms[0] + norms[1].max()) - 1e-30, 0))
