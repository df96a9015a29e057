"""Populations in a hierarchy: the leaves are groups of nodes, and each parent is all of its children."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from typing import Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array

NO_TYPE = "Other cells"


def other(parent: str) -> str:
    """The name of a parent's cells that are in none of its children."""
    return f"Other {parent}" if parent else NO_TYPE


@dataclass(frozen=True, eq=False)
class Grouping:
    groups: pd.Series  # each grouped node's population
    hierarchy: pd.Series  # the parent of every population and parent, or "". Each is followed by those below it.

    @classmethod
    def flat(cls, groups: pd.Series) -> Self:
        return cls.of_paths({node: (name,) for node, name in groups.items()})

    @classmethod
    def of_parents(cls, groups: Mapping[int, str], parents: Mapping[str, str]) -> Self:
        """A name that `parents` lacks is at the top."""
        paths = {}
        for node, name in groups.items():
            path = [name]
            while (parent := parents.get(path[0])) and parent not in path:
                path.insert(0, parent)
            paths[node] = tuple(path)
        return cls.of_paths(paths)

    @classmethod
    def of_paths(cls, paths: Mapping[int, tuple[str, ...]]) -> Self:
        """From the names above each node, the top first. A name in several places goes above all of them."""
        above: dict[str, tuple[str, ...]] = {}
        for path in dict.fromkeys(path for _, path in sorted(paths.items())):
            for depth, name in enumerate(path):
                above[name] = tuple(commonprefix([above.get(name, path[:depth]), path[:depth]]))  # noqa: RUF071
        parents = {name: path[-1] if path else "" for name, path in above.items()}
        leaves = {node: path[-1] for node, path in sorted(paths.items())}
        inner = set()
        for name in set(leaves.values()):
            while name := parents[name]:
                inner.add(name)
        parents |= {other(name): name for name in inner & set(leaves.values())}
        leaves = {node: other(name) if name in inner else name for node, name in leaves.items()}

        used = inner | set(leaves.values())
        order = []
        waiting = [""]
        while waiting:
            order.append(waiting.pop())
            if order[-1] in inner or not order[-1]:
                children = [name for name, parent in parents.items() if parent == order[-1] and name in used]
                children.sort(key=other(order[-1]).__eq__)  # the rest come last
                waiting += reversed(children)
        groups = pd.Series(leaves, name="group", dtype=str).rename_axis("node")
        hierarchy = pd.Series({name: parents[name] for name in order[1:]}, name="parent", dtype=str)
        return cls(groups, hierarchy.rename_axis("group"))

    def renamed(self, names: Mapping[str, str]) -> Self:
        return self.of_paths(
            {node: tuple(names.get(name, name) for name in self.paths[leaf]) for node, leaf in self.groups.items()}
        )

    @cached_property
    def paths(self) -> dict[str, tuple[str, ...]]:
        """Of every name: those from the top down to it."""
        paths: dict[str, tuple[str, ...]] = {}
        for name, parent in self.hierarchy.items():
            paths[name] = (*paths.get(parent, ()), name)
        return paths

    @cached_property
    def leaves(self) -> list[str]:
        """In the order of their first nodes, by which label files number them."""
        return self.groups.unique().tolist()

    @cached_property
    def parents(self) -> list[str]:
        return self.hierarchy.index.difference(self.leaves, sort=False).tolist()

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The nodes of every name."""
        members: dict[str, list[int]] = {name: [] for name in self.hierarchy.index}
        for node, leaf in self.groups.items():
            for name in self.paths[leaf]:
                members[name].append(node)
        return members

    def levels(self, k: int) -> Array:
        """[depth, node from 0]: the place from 1 of the name there among the leaves and then the parents, or 0."""
        levels = np.zeros((max(map(len, self.paths.values())), k + 1), np.int32)
        for code, name in enumerate([*self.leaves, *self.parents], 1):
            levels[len(self.paths[name]) - 1, self.members[name]] = code
        return levels

    def coarse(self, sizes: pd.Series, most: int) -> pd.Series:
        """Each node's name at a level that has few enough for a figure. Large parents are opened first."""
        if len(self.leaves) <= most:
            return self.groups
        shown = set(self.hierarchy.index[self.hierarchy == ""])
        for name in sorted(self.parents, key=lambda name: -sizes[self.members[name]].sum()):
            children = set(self.hierarchy.index[self.hierarchy == name])
            if name in shown and len(shown) + len(children) - 1 <= most:
                shown = (shown - {name}) | children
        return self.groups.map({leaf: next(name for name in self.paths[leaf] if name in shown) for leaf in self.leaves})
