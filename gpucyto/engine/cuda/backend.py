"""The CUDA backend. It works through both point sets in chunks, so GPU memory does not limit the input."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import wraps
from typing import Any, cast

import numpy as np

from gpucyto.engine.arrays import Array, array_module, slices, to_host
from gpucyto.engine.backend import Backend, Metric, sum_limit
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.launch import INDEX_BITS, LAUNCH_WORK, NO_KEY, Kernels, compiled
from gpucyto.engine.cuda.many_nearest import HAND_DOWN_WORK, ROOM, SHORT_LIST, nearest_keys
from gpucyto.engine.cuda.source import Tile
from gpucyto.options import BackendName

CHUNK_VALUES = 1 << 26  # 4-byte values in any one device array; also keeps indices within a key's 32 bits
SMALLEST_CHUNK = 1 << 10


def _within_memory[Method: Callable[..., Any]](method: Method) -> Method:
    """Start a call again with smaller chunks whenever the GPU runs out of memory. Later calls start afresh."""

    @wraps(method)
    def retrying(backend: Any, *arguments: Any) -> Any:
        while True:
            try:
                return method(backend, *arguments)
            except MemoryError:  # CuPy's
                if backend.chunk_values <= SMALLEST_CHUNK:
                    raise
                backend = copy(backend)
                backend.chunk_values //= 4

    return cast(Method, retrying)


class CudaBackend(Backend):
    """Results are on the device if an input is, and otherwise on the host."""

    name: BackendName = "cuda"
    takes_device_arrays = True

    def __init__(
        self,
        cupy: Any,
        tile: Tile = Tile(),
        chunk_values: int = CHUNK_VALUES,
        byte_filter: ByteFilter | None = ByteFilter(),
    ) -> None:
        self.xp, self.tile, self.chunk_values, self.filter = cupy, tile, chunk_values, byte_filter
        self.device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()

    @_within_memory
    def pairwise(self, a: Array, b: Array, metric: Metric) -> Array:
        kernels, out = self.kernels(metric), array_module(a, b).empty((len(a), len(b)), np.float32)
        for rows, columns, queries, refs in self._chunks(a, b, len(b)):
            distances = self.xp.empty((len(queries), len(refs)), np.float32)
            kernels.reduce("store_distances", kernels.queries(queries), kernels.refs(refs), distances)
            out[rows, columns] = _beside(out, distances)
        return out

    @_within_memory
    def count_within(self, queries: Array, refs: Array, radius: float, metric: Metric) -> Array:
        kernels, limit = self.kernels(metric), sum_limit(radius, metric)
        total = array_module(queries, refs).zeros(len(queries), np.int64)
        for rows, _, some_queries, some_refs in self._chunks(queries, refs, 1):
            counts = self.xp.zeros(len(some_queries), np.uint32)
            kernels.reduce("count_below", kernels.queries(some_queries), kernels.refs(some_refs), limit, counts)
            total[rows] += _beside(total, counts)
        return total

    @_within_memory
    def kneighbors(self, queries: Array, refs: Array, k: int, metric: Metric) -> tuple[Array, Array]:
        kernels, byte_filter = self.kernels(metric), self.filter if k == 1 and metric == Metric.MANHATTAN else None
        byte_filter = byte_filter if byte_filter and byte_filter.suits(queries, refs) else None

        def keys(rows: slice, columns: slice, queries: Array, refs: Array) -> Array:
            if byte_filter:
                return byte_filter.nearest_keys(kernels, self.kernels("Bytes"), queries, refs)[:, None]
            return nearest_keys(kernels, queries, refs, min(k, len(refs)))

        keys_per_query = k if k <= SHORT_LIST else ROOM * k
        return self._smallest(queries, refs, k, byte_filter.capacity if byte_filter else 2 * keys_per_query, keys)

    @_within_memory
    def ward_partners(self, centroids: Array, sizes: Array, asking: Array) -> tuple[Array, Array]:
        kernels, own = self.kernels(Metric.WARD), sizes[asking]
        stretches = (1 / own + 1 / sizes.min()) * np.float32(1.00001)

        def keys(rows: slice, columns: slice, queries: Array, refs: Array) -> Array:
            least = self.xp.full(len(queries), NO_KEY, np.uint64)
            given = map(self.xp.asarray, (own[rows], sizes[columns], asking[rows] - columns.start, stretches[rows]))
            kernels.reduce("ward_partners", kernels.queries(queries), kernels.refs(refs), *given, least)
            return least[:, None]

        partners, costs = self._smallest(centroids[asking], centroids, 1, 2, keys)
        return partners[:, 0], costs[:, 0]

    quadratic_form = _within_memory(Backend.quadratic_form)

    def thread_starter(self) -> Callable[[], None]:
        """CuPy's current device and stream belong to a thread. A new one gets this device, and its own stream."""
        device = self.xp.cuda.Device().id

        def start() -> None:
            self.xp.cuda.Device(device).use()
            self.xp.cuda.Stream.ptds.use()

        return start

    def kernels(self, metric: Metric | str) -> Kernels:
        name = metric if isinstance(metric, str) else "Manhattan" if metric == Metric.MANHATTAN else "Euclidean"
        return compiled(self.xp, self.xp.cuda.Device().id, name, self.tile)

    def _chunks(
        self, queries: Array, refs: Array, values_per_query: int, k: int = 1
    ) -> Iterator[tuple[slice, slice, Array, Array]]:
        """Runs of the queries and of the references, and their points on the device."""
        markers = queries.shape[1]
        for columns in slices(len(refs), self.chunk_values // markers):
            some_refs = self.xp.asarray(refs[columns])
            work_per_query = some_refs.size + HAND_DOWN_WORK * (min(k, SHORT_LIST) - 1) ** 2
            most_rows = min(self.chunk_values // max(markers, values_per_query), LAUNCH_WORK // work_per_query)
            for rows in slices(len(queries), most_rows):
                yield rows, columns, self.xp.asarray(queries[rows]), some_refs

    def _smallest(
        self, queries: Array, refs: Array, k: int, values_per_query: int, keys_of: Callable[..., Array]
    ) -> tuple[Array, Array]:
        """Merge the chunks' sorted keys. Scores are compared by their bits, which keeps subnormals apart."""
        xp = array_module(queries, refs)
        indices, scores = (xp.zeros((len(queries), k), np.int64), xp.full((len(queries), k), 2**32 - 1, np.uint32))
        for rows, columns, some_queries, some_refs in self._chunks(queries, refs, values_per_query, k):
            keys = _beside(scores, keys_of(rows, columns, some_queries, some_refs))
            found = (keys & INDEX_BITS).astype(np.int64) + columns.start
            bits = (keys >> np.uint64(32)).astype(np.uint32)
            if len(some_refs) < len(refs):
                found = xp.concatenate([indices[rows], found], axis=1)
                bits = xp.concatenate([scores[rows], bits], axis=1)
                order = xp.argsort(bits, axis=1, kind="stable")[:, :k]
                found, bits = (xp.take_along_axis(found, order, axis=1), xp.take_along_axis(bits, order, axis=1))
            indices[rows], scores[rows] = found, bits
        return indices, scores.view(np.float32)


def _beside(target: Array, device_array: Array) -> Array:
    return to_host(device_array) if isinstance(target, np.ndarray) else device_array
