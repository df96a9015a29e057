"""Steps 3 to 6: clustering the pool, joining the nodes in a tree with populations, and labelling events.

Populations are found among the cells before there are any nodes, so k moves only their borders. The nodes are then
fitted to them, and the tree is built so that each is one piece. With `upsampling="cell"` and `tree="mst"`, nodes and
edges are the published ones, and the populations only say where that tree is cut.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array, array_module, distinct_rows
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.select import some_columns
from gpucyto.engine.threads import meanwhile
from gpucyto.engine.ward import ward_clusters
from gpucyto.errors import InputError
from gpucyto.populations.cell_types import Definition, find_types
from gpucyto.populations.clusters import cluster_sums, commonest, nearest_center, renumber
from gpucyto.populations.consensus import Consensus, find_consensus
from gpucyto.populations.contacts import CellGraph, count_contacts, link_cells
from gpucyto.populations.hierarchy import NO_TYPE
from gpucyto.populations.lineages import find_lineages, lineage_weights
from gpucyto.populations.names import MarkerLevels, marker_levels, name_in_lineages
from gpucyto.populations.partitions import Pooled
from gpucyto.populations.pieces import cut_tree, population_stability, rank_edges
from gpucyto.spade.steps.centers import centers_of_types, refine_centers
from gpucyto.spade.steps.density import PROBES, neighbour_distances
from gpucyto.spade.steps.downsample import UNIFORM_CELLS
from gpucyto.spade.steps.random import draw, generator_for
from gpucyto.spade.steps.rounds import cluster_in_rounds
from gpucyto.spade.steps.settings import Settings
from gpucyto.spade.steps.spanning import contact_tree, depth_first, distance_tree, edge_support

FAR_PERCENTILE = 99
DOUBTFUL_STABILITY = 0.4  # at most, of a cell type that is cut where there is no valley, and of those below it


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

    lineages: Array = field(repr=False)  # of each node. A tree of format 1 or 2, or with cell types, has none.
    type_paths: Array = field(repr=False)  # [node, depth]: its cell type and those above it, and then "". Or empty.
    cuts: Array = field(repr=False)  # the cell types' thresholds, as `Typing` has them

    marker_range: float  # from the background to bright, or 0 if that was not saved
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
        cuts = self.cuts.copy()
        if len(cuts):
            cuts["marker"] = places[cuts["marker"]]
        return replace(
            self,
            centers=self.centers[:, order],
            reference_markers=places[self.reference_markers],
            cuts=cuts,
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
        points = some_columns(points, self.reference_markers)
        if curves:
            points = curves(points)
        nearest, distances = engine.kneighbors(points, self.references, 1, Metric(int(self.metric)))
        return xp.asarray(self.reference_nodes)[nearest[:, 0]], distances[:, 0]

    def populations(self, count: int | None = None) -> Array:
        """Each node's population, when there are `count` of them or else the automatic number."""
        return cut_tree(self.edges - 1, self.edge_ranks, int(self.population_count) if count is None else count)

    def stability(self, populations: Array, *, are_parents: bool = False) -> Array:
        """From 0 to 1 for each of any populations of all the nodes."""
        stability = population_stability(populations, self.node_groups, self.node_sizes, are_parents=are_parents)
        for cell_type in set(self.cuts["cell_type"][self.cuts["doubtful"]]) if len(self.cuts) else ():
            is_outside = ~(self.type_paths == cell_type).any(axis=1)
            lies_inside = np.bincount(populations, is_outside) == 0
            stability[lies_inside] = np.minimum(stability[lies_inside], DOUBTFUL_STABILITY)
        return stability

    def paths(self, count: int | None, markers: Sequence[str]) -> list[tuple[str, ...]]:
        """The names above each node, from its lineage to its population. Only the automatic ones have a hierarchy."""
        if count is None and len(self.type_paths):
            return [tuple(filter(None, path)) or (NO_TYPE,) for path in self.type_paths.tolist()]
        order = self.reference_markers  # in which ties fall, however the markers were listed
        levels = MarkerLevels(float(self.background), self.thresholds[order], self.positive_shares[:, order])
        populations = self.populations(count)
        lineages = self.lineages if count is None and len(self.lineages) else populations
        names = [markers[place] for place in order]
        return name_in_lineages(lineages, populations, names, self.centers[:, order], self.node_sizes, levels)


