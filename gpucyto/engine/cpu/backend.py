"""The Numba backend: prepares the blocks and shares the queries among threads."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.backend import Backend, Metric, sum_limit
from gpucyto.engine.cpu.blocks import Workspace, aligned, gather, read_only
from gpucyto.engine.cpu.centers import Centers, find_nearest
from gpucyto.engine.cpu.codes import Blocks, encode
from gpucyto.engine.cpu.dense import store_distances, weigh_distances
from gpucyto.engine.cpu.search import Best, Scratch, WardSizes, count_below, keep_smallest
from gpucyto.engine.cpu.simd import LANES
from gpucyto.engine.cpu.tree import Tree, build_tree, find_homes
from gpucyto.engine.threads import thread_count, thread_map

SORT_FROM = 256  # queries; fewer do not repay sorting the references
FILTER_FROM = 32  # queries; fewer do not repay encoding them
FILTER_MARKERS = 5  # with fewer, the exact sums are as cheap as estimates
FEW_REFS = 1024  # up to so many, ranking them all is quicker than a Euclidean search of the tree
MOST_KEYS = 1 << 20  # of the nearest so far, in one task
SMALLEST_TASK = 1 << 24  # marker differences; less work is not worth handing to a thread
LARGEST_TASK = 1 << 33  # so that Ctrl-C is prompt
NO_SIZES = WardSizes(np.empty((0, LANES), np.float32), 1.0, np.empty(0, np.float32), np.empty(0, np.int64))


class NumbaBackend(Backend):
    name = "numba"

    def __init__(self) -> None:
        self.device = f"CPU, {thread_count()} thread{'s' * (thread_count() > 1)}"

    def pairwise(self, a: Array, b: Array, metric: Metric) -> Array:
        out = np.empty((len(a), len(b)), np.float32)
        blocks = gather(b, np.arange(len(b)))

        def fill(rows: slice) -> None:
            queries = read_only(np.ascontiguousarray(a[rows]))
            store_distances(queries, blocks, metric == Metric.EUCLIDEAN, Workspace.allocate(a.shape[1]), out[rows])

        thread_map(fill, _tasks(len(a), b.size))
        return out

    def count_within(self, queries: Array, refs: Array, radius: float, metric: Metric) -> Array:
        tree, limit = _tree(queries, refs, metric), float(sum_limit(radius, metric))
        counts = np.empty(len(queries), np.int64)

        def count(rows: Array, packets: Blocks, homes: Array) -> None:
            found = np.zeros(len(rows), np.int64)
            count_below(tree, packets, homes, int(metric), limit, Scratch.allocate(), found)
            counts[rows] = found

        _for_nearby_queries(count, queries, tree)
        return counts

    def kneighbors(self, queries: Array, refs: Array, k: int, metric: Metric) -> tuple[Array, Array]:
        if k == 1 and metric == Metric.EUCLIDEAN and len(refs) <= FEW_REFS:
            return _nearest_of_few(queries, _prepared(refs.tobytes(), refs.shape[1]))
        return _smallest(queries, _tree(queries, refs, metric), k, metric, lambda rows: NO_SIZES)

    def ward_partners(self, centroids: Array, sizes: Array, asking: Array) -> tuple[Array, Array]:
        queries = centroids[asking]
        tree = _tree(queries, centroids, Metric.WARD)
        ref_sizes, smallest = sizes[tree.rows], float(sizes.min())

        def sizes_for(rows: Array) -> WardSizes:
            return WardSizes(ref_sizes, smallest, sizes[asking[rows]], asking[rows])

        partners, costs = _smallest(queries, tree, 1, Metric.WARD, sizes_for)
        return partners[:, 0], costs[:, 0]

    def quadratic_form(self, centers: Array, weights: Array) -> tuple[Array, float]:
        blocks, (rows, columns) = gather(centers, np.arange(len(centers))), np.nonzero(weights)
        sparse = np.searchsorted(rows, np.arange(len(centers) + 1)), columns.copy(), weights[rows, columns]
        weighted = np.empty((len(blocks), LANES, weights.shape[1]))

        def weigh(share: range) -> float:
            sums, largest = aligned((weights.shape[1], LANES), np.float64), np.zeros(LANES, np.float32)
            for block in share:
                sums[:] = 0
                weigh_distances(blocks, block, *sparse, sums, largest)
                weighted[block] = sums.T
            return float(largest.max())

        shares = min(thread_count(), 1 + len(centers) * centers.size // SMALLEST_TASK)
        largest = max(thread_map(weigh, [range(first, len(blocks), shares) for first in range(shares)]))
        half = weights.T @ weighted.reshape(-1, weights.shape[1])[: len(centers)]
        return half + half.T, largest


def _tree(queries: Array, refs: Array, metric: Metric) -> Tree:
    filtered = len(queries) >= FILTER_FROM and refs.shape[1] >= FILTER_MARKERS
    return build_tree(refs, sort=len(queries) >= SORT_FROM, filtered=filtered, squared=metric != Metric.MANHATTAN)


def _tasks(queries: int, work_per_query: int, longest: int = MOST_KEYS) -> list[slice]:
    """Runs of whole packets, several for each thread because pruning makes their costs uneven."""
    work = min(
        max(queries * work_per_query // (4 * thread_count()), SMALLEST_TASK), LARGEST_TASK, longest * work_per_query
    )
    return list(slices(queries, -(-work // (work_per_query * LANES)) * LANES))


def _for_nearby_queries(
    search: Callable[[Array, Blocks, Array], None], queries: Array, tree: Tree, longest: int = MOST_KEYS
) -> None:
    """Call `search(rows, packets, homes)` on runs of the queries, sorted so that a packet needs few leaves."""
    homes, queries = np.empty(len(queries), np.int64), read_only(np.ascontiguousarray(queries))
    thread_map(
        lambda rows: find_homes(queries[rows], tree.marker, tree.cut, homes[rows]), slices(len(queries), 1 << 16)
    )
    order = np.argsort(homes.astype(np.min_scalar_type(len(tree.marker))), kind="stable")

    def run(task: slice) -> None:
        rows = order[task]
        packets = encode(gather(queries, rows), len(rows), tree.grid if len(tree.blocks.rounding) else None)
        search(rows, packets, np.concatenate([homes[rows], np.zeros(LANES, np.int64)]))

    thread_map(run, _tasks(len(queries), tree.blocks.points.size, longest))


def _smallest(
    queries: Array, tree: Tree, k: int, metric: Metric, sizes_for: Callable[[Array], WardSizes]
) -> tuple[Array, Array]:
    indices, scores = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)

    def search(rows: Array, packets: Blocks, homes: Array) -> None:
        best = Best.allocate(len(rows), k)
        keep_smallest(tree, packets, homes, int(metric), sizes_for(rows), Scratch.allocate(), best)
        indices[rows], scores[rows] = best.in_order()

    _for_nearby_queries(search, queries, tree, MOST_KEYS // k)
    return indices, scores


@lru_cache(maxsize=1)
def _prepared(centers: bytes, markers: int) -> Centers:
    """A sample is labelled in many runs of rows, all against the same centres."""
    return Centers.of(np.frombuffer(centers, np.float32).reshape(-1, markers))


def _nearest_of_few(queries: Array, centers: Centers) -> tuple[Array, Array]:
    indices = np.empty(len(queries), np.int64)
    distances = np.empty(len(queries), np.float32)

    def search(rows: slice) -> None:
        own = read_only(np.ascontiguousarray(queries[rows]))
        find_nearest(own, centers, Workspace.allocate(queries.shape[1]), indices[rows], distances[rows])

    thread_map(search, _tasks(len(queries), centers.points.size))
    return indices[:, None], distances[:, None]
