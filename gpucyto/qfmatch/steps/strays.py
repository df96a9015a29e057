"""Stray events: the odd one that lies very far from all the others, such as a saturated or corrupt reading.

One such event would stretch a marker's range, its cluster's SD and the largest distance between two bins. So it is
pulled in to the edge of the sample's bulk, which is all but the outermost 0.1% at each end of each marker. It still
counts as an event. All other events keep their values.
"""

import numpy as np

from gpucyto.engine.arrays import Array, reduce_columns

TAIL_SHARE = 0.001
# How far beyond the bulk an event is stray, in widths of the bulk in its widest marker. For a normal sample that is
# 15 SDs from the mean, so the events that the paper's tables move by 10 SDs are not stray.
STRAY_WIDTHS = 2
FEWEST_EVENTS = 20  # a smaller sample has no bulk to judge by
GLANCE_EVENTS = 1000
GLANCE_TAIL_SHARE = 0.02  # so much more than TAIL_SHARE that a glance's bulk lies inside the true one


def pull_in_strays(points: Array, codes: Array | None = None) -> Array:
    """The events with their strays pulled in, or the very same array if there are none.

    `codes` has each event's cluster, or 0. A cluster that lies mostly far out is a rare population, and is left there.
    """
    if len(points) < FEWEST_EVENTS:
        return points
    least, most = extremes(points)
    glance = points[:: max(1, len(points) // GLANCE_EVENTS)]
    low, high, reach = _bulk(glance, GLANCE_TAIL_SHARE)
    if (least >= low - reach).all() and (most <= high + reach).all():
        return points

    low, high, reach = _bulk(points, TAIL_SHARE)
    is_stray = ((points < low - reach) | (points > high + reach)).any(axis=1)
    if codes is not None:
        is_far_out = 2 * np.bincount(codes, is_stray) > np.bincount(codes)
        is_far_out[0] = False
        is_stray &= ~is_far_out[codes]
    if not reach or not is_stray.any():
        return points
    pulled = points.copy()
    pulled[is_stray] = np.clip(points[is_stray], low, high)
    return pulled


def extremes(points: Array) -> tuple[Array, Array]:
    """Each marker's least and greatest value."""
    return reduce_columns(np.minimum, points), reduce_columns(np.maximum, points)


def _bulk(points: Array, tail_share: float) -> tuple[Array, Array, float]:
    """The bulk's low and high edge in each marker, and how far beyond them an event is stray."""
    tail = max(1, int(tail_share * len(points)))
    places = [tail, len(points) - 1 - tail]
    low, high = np.transpose([np.sort(column)[places] for column in points.T]).astype(np.float64)
    return low, high, STRAY_WIDTHS * float((high - low).max())
