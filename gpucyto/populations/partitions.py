"""Quick random partitions of the cells into small clusters, from which populations are put together."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.populations.clusters import move_to_means, nearest_center

CLUSTERS = 200  # whatever k is, so that k does not change the populations; 500 were no steadier
CELLS_PER_CLUSTER = 25  # fewer would make a cluster's mean mostly noise
POOLED_PER_CLUSTER = 50  # enough for a rare population to be among the cells that are tried as starts
STEPS = 2  # of k-means: the partitions need to differ, not to converge


@dataclass(frozen=True, eq=False)
class Pooled:
    """The cells that stand for the batch, each table in the random order of its tickets."""

    pool: Array  # has at least k distinct cells, if the samples do
    uniform: Array


class Chance(NamedTuple):
    """All that is random in one partition. It is drawn first, so that partitions can be made side by side."""

    common: Array  # places in the uniform draw
    sparse: Array  # places in the pool
    tickets: Array  # of the sparse cells

    @classmethod
    def draw(cls, pooled: Pooled, rng: np.random.Generator) -> Self:
        count = max(min(CLUSTERS, len(pooled.uniform) // CELLS_PER_CLUSTER) // 2, 2)
        common = _with_replacement(len(pooled.uniform), count * CELLS_PER_CLUSTER, rng)
        sparse = _with_replacement(len(pooled.pool), count * POOLED_PER_CLUSTER, rng)
        return cls(common, sparse, rng.random(len(sparse)))


def random_centers(pooled: Pooled, chance: Chance, engine: Backend) -> Array:
    """Half start at uniformly drawn cells, and half at pooled cells far from those, so rare cells get their own."""
    common = pooled.uniform[chance.common]
    sparse = pooled.pool[chance.sparse]
    count = len(common) // CELLS_PER_CLUSTER
    distances = nearest_center(sparse, common[:count], engine)[1].astype(np.float64)
    squares = np.maximum(distances * distances, np.finfo(np.float32).tiny)
    # As in k-means++, but all at once. With many markers, distances differ too little for their squares to be enough.
    far = np.argsort(chance.tickets / (squares * squares), kind="stable")[:count]

    centers = np.concatenate([common[:count], sparse[far]])
    cells = np.concatenate([common, sparse])
    for _ in range(STEPS):
        centers = move_to_means(centers, cells, nearest_center(cells, centers, engine)[0], engine)
    return centers


def _with_replacement(population: int, count: int, rng: np.random.Generator) -> Array:
    return (rng.random(count) * population).astype(np.int64)
