"""The `groups` option: the tree's populations, a number of them, a table of nodes, or new names for populations."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pandas as pd

from gpucyto.errors import InputError, check_integer
from gpucyto.io.sheets import read_sheet
from gpucyto.io.tables import MISSING
from gpucyto.options import Groups
from gpucyto.populations.hierarchy import Grouping
from gpucyto.preprocess.design_roles import meaning, some_of

if TYPE_CHECKING:
    import gpucyto as gc

COLUMNS = {
    "node": ("cluster",),
    "group": ("name", "bubble"),
    "population": ("old", "old_name"),
    "new_name": ("new", "new_group", "new_population", "rename", "renamed"),
    "tree": (),
}
NODE = re.compile(r"(\d{1,9})([.,]0*)?")


class NodeGroups(NamedTuple):
    groups: dict[int, str]
    trees: list[str]  # those that the table says it is for
    owner: str


class NewNames(NamedTuple):
    names: dict[str, str]
    owner: str


type CheckedGroups = NodeGroups | NewNames | int | Literal["auto"] | None


def checked_groups(groups: Groups | None, k: int) -> CheckedGroups:
    """With a table read, which can be done before there is a tree."""
    if groups is None:
        return None
    if isinstance(groups, str) and groups == "auto":
        return "auto"
    return check_integer("groups", groups, 1, k) if isinstance(groups, Integral) else read_groups(groups, k)


def groups_of(owner: "gc.SpadeModel | gc.Run", groups: CheckedGroups) -> Grouping | None:
    if isinstance(groups, NewNames):
        return _renamed(owner.grouping or owner.suggest_grouping(None), groups)
    if isinstance(groups, NodeGroups):
        if set(groups.trees) - {owner.graph.name}:
            raise InputError(
                f"{groups.owner} is for another tree, in which the same numbers are other nodes. To label these "
                "samples with that tree and its groups, apply it."
            )
        return Grouping.of_parents(groups.groups, {})
    return owner.suggest_grouping(groups) if isinstance(groups, int) else groups and owner.grouping


def read_groups(groups: Any, k: int) -> NodeGroups | NewNames:
    """`groups` is a path, a DataFrame or a mapping."""
    if isinstance(groups, Mapping | pd.Series) and not all(NODE.fullmatch(str(key)) for key, _ in groups.items()):
        groups = pd.DataFrame(list(groups.items()), columns=["population", "new_name"])
    table, owner = read_sheet(groups, COLUMNS, "The table of groups", keys=("population", "group"))
    columns = [name for name in ("node", "population", "group", "new_name") if name in table]
    if len(columns) < 2:
        raise InputError(f'{owner} needs the columns "node" and "group", or "population" and "new_name".')
    key = columns[0]
    name = "group" if key == "node" and "group" in columns else columns[-1]
    found: dict[Any, str] = {}
    for line, old, new in table.loc[table[name] != "", [key, name]].itertuples():
        number = NODE.fullmatch(old)
        if key == "node" and not (number and 1 <= int(number[1]) <= k):
            raise InputError(f'{owner}: in line {line}, "{old}" is not a node from 1 to {k}.')
        if found.setdefault(int(number[1]) if number and key == "node" else old, new) != new:
            raise InputError(f"{owner}: line {line} puts {key} {old} in a second group.")
    if not found:
        raise InputError(f"{owner} puts no {key} in a group.")
    if key != "node":
        return NewNames(found, owner)
    return NodeGroups(found, sorted({tree.lower() for tree in table.get("tree", ())} - set(MISSING)), owner)


def _renamed(grouping: Grouping, table: NewNames) -> Grouping:
    known = {meaning(name): name for name in grouping.paths} | {name: name for name in grouping.paths}
    names = {}
    for old, new in table.names.items():
        if (name := known.get(old, known.get(meaning(old)))) is None:
            raise InputError(f'{table.owner} names "{old}", but the populations are {some_of(list(grouping.paths))}.')
        names[name] = new
    return grouping.renamed(names)
