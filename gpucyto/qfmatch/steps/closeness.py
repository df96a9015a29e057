"""The rule by which a match is refused. The published steps have none, so unrelated populations get matched."""

from dataclasses import dataclass

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import check_choice, check_number
from gpucyto.qfmatch.steps.populations import Populations

RANGE_SDS = 2  # a marker's range reaches this far beyond the outermost populations' means
SD_FLOOR = 0.01  # of the range, because a marker can be constant in a population


@dataclass(frozen=True)
class RefusalRule:
    """Two populations are too far apart if, in some marker, the gap between their means passes both limits.

    Neither limit serves alone. A tight population may move by many SDs and little of the range. Where a marker is
    the same in all populations, a small drift is much of its range.
    """

    max_range_share: float = 0.35
    max_sd: float = 2.5


@dataclass(frozen=True)
class Gap:
    marker: int
    range_share: float
    sds: float


def make_rule(preset: str, max_range_share: float | None, max_sd: float | None) -> RefusalRule | None:
    given = {"max_range_share": max_range_share, "max_sd": max_sd}
    limits = {name: check_number(name, value, 0) for name, value in given.items() if value is not None}
    if check_choice("preset", preset, ("default", "paper")) == "paper" and not limits:
        return None
    return RefusalRule(**limits)


def marker_ranges(populations: Populations) -> Array:
    reach = RANGE_SDS * np.sqrt(populations.variances)
    ranges = (populations.means + reach).max(axis=0) - (populations.means - reach).min(axis=0)
    return np.where(ranges > 0, ranges, 1)


def widest_gap(
    populations: Populations, first: int, second: int, ranges: Array, rule: RefusalRule | None
) -> Gap | None:
    """The worst of the markers that break the rule, if any does."""
    if rule is None:
        return None
    gaps = np.abs(populations.means[first] - populations.means[second])
    spread = np.maximum(np.sqrt(populations.variances[[first, second]].max(axis=0)), SD_FLOOR * ranges)
    shares = gaps / ranges
    sds = gaps / spread
    broken = (shares > rule.max_range_share) & (sds > rule.max_sd)
    worst = int(np.argmax(shares * broken))
    return Gap(worst, float(shares[worst]), float(sds[worst])) if broken.any() else None
