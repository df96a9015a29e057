"""The `groups` option: the tree's populations, a number of them, or the user's own table."""

from numbers import Integral
from typing import Literal

import pandas as pd

from gpucyto.errors import check_integer
from gpucyto.io.design import read_groups
from gpucyto.options import Groups
from gpucyto.spade.saved import FittedTree

type CheckedGroups = pd.Series | int | Literal["auto"] | None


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
    return model.suggest_groups(groups) if isinstance(groups, int) else groups
