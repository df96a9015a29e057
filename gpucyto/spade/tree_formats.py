"""A tree as plain numbers and arrays, in each format that has been released. Damaged ones raise ValueError."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.engine.backend import Metric
from gpucyto.engine.primitives import METRICS
from gpucyto.engine.select import cpu_backend
from gpucyto.spade.steps.tree import Tree, tree_of_pool


def tree_to_stored(tree: Tree) -> tuple[dict[str, Any], dict[str, Any]]:
    """What goes into the JSON text, and the arrays."""
    numbers = {
        "metric": Metric(int(tree.metric)).name.lower(),
        "far_distance": float(tree.far_distance),
        "population_count": int(tree.population_count),
        "background": float(tree.background),
        "marker_range": float(tree.marker_range),
    }
    return numbers, {name: value for name, value in vars(tree).items() if name not in numbers}


def tree_from_stored(about: Mapping[str, Any], stored: Mapping[str, Array], markers: int) -> Tree:
    centers, edges = _centers_and_edges(stored, markers)
    k = len(centers)
    references, reference_nodes = _references(stored, "references", "reference_nodes", centers)
    order = np.arange(markers) if about["format"] == 2 else _array(stored, "reference_markers", np.int64, markers)
    _require(np.array_equal(np.sort(order), np.arange(markers)))
    tree = Tree(
        centers=centers,
        edges=edges,
        support=_array(stored, "support", np.float64, k - 1),
        references=references,
        reference_nodes=reference_nodes,
        reference_markers=order,
        metric=int(METRICS[about["metric"]]),
        far_distance=float(about["far_distance"]),
        edge_ranks=_array(stored, "edge_ranks", np.int32, k - 1),
        population_count=int(about["population_count"]),
        node_sizes=_array(stored, "node_sizes", np.int64, k),
        node_groups=_array(stored, "node_groups", np.int16, len(stored["node_groups"]), k),
        lineages=_array(stored, "lineages", np.int64, k) if len(stored.get("lineages", ())) else np.empty(0, np.int64),
        type_paths=stored.get("type_paths", np.empty((0, 1))).astype(str),
        cuts=stored.get("cuts", np.empty(0)),
        marker_range=float(about.get("marker_range", 0)),
        background=float(about["background"]),
        thresholds=_array(stored, "thresholds", np.float64, markers),
        positive_shares=_array(stored, "positive_shares", np.float32, k, markers),
    )
    _require(np.array_equal(np.sort(tree.edge_ranks), np.arange(k - 1)))
    _require(1 <= tree.population_count <= k and tree.node_sizes.min() > 0 and tree.node_groups.min() >= 0)
    _require(len(tree.type_paths) in (0, k) and (not len(tree.cuts) or tree.cuts["marker"].max() < markers))
    return tree


def tree_from_format_1(about: Mapping[str, Any], stored: Mapping[str, Array], markers: int) -> Tree:
    """It labels by the nearest pooled cell, as it did. It has no populations, so they are found among those cells."""
    centers, edges = _centers_and_edges(stored, markers)
    pool, pool_nodes = _references(stored, "pool", "pool_nodes", centers)
    return tree_of_pool(centers, edges, pool, pool_nodes, float(about["far_distance"]), cpu_backend())


def _centers_and_edges(stored: Mapping[str, Array], markers: int) -> tuple[Array, Array]:
    k = len(stored["centers"])
    edges = _array(stored, "edges", np.int32, k - 1, 2)
    parents, children = edges.T
    _require(np.array_equal(children, np.arange(2, k + 1)) and ((parents >= 1) & (parents < children)).all())
    return _array(stored, "centers", np.float32, k, markers), edges


def _references(stored: Mapping[str, Array], cells: str, labels: str, centers: Array) -> tuple[Array, Array]:
    k, markers = centers.shape
    nodes = _array(stored, labels, np.int32, len(stored[labels]))
    _require(np.array_equal(np.unique(nodes), np.arange(1, k + 1)))
    return _array(stored, cells, np.float32, len(nodes), markers), nodes


def _array(stored: Mapping[str, Array], name: str, dtype: type, *shape: int) -> Array:
    array: Array = np.ascontiguousarray(stored[name], dtype)
    _require(array.shape == shape and all_finite(array))
    return array


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("its parts do not fit together")
