"""Groups of nodes, the paper's annotated "bubbles"."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_integer
from gpucyto.spade.tree import Tree

SMALLEST_TESTED = 4  # nodes; the supplement tests groups of more than 3


def suggest_groups(tree: Tree, count: int) -> pd.Series:
    """Connected groups, made by cutting, each time, the edge that leaves the node centres least spread out.

    Cutting the longest edges would mostly peel off single leaves.
    """
    count = check_integer("the number of groups", count, 1, tree.k)
    parents, top = np.concatenate([[0], tree.edges[:, 0] - 1]), np.zeros(tree.k, np.int64)
    is_top = np.arange(tree.k) == 0
    for _ in range(count - 1):
        sums, sizes = tree.centers.astype(np.float64), np.ones(tree.k)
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


class GroupTest(NamedTuple):
    within: float  # the mean SD of fold changes among the nodes of a group
    shuffled: float  # the same, with nodes shuffled among the groups
    p_value: float


def group_permutation_test(
    folds: pd.DataFrame, groups: pd.Series, *, permutations: int = 999, seed: int = 0
) -> GroupTest:
    """Whether fold changes vary less within groups than by chance (section S6 of the SPADE supplement).

    `folds` is a fold-change table. Leave out the columns of the markers that built the tree, to test it on others.
    """
    permutations = check_integer("permutations", permutations, 1, 1_000_000)
    groups = groups[groups.map(groups.value_counts()) >= SMALLEST_TESTED]
    if groups.nunique() < 2 or folds.empty:
        raise InputError(f"The test needs fold changes, and two groups of at least {SMALLEST_TESTED} nodes.")
    columns = [column for column in folds if column.startswith("fold_")]
    trees = folds.pivot(index="node", columns="sample", values=columns).reindex(groups.index).to_numpy(float)
    present, values = np.isfinite(trees).astype(float), np.nan_to_num(trees)
    members = pd.get_dummies(groups).to_numpy(float).T

    def mean_sd(members: Array) -> float:
        sizes, sums, squares = members @ present, members @ values, members @ values**2
        some = sizes > 1
        return float(np.sqrt(np.maximum(squares[some] - sums[some] ** 2 / sizes[some], 0) / (sizes[some] - 1)).mean())

    rng, within = np.random.default_rng(seed), mean_sd(members)
    chance = np.array([mean_sd(members[:, rng.random(len(groups)).argsort()]) for _ in range(permutations)])
    return GroupTest(within, float(chance.mean()), (1 + int((chance <= within).sum())) / (1 + permutations))
