"""A gating strategy: populations, each a region of its parent. Workspaces and Gating-ML are both read into this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.io.spillover import Spectra
from gpucyto.preprocess.gates.axes import Axis

MAX_DEPTH = 100  # of a population below all events


@dataclass(frozen=True)
class Box:
    """A range or a rectangle. It holds its lower limits, and not its upper ones."""

    limits: tuple[tuple[float, float], ...]

    @property
    def dimensions(self) -> int:
        return len(self.limits)

    def holds(self, points: Array) -> Array:
        low, high = np.transpose(self.limits)
        return ((points >= low) & (points < high)).all(axis=1)


@dataclass(frozen=True)
class Polygon:
    vertices: tuple[tuple[float, ...], ...]
    dimensions = 2

    def __post_init__(self) -> None:
        if len(self.vertices) < 3 or {len(vertex) for vertex in self.vertices} != {2}:
            raise ValueError("a polygon needs three vertices on two axes")

    def holds(self, points: Array) -> Array:
        from flowutils.gating import points_in_polygon

        return np.asarray(points_in_polygon(np.array(self.vertices, float), np.ascontiguousarray(points)))


@dataclass(frozen=True)
class Ellipsoid:
    """The points within a Mahalanobis distance of a centre."""

    center: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    squared_distance: float = 1.0

    def __post_init__(self) -> None:
        lengths = [len(row) for row in self.covariance]
        if lengths != [self.dimensions] * self.dimensions or not np.linalg.det(self.covariance) > 0:
            raise ValueError("its ellipse has no area")

    @property
    def dimensions(self) -> int:
        return len(self.center)

    def holds(self, points: Array) -> Array:
        offsets = points - self.center
        return np.einsum("ij,jk,ik->i", offsets, np.linalg.inv(self.covariance), offsets) <= self.squared_distance


@dataclass(frozen=True)
class Logic:
    """Other populations, joined."""

    needs_all: bool  # "and", or else "or"
    operands: tuple[tuple[str, bool], ...]  # the key of each, and whether its complement is meant
    dimensions = 0

    def __post_init__(self) -> None:
        if not self.operands:
            raise ValueError("it joins no populations")

    def holds(self, members: Mapping[str, Array]) -> Array:
        operands = [members[key] != is_complement for key, is_complement in self.operands]
        return np.all(operands, axis=0) if self.needs_all else np.any(operands, axis=0)


@dataclass(frozen=True)
class Unreadable:
    """Stands for a gate or a matrix that cannot be used. Only what depends on it fails."""

    cause: str
    dimensions = 0


type Region = Box | Polygon | Ellipsoid | Logic | Unreadable


@dataclass(frozen=True)
class Population:
    name: str
    path: str  # by which users choose it, as in "Singlets/Live". Empty for a gate that only serves populations.
    parent: str | None  # its key
    region: Region
    axes: tuple[Axis, ...] = ()
    is_outside: bool = False  # of the region

    def __post_init__(self) -> None:
        if self.region.dimensions != len(self.axes) or self.region == Box(()):
            raise ValueError("its shape does not fit its axes")

    @property
    def needs(self) -> list[str]:
        operands = self.region.operands if isinstance(self.region, Logic) else ()
        return [key for key in (self.parent, *dict(operands)) if key is not None]


class GateError(ValueError):
    """A population depends on something that cannot be used. The message names the gate and the cause."""


@dataclass(frozen=True)
class Strategy:
    populations: Mapping[str, Population]  # by key
    matrices: Mapping[str, Spectra | Unreadable] = field(default_factory=dict)
    own_matrix: str = ""  # the key of the one that the author sees the sample with

    def named(self, typed: str) -> list[str]:
        """The keys of the populations whose path ends so, in any letter case. A leading slash asks for a whole path."""
        start = "\n" if typed.startswith("/") else ""
        ending = f"{start}/{typed.strip('/ ')}"
        paths = {key: f"\n/{each.path.strip('/ ')}" for key, each in self.populations.items() if each.path}
        exact = [key for key, path in paths.items() if path.endswith(ending)]
        loose = [key for key, path in paths.items() if path.casefold().endswith(ending.casefold())]
        return exact or loose or [key for key in self.populations if key == typed]

    def leading_to(self, key: str) -> Self:
        """Only what a population depends on. Each comes after those that it needs, so it is the last."""
        needs: dict[str, list[str]] = {}
        waiting = [key]
        while waiting:
            if (next_key := waiting.pop()) not in needs:
                needs[next_key] = self._checked(self.populations[next_key]).needs
                waiting += needs[next_key]
        try:
            populations = {each: self.populations[each] for each in TopologicalSorter(needs).static_order()}
        except CycleError as error:
            raise GateError(f'the gate "{self.populations[error.args[1][0]].name}" depends on itself') from None
        used = {self.own_matrix, *(axis.matrix for each in populations.values() for axis in each.axes)}
        matrices = {name: matrix for name, matrix in self.matrices.items() if name in used}
        return replace(self, populations=populations, matrices=matrices)

    def _checked(self, population: Population) -> Population:
        for part in (population.region, *(self.matrices.get(axis.matrix) for axis in population.axes)):
            if isinstance(part, Unreadable):
                raise GateError(f'the gate "{population.name}" cannot be read: {part.cause}')
        if missing := [key for key in population.needs if key not in self.populations]:
            raise GateError(f'the gate "{population.name}" needs "{missing[0]}", which is not in the file')
        return population


@dataclass(frozen=True)
class ListedSample:
    """A sample that a gating file has gates for."""

    path: Sequence[str]  # of its file, in parts
    names: Sequence[str]  # what else it is called
    acquired: int | None  # a checksum of when
    strategy: Strategy
