"""The shape of each column's values in a few events: the evidence from which a sample's scale is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.io.sources import Source

ENOUGH_EVENTS = 100  # fewer show no shape
TRANSFORMED_BELOW = 16  # the arcsinh of 2^22 over a cofactor of 1
PLAINLY_RAW_FROM = 500
STRAY_SHARE = 0.002  # of the events, which may lie anywhere
FEWEST_NEGATIVES = 10
HALF_NORMAL_MEDIAN = 0.6745  # in SDs


@dataclass(frozen=True, eq=False)
class Shapes:
    """Each property has a value for every column. Values that are not finite count as 0."""

    ordered: Array  # [column, event], each column sorted
    is_whole: Array

    @classmethod
    def of(cls, source: Source) -> Self:
        probe = source.fetch_probe()
        ordered = np.where(np.isfinite(probe), probe, 0).T.copy(order="C")
        ordered.sort(axis=1)
        return cls(ordered, (ordered == ordered.round()).all(axis=1))

    @property
    def events(self) -> int:
        return self.ordered.shape[1]

    def quantile(self, share: float) -> Array:
        return self.ordered[:, round(share * (self.events - 1))].astype(np.float64)

    @property
    def lowest(self) -> Array:
        """But for strays."""
        return self.ordered[:, self._strays].astype(np.float64)

    @property
    def highest(self) -> Array:
        """But for strays."""
        return self.ordered[:, -1 - self._strays].astype(np.float64)

    @property
    def _strays(self) -> int:
        return int(np.ceil(STRAY_SHARE * self.events)) if self.events >= ENOUGH_EVENTS else 0

    @property
    def is_small(self) -> Array:
        """Within the reach of the usual transforms."""
        return np.maximum(self.highest, -self.lowest) < TRANSFORMED_BELOW

    @property
    def is_spread_out(self) -> Array:
        """Many events lie in the upper part of the range, as after a transform, and it is not noise around 0."""
        is_full = self.quantile(0.9) > 0.65 * self.highest
        return is_full & (self.highest > 1.5 * np.abs(self.lowest))

    def mixes_scales(self, columns: Sequence[int]) -> bool:
        """Whether some of these fluorescence columns are plainly raw, and others plainly transformed."""
        is_transformed = self.is_small & self.is_spread_out & ~self.is_whole
        is_raw = self.highest >= PLAINLY_RAW_FROM
        chosen = list(columns)
        return self.events >= ENOUGH_EVENTS and bool(is_transformed[chosen].any() and is_raw[chosen].any())


def negative_widths(values: Array) -> Array:
    """The SD of each column's unstained cells, from the half of them below 0. NaN where too few are."""
    ordered = np.sort(np.where(np.isfinite(values), values, 0).T, axis=1)
    negatives = (ordered < 0).sum(axis=1)
    widths = -ordered[np.arange(len(ordered)), negatives // 2].astype(np.float64) / HALF_NORMAL_MEDIAN
    return np.where(negatives >= max(FEWEST_NEGATIVES, 0.01 * len(values)), widths, np.nan)
