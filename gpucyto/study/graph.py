"""A run's nodes as they are drawn: those of a SPADE tree, or matched populations joined by their distances."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array


@dataclass(frozen=True, eq=False)
class Graph:
    name: str  # for tables of its nodes
    centers: Array
    edges: Array  # pairs (parent, child), numbered from 1, with node 1 as the root
    support: Array  # of each edge
    positions: Array
    background: float  # the level of a marker that cells lack

    @classmethod
    def of_populations(cls, centers: Array, sizes: Array) -> Self:
        """The Manhattan minimum spanning tree."""
        from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree
        from scipy.spatial.distance import cdist

        from gpucyto.plotting.layout import radii_of, tree_layout

        lengths = cdist(centers, centers, "cityblock") + 1  # SciPy takes 0 for no edge
        order, parents = depth_first_order(minimum_spanning_tree(lengths), 0, directed=False)
        edges = np.column_stack([parents[order[1:]], order[1:]])
        places = order.argsort()
        positions = tree_layout(places[edges] + 1, radii_of(sizes[order] / max(sizes.max(), 1)))[places]
        name = f"m{hashlib.sha256(np.asarray(sizes, '<i8').tobytes()).hexdigest()[:8]}"
        return cls(name, centers, edges + 1, np.ones(len(edges)), positions, float(np.median(centers.min(axis=0))))
