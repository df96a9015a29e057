"""What alignment does to a few events of each batch, for a table and a figure."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.preprocess.design_roles import some_of
from gpucyto.preprocess.recipe import Batch, Input

CELLS = 4000  # of a batch
MOST_SHOWN = 18  # batches in the figure: those that move most
BINS = 60


@dataclass(frozen=True, eq=False)
class AlignmentView:
    moves: pd.DataFrame  # [batch, marker]: the mean move of the cells in the marker's upper half
    shown: list[str]
    edges: Array  # [marker, edge of a bin]
    shares: Array  # [before or after, shown batch, marker, bin]

    @classmethod
    def of(cls, batch: Batch) -> Self | None:
        units: dict[str, list[Input]] = {}
        for sample in batch.inputs:
            units.setdefault(sample.aligned_with, []).append(sample)
        units.pop("", None)

        def cells(unit: str) -> Array:
            drawn = [(each, batch.recipe.glance(each, -(-CELLS // len(units[unit])))) for each in units[unit]]
            return np.concatenate(
                [[points, each.curves(points) if each.curves else points] for each, points in drawn], axis=1
            )

        rows = {}
        for unit in units:
            before, after = cells(unit)
            if len(before):
                is_upper = before >= np.median(before, axis=0)
                rows[unit] = ((after - before) * is_upper).sum(axis=0, dtype=np.float64) / is_upper.sum(axis=0)
        if not rows:
            return None
        moves = pd.DataFrame(rows, list(batch.recipe.markers)).T.rename_axis("batch")
        shown = sorted(moves.abs().mean(axis=1).nlargest(MOST_SHOWN).index)
        drawn = [cells(unit) for unit in shown]
        low, high = np.quantile(np.concatenate(drawn, axis=1), [0.002, 0.998], axis=(0, 1))
        edges = np.linspace(low, np.maximum(high, low + 1e-3), BINS + 1).T
        counts = [
            [
                [np.histogram(values, bins)[0] / len(values) for values, bins in zip(own[side].T, edges, strict=True)]
                for own in drawn
            ]
            for side in (0, 1)
        ]
        return cls(moves, shown, edges, np.array(counts))

    def __str__(self) -> str:
        largest = self.moves.apply(lambda own: own[own.abs().idxmax()]).sort_values(key=np.abs, ascending=False)
        moved = [f"{name} by {move:+.2f}" for name, move in largest[largest != 0].items()]
        if not moved:
            return f"Alignment found no drift among {len(self.moves):,} batches."
        return f"Aligned {len(self.moves):,} batches. The largest move of each marker: {some_of(moved)}."
