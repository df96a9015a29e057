"""The `groups` option: the tree's populations, a number of them, or the user's own table."""

from numbers import Integral
from typing import Literal

import pandas as pd

from gpucyto.errors import InputError, check_integer
from gpucyto.io.design import NodeGroups, read_groups
from gpucyto.options import Groups
from gpucyto.spade.saved import FittedTree

type CheckedGroups = NodeGroups | int | Literal["auto"] | None


def checked_groups(groups: Groups | None, k: int) -> CheckedGroups:
    """With a table read, which can be done before there is a tree."""
    if groups is None:
        return None
    if isinstance(groups, str) and groups == "auto":
        return "auto"
    return check_integer("groups", groups, 1, k) if isinstance(groups, Integral) else read_groups(groups, k)


def groups_of(model: FittedTree, groups: CheckedGroups) -> pd.Series | None:
    if isinstance(groups, str):
        return model.groups
    if not isinstance(groups, NodeGroups):
        return None if groups is None else model.suggest_groups(groups)
    if groups.trees - {model.tree.name}:
        raise InputError(
            f"{groups.owner} is for another tree, in which the same numbers are other nodes. To label these samples "
            "with that tree and its groups, apply it."
        )
    return groups.groups
