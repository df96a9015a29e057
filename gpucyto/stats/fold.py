"""Fold changes of each sample against its own reference, and the SPADE supplement's test of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_integer

LEAST_EVENTS = 10  # for a median that is compared with another
SMALLEST_TESTED = 4  # nodes; the supplement tests groups of more than 3


def fold_table(table: pd.DataFrame, references: pd.Series, totals: pd.Series, least_events: int) -> pd.DataFrame:
    """Differences of transformed medians, and ratios of shares. `table` has a row per sample and node or group.

    `totals` are the samples' events. A difference needs `least_events` on both sides, and a ratio on either.
    """
    key = table.columns[1]
    pairs = references[references != ""]
    medians = [column for column in table if column.startswith("median_")]
    by_sample = table.set_index("sample")[[key, "count", *medians]]
    own = by_sample.loc[list(pairs.index)].reset_index()
    reference = by_sample.loc[list(pairs)].reset_index()

    def shares(side: pd.DataFrame, other: pd.DataFrame) -> pd.Series:
        """No events count as half of one, which keeps the ratio finite, but never as more than the other side has."""
        events = side["sample"].map(totals.where(totals > 0))
        at_most = np.minimum(0.5 / events, other["count"] / other["sample"].map(totals))
        return (side["count"] / events).where(side["count"] > 0, at_most.where(at_most > 0))

    ratios = np.log2(shares(own, reference) / shares(reference, own))
    keys = own[["sample", key]].assign(
        reference=reference["sample"],
        count=own["count"],
        reference_count=reference["count"],
        log2_frequency_ratio=ratios.where(np.maximum(own["count"], reference["count"]) >= least_events),
    )
    folds = (own[medians] - reference[medians]).rename(columns=lambda name: name.replace("median_", "fold_", 1))
    folds.loc[np.minimum(own["count"], reference["count"]) < least_events] = np.nan
    return pd.concat([keys, folds], axis=1)


class GroupTest(NamedTuple):
    within: float
    shuffled: float
    p_value: float


def group_permutation_test(
    folds: pd.DataFrame, groups: pd.Series, *, permutations: int = 999, seed: int = 0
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
