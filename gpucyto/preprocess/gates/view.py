"""What a gate does to a few events of each sample, for a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array


class Cut(NamedTuple):
    """One step of a gate."""

    title: str
    values: dict[str, Array]  # the one or two quantities that it is drawn on
    limits: tuple[float, ...] = ()  # in a single quantity
    states: Array | None = None  # of each event: 1 if this step keeps it, 0 if not, -1 if an earlier one removed it


@dataclass(frozen=True, eq=False)
class GateView:
    gate: str
    cuts: list[Cut]  # each has its states

    @classmethod
    def of(cls, gate: str, samples: Sequence[tuple[list[Cut], Array]]) -> Self:
        """From each sample's cuts and kept events. A sample that a workspace gates by other steps is left out."""
        steps = _steps(samples[0][0])
        alike = [(cuts, kept) for cuts, kept in samples if _steps(cuts) == steps]
        joined = []
        for at, first in enumerate(samples[0][0]):
            values = {name: np.concatenate([cuts[at].values[name] for cuts, _ in alike]) for name in first.values}
            states = [kept if (own := cuts[at].states) is None else own for cuts, kept in alike]
            joined.append(first._replace(values=values, states=np.concatenate(states).astype(np.int8)))
        return cls(gate, joined)


def _steps(cuts: list[Cut]) -> list[tuple[str, ...]]:
    return [(cut.title, *cut.values) for cut in cuts]
