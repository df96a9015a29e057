"""Other tools' ways of doing each job. A peer that is not installed is left out.

Each returns what gpucyto's call returns, or the part of it that can be compared. Building an index is part of the
call, as it is in gpucyto's.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.threads import thread_count

TREE_MARKERS = 13  # above this a k-d tree is slower than brute force on real events
FLOWSOM_TRAINING = 100_000  # events
DEVICE_PAIRS = 1 << 29  # distances held at once on a GPU


def installed(peers: dict[str, tuple[str, Callable[..., Any]]]) -> dict[str, Callable[..., Any]]:
    return {name: call for name, (module, call) in peers.items() if find_spec(module)}


def search_peers(markers: int, *, counting: bool, gpu: bool) -> dict[str, Callable[..., Array]]:
    """Calls of (queries, refs, radius) that give counts, or of (queries, refs) that give nearest distances."""
    peers: dict[str, tuple[str, Callable[..., Any]]] = {"faiss": ("faiss", _faiss)}
    if markers <= TREE_MARKERS:
        peers["cKDTree"] = "scipy", _kd_tree
    if gpu:
        peers |= gpu_peers(counting=counting)
    return installed(peers)


def gpu_peers(*, counting: bool) -> dict[str, tuple[str, Callable[..., Any]]]:
    peers: dict[str, tuple[str, Callable[..., Any]]] = {"torch.cdist": ("torch", _torch), "JAX": ("jax", _jax)}
    return peers if counting else peers | {"cuML": ("cuml", _cuml)}  # it has no Manhattan radius search


def _faiss(queries: Array, refs: Array, radius: float | None = None) -> Array:
    import faiss

    index = faiss.IndexFlat(refs.shape[1], faiss.METRIC_L1)
    index.add(refs)
    if radius is None:
        return index.search(queries, 1)[0][:, 0]
    return np.concatenate(
        [np.diff(index.range_search(queries[rows], radius)[0]) for rows in slices(len(queries), 16_000)]
    )


def _kd_tree(queries: Array, refs: Array, radius: float | None = None) -> Array:
    from scipy.spatial import cKDTree

    tree = cKDTree(refs, balanced_tree=False, compact_nodes=False)  # the quicker build
    if radius is None:
        return tree.query(queries, p=1, workers=thread_count())[0]
    return tree.query_ball_point(queries, radius, p=1, return_length=True, workers=thread_count())


def _torch(queries: Array, refs: Array, radius: float | None = None) -> Array:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    a = torch.as_tensor(queries, device=device)
    b = torch.as_tensor(refs, device=device)
    parts = []
    for rows in slices(len(queries), DEVICE_PAIRS // len(refs)):
        distances = torch.cdist(a[rows], b, p=1)
        parts.append(distances.amin(dim=1) if radius is None else (distances < radius).sum(dim=1))
    return torch.cat(parts).cpu().numpy()


def _jax(queries: Array, refs: Array, radius: float | None = None) -> Array:
    step = min(len(queries), DEVICE_PAIRS // len(refs))
    padded = np.resize(queries, (-(-len(queries) // step), step, queries.shape[1]))
    return np.asarray(_jitted(radius is None)(padded, refs, radius or 0.0)).ravel()[: len(queries)]


@cache
def _jitted(nearest: bool) -> Any:
    import jax

    def reduce(some: Any, refs: Any, radius: float) -> Any:
        distances = abs(some[:, None] - refs).sum(axis=2)
        return distances.min(axis=1) if nearest else (distances < radius).sum(axis=1)

    return jax.jit(lambda runs, refs, radius: jax.lax.map(partial(reduce, refs=refs, radius=radius), runs))


def _cuml(queries: Array, refs: Array) -> Array:
    from gpucyto.engine.cuda.cuml import cuml_searcher

    index = cuml_searcher()(n_neighbors=1, algorithm="brute", metric="manhattan").fit(refs)
    return index.kneighbors(queries)[0][:, 0]


def fastcluster_ward(points: Array, k: int) -> Array:
    import fastcluster
    from scipy.cluster.hierarchy import fcluster

    return fcluster(fastcluster.linkage_vector(points, "ward"), k, "maxclust")


def faiss_euclidean_nearest(queries: Array, refs: Array) -> Array:
    import faiss

    return np.sqrt(faiss.knn(queries, refs, 1)[0][:, 0])


def faiss_squared_distances(queries: Array, refs: Array) -> Array:
    import faiss

    return faiss.pairwise_distances(queries, refs)


def flowsom_nodes(points: Array) -> Array:
    """FlowSOM's C code as large studies run it: the 10 x 10 map alone, trained on some events and given them all."""
    import pyFlowSOM

    codes = pyFlowSOM.som(points[:FLOWSOM_TRAINING], 10, 10, rlen=10)
    return pyFlowSOM.map_data_to_nodes(codes, points)[0]


def plain_scores(a: Array, labels_a: Array, b: Array, labels_b: Array, bins: int) -> Array:
    """QFMatch's scores as the paper writes them, in vectorised NumPy and SciPy. `bins` is a power of two."""
    from scipy.spatial.distance import cdist

    points = np.vstack([a, b])
    parts = [np.arange(len(a) + len(b))]
    for _ in range(bins.bit_length() - 1):
        halves = []
        for rows in parts:
            values = points[rows, points[rows].var(axis=0, dtype=np.float64).argmax()]
            low = values <= np.median(values)
            halves += [half for half in (rows[low], rows[~low]) if len(half)]
        parts = halves
    first, second = (np.unique(each, return_inverse=True)[1] for each in (labels_a, labels_b))
    clusters = np.concatenate([first, first.max() + 1 + second])
    counts = np.array([np.bincount(clusters[rows], minlength=clusters.max() + 1) for rows in parts]).T
    centers = np.array([points[rows].mean(axis=0, dtype=np.float64) for rows in parts])
    distances = cdist(centers, centers)
    shares = counts / counts.sum(axis=1, keepdims=True)
    products = shares @ (1 - distances / distances.max()) @ shares.T
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return np.sqrt(np.maximum(squares, 0))[: first.max() + 1, first.max() + 1 :]
