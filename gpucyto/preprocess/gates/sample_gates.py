"""Applying a strategy to a sample. A gating file has its own compensation and scales, so it takes stored events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.io.spillover import Spectra
from gpucyto.preprocess.gates.axes import FILES_MATRIX, Axis
from gpucyto.preprocess.gates.elements import as_number
from gpucyto.preprocess.gates.strategy import Logic, Population, Strategy, Unreadable
from gpucyto.preprocess.gates.view import Cut
from gpucyto.preprocess.scale.compensation import Compensation, channel_places, from_keywords, from_spectra

EVENTS_AT_ONCE = 1 << 15

type Weights = Mapping[int, float]  # a channel as the gate sees it is a weighted sum of stored columns


@dataclass(frozen=True, eq=False)
class SampleGates:
    """The gates that lead to one population in one sample."""

    populations: Mapping[str, Population]  # each after those that it needs
    weights: Mapping[Axis, tuple[Weights, ...]]  # for each channel of each axis

    @classmethod
    def of(cls, strategy: Strategy, source: Source, origin: str, *, is_compensated: bool) -> Self:
        """`is_compensated` says that the stored values are."""
        channels = _Channels(strategy, source, origin, is_compensated)
        weights = {}
        for population in strategy.populations.values():
            for axis in population.axes:
                weights[axis] = tuple(channels.weights(name, axis, population) for name in axis.channels)
        return cls(strategy.populations, weights)

    @property
    def columns(self) -> set[int]:
        return {column for channels in self.weights.values() for weights in channels for column in weights}

    def keeps(self, stored: Array, linear: Array) -> Array:
        """Whether each event is inside. One with no place on the plot of a gate is not in that gate."""
        kept = np.empty(len(stored), bool)

        def gate(rows: slice) -> None:
            *_, kept[rows] = self._members(stored[rows]).values()

        thread_map(gate, slices(len(stored), EVENTS_AT_ONCE))
        return kept

    def cuts(self, stored: Array, linear: Array) -> list[Cut]:
        """One for each gate on the way that is drawn on channels."""
        members = self._members(stored)
        cuts = []
        for key, population in self.populations.items():
            if values := {str(axis): self._linear(axis, stored) for axis in population.axes[:2]}:
                is_left = True if population.parent is None else members[population.parent]
                cuts.append(Cut(population.name, values, states=np.where(is_left, members[key], -1)))
        return cuts

    def _members(self, stored: Array) -> dict[str, Array]:
        members: dict[str, Array] = {}
        for key, population in self.populations.items():
            region = population.region
            assert not isinstance(region, Unreadable)
            members[key] = (
                np.ones(len(stored), bool) if population.parent is None else members[population.parent].copy()
            )
            if isinstance(region, Logic):
                members[key] &= region.holds(members)
            elif len(rows := np.flatnonzero(members[key])):
                points = np.array([axis.placed(self._linear(axis, stored, rows)) for axis in population.axes]).T
                with np.errstate(all="ignore"):
                    is_inside = region.holds(points) != population.is_outside
                members[key][rows] = is_inside & np.isfinite(points).all(axis=1)
        return members

    def _linear(self, axis: Axis, stored: Array, rows: Any = slice(None)) -> Array:
        with np.errstate(all="ignore"):
            channels: list[Any] = [
                sum(np.float64(weight) * stored[rows, column] for column, weight in weights.items())
                for weights in self.weights[axis]
            ]
        return axis.linear(*channels)


class _Channels:
    """Finds a strategy's channels in a sample."""

    def __init__(self, strategy: Strategy, source: Source, origin: str, is_compensated: bool) -> None:
        self.source = source
        self.origin = origin
        self.matrices = strategy.matrices
        self.is_compensated = is_compensated
        self.compensations: dict[str, Compensation] = {}

    def weights(self, name: str, axis: Axis, population: Population) -> Weights:
        matrix = self.matrices.get(axis.matrix)
        detector = matrix.detector_of(name) if isinstance(matrix, Spectra) else name
        exported = [f"{prefix}{detector}" for prefix in ("Comp-", "FJComp-")] if axis.matrix else []
        column, *exported_columns = channel_places(self.source, [detector, *exported])
        for compensated in exported_columns:
            if compensated is not None:
                return {compensated: 1.0}
        if column is None and self.source.markers.count(name) == 1:
            column = self.source.markers.index(name)
        if column is None:
            raise InputError(
                f'The gate "{population.name}" of {self.origin} is drawn on {name}, and {name} is not found in '
                f"{self.source}."
            )
        if name.casefold() == "time":
            return {column: self._timestep() if axis.time_gain is None else axis.time_gain}
        return self._compensation(axis.matrix).weights_of(column)

    def _compensation(self, key: str) -> Compensation:
        matrix = self.matrices.get(key)
        if key not in self.compensations:
            if self.is_compensated or not key:
                self.compensations[key] = Compensation("none")
            elif isinstance(matrix, Spectra):
                self.compensations[key] = from_spectra(self.source, matrix, self.origin)
            elif key == FILES_MATRIX:
                self.compensations[key] = from_keywords(self.source)
        return self.compensations[key]

    def _timestep(self) -> float:
        try:
            return as_number(self.source.keywords.get("$TIMESTEP", "").strip() or "1", "$TIMESTEP")
        except ValueError as error:
            raise InputError(f"{self.source} cannot be gated on time: {error}.") from None
