"""Steps 3 to 5: clustering the pool, the spanning tree, and upsampling."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from gpucyto.engine.arrays import Array, distinct_rows
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.host import group_sums
from gpucyto.engine.ward import ward_clusters
from gpucyto.spade.steps.density import PROBES, neighbour_distances
from gpucyto.spade.steps.rounds import cluster_in_rounds
from gpucyto.spade.steps.settings import Settings

FAR_PERCENTILE = 99


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered 1 to k, depth first from the largest, so a branch is a run of numbers."""

    pool: Array = field(repr=False)  # the distinct pooled cells
    pool_nodes: Array = field(repr=False)
    centers: Array = field(repr=False)  # row i is the mean of the pooled cells of node i + 1
    edges: Array = field(repr=False)  # k - 1 pairs (parent, child), in the order of the children
    far_distance: float  # 99% of pooled cells have another one closer than this

    @property
    def k(self) -> int:
        return len(self.centers)

    def digest(self) -> str:
        return hashlib.sha256(self.pool.tobytes() + self.pool_nodes.tobytes()).hexdigest()

    def upsample(self, points: Array, engine: Backend) -> tuple[Array, Array]:
        """The node of each point's nearest pooled cell, and the distance to that cell."""
        if not len(points):
            return np.empty(0, np.int32), np.empty(0, np.float32)
        cells, distances = engine.kneighbors(points, self.pool, 1, Metric.MANHATTAN)
        return self.pool_nodes[cells[:, 0]], distances[:, 0]


def fit_tree(pool: Array, settings: Settings, engine: Backend) -> Tree:
    first, copy_of = distinct_rows(pool)
    if settings.clustering == "ward":
        clusters = ward_clusters(pool, settings.k, backend=engine)
    else:
        clusters = cluster_in_rounds(pool[first], settings.k, engine)[copy_of]
    sizes = np.bincount(clusters)[1:]
    centers = (group_sums(pool, clusters, settings.k + 1)[1:] / sizes[:, None]).astype(np.float32)
    parents = spanning_tree(centers, int(sizes.argmax()), engine)
    order = _depth_first(parents)

    node_of = (order.argsort() + 1).astype(np.int32)
    edges = np.column_stack([node_of[parents[order[1:]]], node_of[order[1:]]])
    kept = first[clusters[first] > 0]
    cells = pool[kept]
    gaps = neighbour_distances(cells[:: max(1, len(cells) // PROBES)], cells, engine)
    far = float(np.percentile(gaps, FAR_PERCENTILE))
    return Tree(cells, node_of[clusters[kept] - 1], centers[order], edges, far)


def spanning_tree(centers: Array, root: int, engine: Backend) -> Array:
    """Each centre's parent in the Manhattan minimum spanning tree, by Prim's algorithm. The root's is -1."""
    distances = engine.pairwise(centers, centers, Metric.MANHATTAN)
    parents = np.full(len(centers), root)
    reach = distances[root].copy()
    outside = np.ones(len(centers), bool)
    parents[root] = -1
    outside[root] = False
    for _ in range(len(centers) - 1):
        nearest = np.flatnonzero(outside)[reach[outside].argmin()]
        outside[nearest] = False
        closer = outside & (distances[nearest] < reach)
        parents[closer] = nearest
        reach[closer] = distances[nearest, closer]
    return parents


def _depth_first(parents: Array) -> Array:
    children = np.flatnonzero(parents >= 0)
    graph = csr_array((np.ones(len(children)), (parents[children], children)), shape=(len(parents),) * 2)
    return depth_first_order(graph, int(parents.argmin()), return_predecessors=False)
