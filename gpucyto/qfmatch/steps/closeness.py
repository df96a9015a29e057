"""How far apart two populations may lie. The published steps set no limit, so unrelated populations get matched.

The gap between two means is judged marker by marker, against the marker's range and against the populations' SDs.
Two allowances are taken off it first. One is for sampling noise, which matters for a cluster of a few events. The
other is for drift, which a population may share in full, in part or not at all: a dimmer stain moves the cells that
carry the marker, and leaves the others at zero.

Lineages lie far apart, and subsets of one lineage do not. So the limits tighten where the samples' own populations
adjoin, and stay wide enough for a change of instrument where they do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import check_choice, check_number
from gpucyto.qfmatch.steps.populations import Populations

RANGE_SDS = 2  # a marker's range reaches this far beyond the outermost populations' means
SD_FLOOR = 0.01  # of the range, because a marker can be constant in a population
NOISE_ERRORS = 2  # so many standard errors of a gap may be sampling noise
NOISY_EVENTS = 100  # the mean of more is known to a tenth of an SD, and gets no allowance
BORROWED_EVENTS = 2  # a cluster's variance is filled up with so many events' worth of the usual one
INSIDE_SDS = 1.75  # the two halves of a normal population lie 1.6 SDs apart
ADJOINING_INSIDE_SDS = 1.25  # so can two adjoining subsets, but a half lies only 0.8 SDs from the whole
MOST_MOVE_SDS = 1  # that a piece is allowed on top, since its sibling has moved too
# Populations adjoin if the gap to their neighbours hardly breaks the rule. The limits are then so tight that true
# matches between laboratories only just pass. They are back to the defaults at somewhat wider gaps.
NEIGHBOUR_GAPS = (1.2, 1.5)  # in multiples of the default limits
TIGHTNESS = (0.6, 1)
LONE_TIGHTNESS = 0.75  # the tightest on the evidence of one sample alone
FEWEST_NEIGHBOURS = 3  # populations in a sample: two have only one gap, which says little
NEIGHBOUR_PROBES = 50  # populations of a sample whose nearest neighbour is looked for


@dataclass(frozen=True)
class RefusalRule:
    """Two populations are too far apart if, in some marker, the gap between their means passes both limits.

    Neither limit serves alone. A tight population may move by many SDs and little of the range. Where a marker is
    the same in all populations, a small move is much of its range.
    """

    max_range_share: float = 0.35
    max_sd: float = 2.5
    tightens: bool = True  # where populations adjoin. Limits that the user gave do not.


@dataclass(frozen=True)
class Gap:
    marker: int
    range_share: float
    sds: float


@dataclass(frozen=True, eq=False)
class Closeness:
    """The rule, and the scale of each marker that it is applied on.

    Its methods take populations by index. The lower index of two is of the first sample, and the higher of the second.
    """

    rule: RefusalRule | None
    as_published: bool  # with no allowances
    ranges: Array
    usual_variances: Array
    drift: Array  # which has been taken out of the second sample
    adjoining: bool = False  # whether the samples' own populations lie close together
    noise_errors: float = NOISE_ERRORS

    @classmethod
    def of(cls, populations: Populations, rule: RefusalRule | None, *, as_published: bool = False) -> Self:
        measured = populations if as_published else populations.well_measured()
        ranges = marker_ranges(measured)
        return cls(rule, as_published, ranges, np.median(measured.variances, axis=0), np.zeros_like(ranges))

    def tightened(self, samples: Sequence[Populations]) -> Self:
        """With limits that suit how near to each other these samples' own populations lie."""
        if self.rule is None or self.as_published:
            return self
        measured = [sample.well_measured() for sample in samples]
        gaps = sorted(self._gap_to_neighbours(sample) for sample in measured if len(sample) >= FEWEST_NEIGHBOURS)
        if not gaps:
            return self
        # Of two samples, both must have adjoining populations. One alone may only have been split more finely.
        factor = float(np.interp(gaps[len(gaps) // 2], NEIGHBOUR_GAPS, TIGHTNESS))
        if len(gaps) == 1:
            factor = max(factor, LONE_TIGHTNESS)
        rule = self.rule
        if rule.tightens:
            rule = RefusalRule(factor * rule.max_range_share, factor * rule.max_sd, tightens=False)
        return replace(self, rule=rule, adjoining=factor < 1)

    def after(self, drift: Array) -> Self:
        return replace(self, drift=drift)

    def too_far(self, populations: Populations, first: int, second: int) -> Gap | None:
        """The worst of the markers that break the rule, if any does."""
        if self.rule is None:
            return None
        gaps, sds, errors = self.gaps(populations, first, second)
        if not self.as_published and populations.events[[first, second]].min() < NOISY_EVENTS:
            gaps = gaps - self.noise_errors * errors
        shares = gaps / self.ranges
        broken = (shares > self.rule.max_range_share) & (gaps / sds > self.rule.max_sd)
        if not broken.any():
            return None
        worst = int(np.argmax(shares * broken))
        return Gap(worst, float(shares[worst]), float(gaps[worst] / sds[worst]))

    def gaps(self, populations: Populations, first: int, second: int) -> tuple[Array, Array, Array]:
        """In each marker: the gap that drift leaves, the wider SD of the two, and the gap's standard error."""
        move = populations.means[second] - populations.means[first]
        gaps = _distance_outside(move, [np.zeros_like(move), -self.drift])
        sds = self._sds(populations, [first, second]).max(axis=0)
        return gaps, sds, sds * np.sqrt(1 / populations.events[first] + 1 / populations.events[second])

    def lies_inside(self, populations: Populations, piece: int, sibling: int, whole: int) -> bool:
        """Whether a cluster is part of `whole`, which is matched to another cluster of its own sample, `sibling`.

        The sibling shows where the population has moved to, so the piece may lie near either, or between them.
        The further the sibling has moved, the further the piece may have, unless populations adjoin.
        """
        means = populations.means
        undrifted = means[whole] - self.drift if piece > whole else means[whole] + self.drift
        gaps = _distance_outside(means[piece], [means[whole], undrifted, means[sibling]])
        each = self._sds(populations, [whole, sibling, piece])
        sds = np.maximum(each[0], each.mean(axis=0))  # a cut narrows the pieces, and a poor stain widens them
        limit = ADJOINING_INSIDE_SDS if self.adjoining else INSIDE_SDS
        limit += self.noise_errors / np.sqrt(populations.events[piece])
        if not self.adjoining:
            siblings_move = _distance_outside(means[sibling], [means[whole], undrifted]) / sds
            limit += min(siblings_move.max(), MOST_MOVE_SDS)
        return bool((gaps <= limit * sds).all())

    def default_limits(self, sds: Array) -> Array:
        """In each marker, the widest gap that the default rule allows, whatever rule is in force."""
        rule = RefusalRule()
        return np.maximum(rule.max_range_share * self.ranges, rule.max_sd * sds)

    def _gap_to_neighbours(self, sample: Populations) -> float:
        """The usual gap from a population to the nearest other of its sample, in multiples of the default limits."""
        nearest = []
        for probe in range(0, len(sample), -(-len(sample) // NEIGHBOUR_PROBES)):
            sds = np.sqrt(np.maximum(sample.variances, sample.variances[probe]))
            gaps = (np.abs(sample.means - sample.means[probe]) / self.default_limits(sds)).max(axis=1)
            nearest.append(np.delete(gaps, probe).min())
        return float(np.median(nearest))

    def _sds(self, populations: Populations, members: list[int]) -> Array:
        variances = populations.variances[members]
        if not self.as_published:
            events = populations.events[members, None]
            variances = (events * variances + BORROWED_EVENTS * self.usual_variances) / (events - 1 + BORROWED_EVENTS)
        return np.maximum(np.sqrt(variances), SD_FLOOR * self.ranges)


def make_rule(preset: str, max_range_share: float | None, max_sd: float | None) -> RefusalRule | None:
    given = {"max_range_share": max_range_share, "max_sd": max_sd}
    limits = {name: check_number(name, value, 0) for name, value in given.items() if value is not None}
    if check_choice("preset", preset, ("default", "paper")) == "paper" and not limits:
        return None
    return RefusalRule(**limits, tightens=not limits)


def marker_ranges(populations: Populations) -> Array:
    reach = RANGE_SDS * np.sqrt(populations.variances)
    ranges = (populations.means + reach).max(axis=0) - (populations.means - reach).min(axis=0)
    return np.where(ranges > 0, ranges, 1)


def _distance_outside(values: Array, bounds: list[Array]) -> Array:
    """How far each value lies outside the span of its bounds."""
    return np.abs(values - np.clip(values, np.min(bounds, axis=0), np.max(bounds, axis=0)))
