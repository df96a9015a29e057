"""Fold changes of each sample against its own reference, and the SPADE supplement's test of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_integer
from gpucyto.options import Default
from gpucyto.stats.summary import Statistics

SMALLEST_TESTED = 4  # nodes; the supplement tests groups of more than 3


class Pairs(NamedTuple):
    """The places in a run of the samples that have a reference, and of those references."""

    own: Array
    reference: Array

    def folds(self, table: Statistics, marker: str, least_events: int) -> tuple[Array, Array]:
        """[pair, label]: the difference of the medians, and the events on the side that has fewer."""
        counts = table.by_sample("count")
        medians = table.medians_of(marker)
        events = np.minimum(counts[self.own], counts[self.reference])
        return np.where(events >= least_events, medians[self.own] - medians[self.reference], np.nan), events


def fold_table(table: Statistics, pairs: Pairs, totals: pd.Series, least_events: int) -> pd.DataFrame:
    """Differences of transformed medians, and ratios of shares. `table` has a row per sample and node or group.

    `totals` are the samples' events. A difference needs `least_events` on both sides, and a ratio on either.
    """
    counts = table.by_sample("count")
    events = totals.where(totals > 0).to_numpy()[:, None]

    def shares(side: Array, other: Array) -> Array:
        """No events count as half of one, which keeps the ratio finite, but never as more than the other side has."""
        at_most = np.minimum(0.5 / events[side], counts[other] / events[other])
        return np.where(counts[side] > 0, counts[side] / events[side], np.where(at_most > 0, at_most, np.nan))

    ratios = np.log2(shares(pairs.own, pairs.reference) / shares(pairs.reference, pairs.own))
    larger = np.maximum(counts[pairs.own], counts[pairs.reference])
    key = table.held.columns[1]
    columns = {
        "sample": table.by_sample("sample")[pairs.own],
        key: table.by_sample(key)[pairs.own],
        "reference": table.by_sample("sample")[pairs.reference],
        "count": counts[pairs.own],
        "reference_count": counts[pairs.reference],
        "log2_frequency_ratio": np.where(larger >= least_events, ratios, np.nan),
    }
    for marker in table.medians:
        columns[f"fold_{marker}"] = pairs.folds(table, marker, least_events)[0]
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


class GroupTest(NamedTuple):
    within: float
    shuffled: float
    p_value: float


def group_permutation_test(
    folds: pd.DataFrame, groups: pd.Series, *, permutations: int = 999, seed: int = Default.seed
) -> GroupTest:
    """Test whether fold changes vary less within groups of nodes than by chance (SPADE's supplement, section S6).

    Parameters
    ----------
    folds
        A table of fold changes by node. Leave out the markers that built the tree, to test it on the others.
    groups
        Each node's group. Groups of fewer than four nodes are left out.
    permutations
        How many times the nodes are shuffled among the groups.
    seed
        Of the shuffling.

    Returns
    -------
    within : float
        The mean SD of fold changes among the nodes of a group.
    shuffled : float
        The same with the nodes shuffled, averaged over the permutations.
    p_value : float
        The share of permutations that vary as little as the groups do.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=2, events=5000)
    >>> result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=50, design=batch.design, groups=5)
    >>> test = gc.group_permutation_test(result.fold_changes()[["sample", "node", "fold_pS6"]], result.groups)
    >>> test.p_value < 0.05
    True
    """
    permutations = check_integer("permutations", permutations, 1, 1_000_000)
    groups = groups[groups.map(groups.value_counts()) >= SMALLEST_TESTED]
    if groups.nunique() < 2 or folds.empty:
        raise InputError(f"The test needs fold changes, and two groups of at least {SMALLEST_TESTED} nodes.")
    columns = [column for column in folds if column.startswith("fold_")]
    by_node = folds.pivot(index="node", columns="sample", values=columns).reindex(groups.index).to_numpy(float)
    present = np.isfinite(by_node).astype(float)
    values = np.nan_to_num(by_node)

    def mean_sd(members: Array) -> float:
        """`members` has a row per group, with a 1 for each of its nodes."""
        sizes = members @ present
        some = sizes > 1
        sums = (members @ values)[some]
        squares = (members @ values**2)[some]
        variances = np.maximum(squares - sums**2 / sizes[some], 0) / (sizes[some] - 1)
        return float(np.sqrt(variances).mean())

    members = pd.get_dummies(groups).to_numpy(float).T
    within = mean_sd(members)
    rng = np.random.default_rng(seed)
    chance = np.array([mean_sd(members[:, rng.random(len(groups)).argsort()]) for _ in range(permutations)])
    return GroupTest(within, float(chance.mean()), (1 + int((chance <= within).sum())) / (1 + permutations))