@dataclass(frozen=True, eq=False)
class _Nodes:
    """The nodes before the tree has numbered them: from 0, in the order of the pool's clusters."""

    centers: Array
    references: Array
    reference_nodes: Array
    metric: Metric
    far_distance: float
    of_cells: Array  # the node of each of the graph's cells


def fit_tree(pooled: Pooled, settings: Settings, engine: Backend, markers: Sequence[str] = ()) -> Tree:
    """The names of the `markers` help to put the populations in lineages."""
    rng = generator_for(pooled.pool, settings.seed)
    clustered = meanwhile(lambda: _cluster_pool(pooled.pool, settings, engine), engine.thread_starter())
    graph = link_cells(pooled, rng, engine)
    consensus = find_consensus(graph, pooled, rng, engine)

    clusters = clustered()
    sizes = np.bincount(clusters)[1:]
    centers = (cluster_sums(pooled.pool, clusters, settings.k + 1, engine)[1:] / sizes[:, None]).astype(np.float32)
    if settings.upsampling == "center":
        nodes = _nodes_of_centers(refine_centers(centers, graph.cells, consensus.populations, engine), graph, engine)
    else:
        nodes = _nodes_of_cells(centers, pooled.pool, clusters, graph, engine)

    voted = _voted(nodes, consensus)
    lineages = find_lineages(voted, nodes.centers * (lineage_weights(markers) if markers else 1), _sizes(nodes, graph))
    tree, order = _joined(nodes, np.array([lineages, voted]), int(sizes.argmax()), graph, consensus, settings, engine)
    populations = tree.populations()  # in which crumbs have joined their neighbours
    of_populations = commonest(
        populations.repeat(tree.node_sizes), lineages[order].repeat(tree.node_sizes), tree.population_count
    )
    return replace(tree, lineages=renumber(of_populations)[populations])


def fit_typed_tree(pooled: Pooled, definitions: Sequence[Definition], settings: Settings, engine: Backend) -> Tree:
    """With cell types in place of the populations that the cells would vote for."""
    rng = generator_for(pooled.pool, settings.seed)
    graph = link_cells(pooled, rng, engine)
    typing = find_types(graph, definitions, rng)
    graph = replace(graph, cells=graph.linked_cells, linked=np.arange(len(graph.linked)))
    names, types = np.unique(typing.types, return_inverse=True)
    if len(names) > settings.k:
        raise InputError(f"k is {settings.k}, but the samples have {len(names)} cell types, and each needs a node.")
    nodes = _nodes_of_centers(centers_of_types(graph.cells, types, settings.k, engine), graph, engine)

    parents = {each.cell_type: each.parent for each in definitions}
    paths = [_path_to(name, parents) for name in names[commonest(nodes.of_cells, types, settings.k)]]
    depth = max(map(len, paths))
    type_paths = np.array([[*path, *[""] * (depth - len(path))] for path in paths], str)
    levels = np.array([np.unique(level, return_inverse=True)[1] for level in type_paths.T])
    consensus = Consensus(types, typing.trials)
    tree, order = _joined(nodes, levels, int(_sizes(nodes, graph).argmax()), graph, consensus, settings, engine)
    return replace(tree, type_paths=type_paths[order], cuts=typing.cuts)


def _path_to(name: str, parents: Mapping[str, str]) -> list[str]:
    return [*_path_to(parents[name], parents), name] if parents.get(name) else [name]


def _sizes(nodes: _Nodes, graph: CellGraph) -> Array:
    return np.maximum(np.bincount(nodes.of_cells[graph.linked], minlength=len(nodes.centers)), 1)


def _joined(
    nodes: _Nodes, levels: Array, root: int, graph: CellGraph, consensus: Consensus, settings: Settings, engine: Backend
) -> tuple[Tree, Array]:
    """The tree, and the nodes in its order."""
    if settings.tree == "contacts":
        parents = contact_tree(nodes.centers, count_contacts(graph, nodes.of_cells, settings.k), levels, root, engine)
    else:
        parents = distance_tree(nodes.centers, root, engine)
    order = depth_first(parents)
    return _numbered_tree(nodes, order, parents[order[1:]], graph, consensus, engine), order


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
    node_sizes = _sizes(nodes, graph)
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
        lineages=np.empty(0, np.int64),
        type_paths=np.empty((0, 1), str),
        cuts=np.empty(0),
        marker_range=graph.marker_range,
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
