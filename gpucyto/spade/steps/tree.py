"""Steps 3 to 6: clustering the pool, joining the nodes in a tree with populations, and labelling events.

Populations are found among the cells before there are any nodes, so they do not depend on k. The nodes are then fitted
to them, and the tree is built so that each is one piece. With `upsampling="cell"` and `tree="mst"`, nodes and edges
are the published ones, and the populations only say where that tree is cut.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array, array_module, distinct_rows
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import loops_for
from gpucyto.engine.ward import ward_clusters
from gpucyto.populations.clusters import cluster_sums, commonest, nearest_center, renumber
from gpucyto.populations.consensus import Consensus, find_consensus
from gpucyto.populations.contacts import CellGraph, count_contacts, link_cells
from gpucyto.populations.names import MarkerLevels, marker_levels, name_populations
from gpucyto.populations.partitions import Pooled
from gpucyto.populations.pieces import cut_tree, population_stability, rank_edges
from gpucyto.spade.steps.centers import refine_centers
from gpucyto.spade.steps.density import PROBES, neighbour_distances
from gpucyto.spade.steps.downsample import UNIFORM_CELLS
from gpucyto.spade.steps.random import draw, generator_for
from gpucyto.spade.steps.rounds import cluster_in_rounds
from gpucyto.spade.steps.settings import Settings
from gpucyto.spade.steps.spanning import contact_tree, depth_first, distance_tree, edge_support

FAR_PERCENTILE = 99


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered 1 to k, depth first from the largest cluster of the pool, so a branch is a run of numbers.

    Row i of a table of nodes is node i + 1. Populations are numbered from 0.
    """

    centers: Array = field(repr=False)
    edges: Array = field(repr=False)  # k - 1 pairs (parent, child), in the order of the children
    support: Array = field(repr=False)  # of each edge: the share of the smaller node's links that run to the other

    references: Array = field(repr=False)  # an event takes the node of the nearest: centres, or distinct pooled cells
    reference_nodes: Array = field(repr=False)
    reference_markers: Array = field(repr=False)  # for each column of the references, its place among the markers
    metric: int  # a Metric: Euclidean to centres, and Manhattan to cells
    far_distance: float  # about 1% or less of the batch's events are further than this from their reference

    edge_ranks: Array = field(repr=False)  # 0 for the first edge to be cut
    population_count: int  # when no number is asked for
    node_sizes: Array = field(repr=False)  # linked cells, and at least 1: about in proportion to the nodes' events
    node_groups: Array = field(repr=False)  # [repeat, node]: the group of most of its cells, in each random grouping

    background: float  # these three are those of MarkerLevels
    thresholds: Array = field(repr=False)
    positive_shares: Array = field(repr=False)

    @property
    def k(self) -> int:
        return len(self.centers)

    @property
    def name(self) -> str:
        """For a table of its nodes. It starts with a letter, so that no spreadsheet takes it for a number."""
        return f"t{self.digest()[:8]}"

    def with_markers_at(self, places: Array) -> Self:
        """With the marker of each column moved to another place. Distances go on being added in the same order."""
        order = places.argsort()
        return replace(
            self,
            centers=self.centers[:, order],
            reference_markers=places[self.reference_markers],
            thresholds=self.thresholds[order],
            positive_shares=self.positive_shares[:, order],
        )

    def digest(self) -> str:
        return hashlib.sha256(self.references.tobytes() + self.reference_nodes.tobytes()).hexdigest()

    def upsample(
        self, points: Array, engine: Backend, curves: Callable[[Array], Array] | None = None
    ) -> tuple[Array, Array]:
        """The node of each point's nearest reference, and the distance to that reference. CuPy's arrays too.

        The points' first columns are the markers, and `curves` align those in the order of the references' columns.
        """
        xp = array_module(points)
        if not len(points):
            return xp.empty(0, np.int32), xp.empty(0, np.float32)
        points = loops_for(points).take_columns(points, self.reference_markers)
        if curves:
            points = curves(points)
        nearest, distances = engine.kneighbors(points, self.references, 1, Metric(int(self.metric)))
        return xp.asarray(self.reference_nodes)[nearest[:, 0]], distances[:, 0]

    def populations(self, count: int | None = None) -> Array:
        """Each node's population, when there are `count` of them or else the automatic number."""
        return cut_tree(self.edges - 1, self.edge_ranks, int(self.population_count) if count is None else count)

    def stability(self, populations: Array) -> Array:
        """From 0 to 1 for each of any populations of all the nodes."""
        return population_stability(populations, self.node_groups, self.node_sizes)

    def names(self, populations: Array, markers: Sequence[str]) -> list[str]:
        """A different name for each of any populations of all the nodes."""
        order = self.reference_markers  # in which ties fall, however the markers were listed
        levels = MarkerLevels(float(self.background), self.thresholds[order], self.positive_shares[:, order])
        names = [markers[place] for place in order]
        return name_populations(populations, names, self.centers[:, order], self.node_sizes, levels)


@dataclass(frozen=True, eq=False)
class _Nodes:
    """The nodes before the tree has numbered them: from 0, in the order of the pool's clusters."""

    centers: Array
    references: Array
    reference_nodes: Array
    metric: Metric
    far_distance: float
    of_cells: Array  # the node of each of the graph's cells


