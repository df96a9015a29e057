"""A meta-cluster as a mixture of its clusters, in which every sample that has it counts alike.

Within a sample, the pieces of a split population count by their shares.
"""

from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.populations import Populations


def mixing_weights(metas: Array, owners: Array, shares: Array) -> tuple[Array, Array]:
    """The meta-clusters' numbers, and a row for each with a weight per cluster. Each owner's weights sum to 1."""
    numbers, rows = np.unique(metas, return_inverse=True)
    cells = rows * (owners.max() + 1) + owners
    weights = np.zeros((len(numbers), len(metas)))
    weights[rows, np.arange(len(metas))] = shares / np.bincount(cells, shares)[cells]
    return numbers, weights


def mix(numbers: Array, weights: Array, parts: Populations) -> tuple[Populations, Array]:
    """The mixtures that rows of weights make, and the weights scaled to sum to 1. Each part is in one mixture."""
    samples = weights.sum(axis=1)
    rows = weights.argmax(axis=0)
    # A part that stands for several samples brings the share of each.
    shares = np.bincount(rows, parts.shares * np.maximum(weights.max(axis=0), 1)) / samples
    weights = weights / samples[:, None]
    means = weights @ parts.means
    variances = weights @ (parts.variances + (parts.means - means[rows]) ** 2)
    return Populations(numbers, shares, means, variances, 1 / (weights**2 @ (1 / parts.events))), weights


@dataclass(eq=False)
class _Sums:
    """Of one meta-cluster, over the samples that have it."""

    samples: int
    share: float
    squared_error: float  # of its mean, in variances
    origin: Array  # moments are taken about a point inside it, which keeps their digits
    offsets: Array
    squares: Array
    histogram: Array


class MixtureSums:
    """Meta-clusters as running sums, which a sample joins or leaves in a time that does not depend on their number."""

    def __init__(self) -> None:
        self._sums: dict[int, _Sums] = {}

    def __len__(self) -> int:
        return len(self._sums)

    def add(self, metas: Array, sample: Populations, histograms: Array, sign: int = 1) -> None:
        """Add one sample's clusters to their meta-clusters or, with a sign of -1, take them out again."""
        for meta in np.unique(metas).tolist():
            own = metas == meta
            part = sample.take(own)
            if meta not in self._sums:
                zeros = np.zeros((2, part.means.shape[1]))
                self._sums[meta] = _Sums(0, 0, 0, part.means[0], zeros[0], zeros[1], np.zeros(histograms.shape[1]))
            sums = self._sums[meta]
            weights = sign * part.shares / part.shares.sum()
            offsets = part.means - sums.origin
            sums.samples += sign
            sums.share += sign * part.shares.sum()
            sums.squared_error += sign / part.events.sum()
            sums.offsets += weights @ offsets
            sums.squares += weights @ (part.variances + offsets**2)
            sums.histogram += weights @ histograms[own]
            if not sums.samples:
                del self._sums[meta]

    def mixtures(self) -> tuple[Populations, Array, Array]:
        """The meta-clusters in order of number, their histograms, and how many samples have each."""
        numbers = sorted(self._sums)
        sums = [self._sums[number] for number in numbers]
        samples = np.array([each.samples for each in sums])
        offsets = np.array([each.offsets for each in sums]) / samples[:, None]
        squares = np.array([each.squares for each in sums]) / samples[:, None]
        populations = Populations(
            names=np.array(numbers),
            shares=np.array([each.share for each in sums]) / samples,
            means=np.array([each.origin for each in sums]) + offsets,
            variances=np.maximum(squares - offsets**2, 0),
            events=samples**2 / np.array([each.squared_error for each in sums]),
        )
        histograms = np.maximum([each.histogram for each in sums], 0) / samples[:, None]
        return populations, histograms, samples
