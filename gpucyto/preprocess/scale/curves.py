"""A rising curve for each marker, from a batch's scale to the common one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import loops_for


@dataclass(frozen=True, eq=False)
class Curves:
    """How far values move, at evenly spaced knots. Beyond the outer knots a curve is a shift."""

    starts: Array  # float32: each marker's first knot
    steps: Array  # and the distance between two
    moves: Array  # [marker, knot]

    @classmethod
    def level(cls, low: Array, high: Array, knots: int) -> Self:
        """Curves that move nothing."""
        steps = np.maximum(high - low, 1e-3) / (knots - 1)
        return cls(low.astype(np.float32), steps.astype(np.float32), np.zeros((len(low), knots), np.float32))

    def __call__(self, points: Array) -> Array:
        """Of float32 points, CuPy's too, with a column for each marker. Every machine gives the same bits."""
        return loops_for(points).add_moves(points, self.starts, np.float32(1) / self.steps, self.moves)

    def of_markers(self, places: Array) -> Self:
        return type(self)(self.starts[places], self.steps[places], self.moves[places])

    @property
    def knots(self) -> Array:
        return self.starts[:, None] + self.steps[:, None] * np.arange(self.moves.shape[1])
