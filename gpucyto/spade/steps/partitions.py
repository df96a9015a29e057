"""Quick random partitions of the cells into small clusters, from which populations are put together."""

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.spade.steps.clusters import move_to_means, nearest_center
from gpucyto.spade.steps.downsample import Pooled

CLUSTERS = 200  # whatever k is, so that k does not change the populations; 500 were no steadier
CELLS_PER_CLUSTER = 25  # fewer would make a cluster's mean mostly noise
POOLED_PER_CLUSTER = 50  # enough for a rare population to be among the cells that are tried as starts
STEPS = 2  # of k-means: the partitions need to differ, not to converge


def random_centers(pooled: Pooled, rng: np.random.Generator, engine: Backend) -> Array:
    """Half start at uniformly drawn cells, and half at pooled cells far from those, so rare cells get their own."""
    count = max(min(CLUSTERS, len(pooled.uniform) // CELLS_PER_CLUSTER) // 2, 2)
    common = _with_replacement(pooled.uniform, count * CELLS_PER_CLUSTER, rng)
    sparse = _with_replacement(pooled.pool, count * POOLED_PER_CLUSTER, rng)
    distances = nearest_center(sparse, common[:count], engine)[1].astype(np.float64)
    squares = np.maximum(distances * distances, np.finfo(np.float32).tiny)
    # As in k-means++, but all at once. With many markers, distances differ too little for their squares to be enough.
    far = np.argsort(rng.random(len(sparse)) / (squares * squares), kind="stable")[:count]

    centers = np.concatenate([common[:count], sparse[far]])
    cells = np.concatenate([common, sparse])
    for _ in range(STEPS):
        centers = move_to_means(centers, cells, nearest_center(cells, centers, engine)[0], engine)
    return centers


def _with_replacement(cells: Array, count: int, rng: np.random.Generator) -> Array:
    return cells[(rng.random(count) * len(cells)).astype(np.int64)]