def fit_tree(pooled: Pooled, settings: Settings, engine: Backend) -> Tree:
    rng = generator_for(pooled.pool, settings.seed)
    graph = link_cells(pooled, rng, engine)
    consensus = find_consensus(graph, pooled, rng, engine)

    clusters = _cluster_pool(pooled.pool, settings, engine)
    sizes = np.bincount(clusters)[1:]
    centers = (cluster_sums(pooled.pool, clusters, settings.k + 1, engine)[1:] / sizes[:, None]).astype(np.float32)
    if settings.upsampling == "center":
        nodes = _nodes_of_centers(refine_centers(centers, graph.cells, consensus.populations, engine), graph, engine)
    else:
        nodes = _nodes_of_cells(centers, pooled.pool, clusters, graph, engine)

    root = int(sizes.argmax())
    if settings.tree == "contacts":
        contacts = count_contacts(graph, nodes.of_cells, settings.k)
        parents = contact_tree(nodes.centers, contacts, _voted(nodes, consensus), root, engine)
    else:
        parents = distance_tree(nodes.centers, root, engine)
    order = depth_first(parents)
    return _numbered_tree(nodes, order, parents[order[1:]], graph, consensus, engine)


def tree_of_pool(centers: Array, edges: Array, pool: Array, pool_nodes: Array, far: float, engine: Backend) -> Tree:
    """Add support and populations to a published tree that has only its pooled cells to show them."""
    rng = generator_for(pool, 0)
    _, one_of_each_node = np.unique(pool_nodes, return_index=True)
    drawn = draw(rng, len(pool), UNIFORM_CELLS)
    cells = np.concatenate([one_of_each_node, drawn])
    pooled = Pooled(pool[cells], pool[drawn])
    graph = link_cells(pooled, rng, engine)
    consensus = find_consensus(graph, pooled, rng, engine)
    nodes = _Nodes(centers, pool, pool_nodes - 1, Metric.MANHATTAN, far, pool_nodes[np.concatenate([drawn, cells])] - 1)
    return _numbered_tree(nodes, np.arange(len(centers)), edges[:, 0] - 1, graph, consensus, engine)


def _voted(nodes: _Nodes, consensus: Consensus) -> Array:
    """The population of most of each node's cells."""
    return renumber(commonest(nodes.of_cells, consensus.populations, len(nodes.centers)))


def _numbered_tree(
    nodes: _Nodes, order: Array, parents: Array, graph: CellGraph, consensus: Consensus, engine: Backend
) -> Tree:
    """`order` lists the nodes from the root on, and `parents` are those of all but the root, in that order."""
    k = len(order)
    numbers = (order.argsort() + 1).astype(np.int32)
    edges = np.column_stack([parents, order[1:]])
    node_sizes = np.maximum(np.bincount(nodes.of_cells[graph.linked], minlength=k), 1)
    node_groups = np.array([commonest(nodes.of_cells, groups, k) for groups in consensus.groupings], np.int16)
    edge_ranks, population_count = rank_edges(edges, nodes.centers, node_sizes, _voted(nodes, consensus))
    levels = marker_levels(graph, nodes.of_cells, k, engine)
    return Tree(
        centers=nodes.centers[order],
        edges=numbers[edges],
        support=edge_support(count_contacts(graph, nodes.of_cells, k), edges),
        references=nodes.references,  # not reordered, so that ties fall as they did and no node is left empty
        reference_nodes=numbers[nodes.reference_nodes],
        reference_markers=np.arange(nodes.references.shape[1]),
        metric=int(nodes.metric),
        far_distance=nodes.far_distance,
        edge_ranks=edge_ranks,
        population_count=population_count,
        node_sizes=node_sizes[order],
        node_groups=node_groups[:, order],
        background=levels.background,
        thresholds=levels.thresholds,
        positive_shares=levels.positive_shares[order],
    )


def _cluster_pool(pool: Array, settings: Settings, engine: Backend) -> Array:
    """A label from 1 to k for each pooled cell, or 0 for one that was dropped."""
    if settings.clustering == "ward":
        return ward_clusters(pool, settings.k, backend=engine)
    first, copy_of = distinct_rows(pool)
    return cluster_in_rounds(pool[first], settings.k, engine)[copy_of]


def _nodes_of_centers(centers: Array, graph: CellGraph, engine: Backend) -> _Nodes:
    nearest, distances = nearest_center(graph.cells, centers, engine)
    far = float(np.percentile(distances, FAR_PERCENTILE, method="higher"))
    return _Nodes(centers, centers, np.arange(len(centers)), Metric.EUCLIDEAN, far, nearest)


def _nodes_of_cells(centers: Array, pool: Array, clusters: Array, graph: CellGraph, engine: Backend) -> _Nodes:
    first = distinct_rows(pool)[0]
    kept = first[clusters[first] > 0]
    references = pool[kept]
    reference_nodes = clusters[kept] - 1
    gaps = neighbour_distances(references[:: max(1, len(references) // PROBES)], references, engine)
    far = float(np.percentile(gaps, FAR_PERCENTILE))
    nearest = engine.kneighbors(graph.cells, references, 1, Metric.MANHATTAN)[0][:, 0]
    return _Nodes(centers, references, reference_nodes, Metric.MANHATTAN, far, reference_nodes[nearest])
