"""Where to cut a marker between negative and positive, as a person would: in the deepest valley of its histogram."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.populations.contacts import CellGraph

BACKGROUND_PERCENTILE = 5  # of a typical marker: where a cell that lacks it lies
MEASURED_CELLS = 10_000  # more do not move a threshold
# Places are in marker ranges above the background.
SPAN = (-0.2, 1.6)  # of a histogram
BINS = 90
KERNEL = np.array([1, 3, 6, 10, 12, 13, 12, 10, 6, 3, 1])  # a bell whose SD is about 0.04
LIMITS = (0.2, 0.5)  # of a cut that has no valley: noise is never positive, and bright always is
VALLEYS = (0.22, 0.8)  # a lower one parts a mass cytometer's zeros from its noise, and a higher one doublets
DEEPEST_FLOOR = 0.9  # of the lower peak, in roots of counts
CHANCE_DEPTH = 0.6  # in the same roots: three standard errors


class Threshold(NamedTuple):
    value: float
    depth: float  # of its valley: 0 for none, and 1 for one that is empty


@dataclass(frozen=True)
class Ruler:
    """The scale that all markers share."""

    background: float
    range: float

    @classmethod
    def of(cls, graph: CellGraph) -> Self:
        cells = graph.linked_cells[:MEASURED_CELLS].astype(np.float64)
        return cls(float(np.median(np.percentile(cells, BACKGROUND_PERCENTILE, axis=0))), graph.marker_range)

    def at(self, place: float) -> float:
        return self.background + place * self.range

    @property
    def middles(self) -> Array:
        """Of a histogram's bins."""
        return self.at(SPAN[0]) + self._width * (np.arange(BINS) + 0.5)

    def histogram(self, values: Array) -> Array:
        bins = np.clip((values.astype(np.float64) - self.at(SPAN[0])) / self._width, 0, BINS - 1).astype(np.int64)
        return np.bincount(bins, minlength=BINS)

    def valley(self, values: Array, places: tuple[float, float] = VALLEYS) -> Threshold | None:
        """The one that is deepest against its lower peak, and too deep for chance."""
        heights = np.sqrt(np.convolve(self.histogram(values), KERNEL, "same") / KERNEL.sum())
        peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
        is_valley = (heights < DEEPEST_FLOOR * peaks) & (peaks - heights > CHANCE_DEPTH)
        is_valley[1:-1] &= (heights[1:-1] <= heights[:-2]) & (heights[1:-1] <= heights[2:])
        is_valley &= (self.middles > self.at(places[0])) & (self.middles < self.at(places[1]))
        if not is_valley.any():
            return None
        depths = np.where(is_valley, (peaks - heights) / (peaks + 1), 0)  # the 1 holds back peaks of a few cells
        deepest = np.flatnonzero(depths == depths.max())
        at = deepest[len(deepest) // 2]
        return Threshold(float(self.middles[at]), float(1 - np.square(heights[at] / peaks[at])))

    def split(self, values: Array, limits: tuple[float, float] = LIMITS) -> float:
        """Otsu's threshold, within the limits."""
        on_scale = np.clip((values.astype(np.float64) - self.background) / self.range, 0, 1)
        return self.at(float(np.clip(otsu(on_scale), *limits)))

    def bright_from(self, values: Array, positive_from: float) -> Threshold:
        """Among the positive values. Those of one peak are cut in it, and that shows as no valley."""
        positive = values[values > positive_from]
        start = (positive_from - self.background) / self.range
        if valley := self.valley(positive, (start, SPAN[1] - 0.2)):
            return valley
        return Threshold(otsu(positive), 0.0) if len(positive) else Threshold(positive_from, 1.0)

    @property
    def _width(self) -> float:
        return (SPAN[1] - SPAN[0]) * self.range / BINS


def otsu(values: Array) -> float:
    """Halfway between the means of the two sides, for the split that leaves least variance."""
    ordered = np.sort(values.astype(np.float64))
    if ordered[0] == ordered[-1]:
        return float(ordered[0])
    sums = np.cumsum(ordered)
    below = np.arange(1, len(ordered))
    above = len(ordered) - below
    low = sums[:-1] / below
    high = (sums[-1] - sums[:-1]) / above
    best = (below * above * np.square(high - low)).argmax()
    return float(low[best] + high[best]) / 2
