"""Noticing batches that the design does not name, from how bright each marker is in the cells that have it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array

FEWEST_EVENTS = 10  # of a population in a sample
LEAST_SHIFT = 0.06  # of the markers' range: about 0.3 in arcsinh, or a third more signal
WITHIN_SDS = 3  # that the groups lie apart
FEWEST_MARKERS = 3  # a treatment may move one or two of the tree's markers


class Drift(NamedTuple):
    along: str  # what the samples were grouped by, or "" if only their values show it
    groups: pd.Series  # of each sample
    markers: list[str]


def brightness(medians: Array, counts: Array, background: float) -> Array:
    """One marker's shift in each sample from the median sample. Both tables are [sample, population]."""
    known = np.where(counts >= FEWEST_EVENTS, medians, np.nan)
    usual = pd.DataFrame(known).median().to_numpy()
    weights = np.isfinite(known) * np.nan_to_num(
        np.sqrt(counts.sum(axis=0)) * np.square(np.maximum(usual - background, 0))
    )
    return np.asarray(np.nansum((known - usual) * weights, axis=1) / np.maximum(weights.sum(axis=1), 1e-12))


def find_drift(shifts: pd.DataFrame, groupings: Mapping[str, pd.Series], marker_range: float) -> Drift | None:
    """`shifts` is [sample, marker]. If no grouping shows drift, the samples are split at their widest gap."""
    for along, groups in {**groupings, "": _two_sides(shifts)}.items():
        sizes = groups.value_counts()
        if (sizes >= 2).sum() < 2:
            continue
        repeated = groups[groups.map(sizes) >= 2]
        by_group = shifts.loc[repeated.index].groupby(repeated)
        gaps = by_group.mean().max() - by_group.mean().min()
        noise = np.sqrt(by_group.var().mean())
        has_drifted = (gaps > LEAST_SHIFT * marker_range) & (gaps > WITHIN_SDS * noise)
        if has_drifted.sum() >= FEWEST_MARKERS:
            return Drift(along, groups, gaps[has_drifted].sort_values(ascending=False).index.tolist())
    return None


def _two_sides(shifts: pd.DataFrame) -> pd.Series:
    """Along the first principal component."""
    centred = (shifts - shifts.mean()).to_numpy()
    places = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    ordered = np.sort(places)
    sizes = np.arange(1, len(ordered))
    return pd.Series(places > ordered[(np.diff(ordered) * np.minimum(sizes, sizes[::-1])).argmax()], shifts.index)
