"""A gate as a population of an earlier run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.preprocess.gates.gating_file import GatingFile

if TYPE_CHECKING:
    import gpucyto as gc


@dataclass(frozen=True, eq=False)
class EarlierRun:
    population: str
    name: str  # of its tree
    matrices: GatingFile | None  # which the run's samples were compensated by
    run: "gc.Run | None" = field(default=None, repr=False)  # a saved tree does not hold it

    def __str__(self) -> str:
        return f"{self.population} of the run {self.name}"

    def __getstate__(self) -> dict[str, Any]:
        """Workers are sent each sample's own events, and have no use for the run."""
        return vars(self) | {"run": None}

    def for_sample(self, source: Source) -> "GivenEvents":
        if self.run is None:
            raise InputError(
                f'This tree is of the population "{self.population}" of an earlier run. Give that run as the gate, '
                'or the gate "none" for samples that hold only those cells.'
            )
        is_inside = self.run.events_of_source(self.population, source)
        return GivenEvents(np.packbits(is_inside), max(int(is_inside.sum()), 0.5) / len(is_inside))


@dataclass(frozen=True, eq=False)
class GivenEvents:
    """It knows events by their places, so it needs all of a sample."""

    bits: Array
    share: float

    def keeps(self, stored: Array, linear: Array) -> Array:
        return np.unpackbits(self.bits, count=len(stored)).view(bool)
