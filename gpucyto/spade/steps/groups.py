"""Groups of nodes, the paper's annotated "bubbles"."""

import numpy as np
import pandas as pd

from gpucyto.errors import check_integer
from gpucyto.spade.steps.tree import Tree


def suggest_groups(tree: Tree, count: int) -> pd.Series:
    """Connected groups, made by cutting, each time, the edge that leaves the node centres least spread out.

    Cutting the longest edges would mostly peel off single leaves.
    """
    count = check_integer("the number of groups", count, 1, tree.k)
    parents = np.concatenate([[0], tree.edges[:, 0] - 1])
    top = np.zeros(tree.k, np.int64)
    is_top = np.arange(tree.k) == 0
    for _ in range(count - 1):
        sums = tree.centers.astype(np.float64)
        sizes = np.ones(tree.k)
        for node in np.flatnonzero(~is_top)[::-1]:
            sums[parents[node]] += sums[node]
            sizes[parents[node]] += sizes[node]
        rest = np.maximum(sizes[top] - sizes, 1)
        gaps = sums / sizes[:, None] - (sums[top] - sums) / rest[:, None]
        is_top[np.where(is_top, -1, sizes * rest / sizes[top] * (gaps**2).sum(axis=1)).argmax()] = True
        for node in range(tree.k):
            top[node] = node if is_top[node] else top[parents[node]]
    names = [f"group {number}" for number in np.cumsum(is_top)[top]]
    return pd.Series(names, pd.RangeIndex(1, tree.k + 1, name="node"), name="group")
