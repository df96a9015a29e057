"""Tests of abundance and of marker medians between two conditions. The unit is the sample, never the cell.

Each is a t test: Welch's, or the paired one. Shares are tested as log(share + c). A pseudo-count for each sample would
make rare populations look commoner in small files, so c is one share for all. It grows with the number of samples,
which keeps the bias of the logarithm well under the standard error.

Where a few small files all happen to lack a rare population, their variance is 0, and a t test would be sure of a
difference. So a change in abundance must also exceed the noise of counting, and its p is the larger of the two.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.stats.contrast import FEWEST_UNITS, Contrast


def abundance_table(counts: pd.DataFrame, events: Array, contrast: Contrast) -> pd.DataFrame:
    """A row for each row of `counts`, whose columns are the contrast's samples. `events` are those samples' totals."""
    from scipy.stats import norm

    shares = counts.to_numpy().T / events[:, None]
    offset = len(events) * np.mean(1 / events)
    logs = contrast.by_unit(np.log(shares + offset))
    reference, condition = (side.mean(axis=0) for side in logs)

    usual = counts.to_numpy().sum(axis=1) / events.sum()
    per_event = sum(side.mean() / len(side) for side in contrast.by_unit(1 / events[:, None]))
    counting_error = np.sqrt(usual * (1 - usual) * per_event) / (usual + offset)
    with np.errstate(divide="ignore", invalid="ignore"):
        p = np.maximum(_t_test(*logs, contrast), 2 * norm.sf(np.abs(condition - reference) / counting_error))

    half_an_event = 0.5 / events.sum()  # keeps the ratio finite
    ratio = (np.exp(condition) - offset + half_an_event) / (np.exp(reference) - offset + half_an_event)
    percents = [100 * side.mean(axis=0) for side in contrast.by_unit(shares)]
    table = {
        counts.index.name: counts.index,
        "effect": np.where(usual > 0, np.log2(ratio), np.nan),
        "p": p,
        "q": _q_values(p),
        "percent_reference": percents[0],
        "percent_condition": percents[1],
    }
    return pd.DataFrame(table)


def marker_table(medians: Array, rows: pd.Index, markers: Sequence[str], contrast: Contrast) -> pd.DataFrame:
    """A row for each of `rows` and each marker. `medians` is [sample, row, marker], with NaN for too few events."""
    reference, condition = contrast.by_unit(medians.reshape(len(medians), -1))
    if contrast.paired_by:
        is_incomplete = np.isnan(reference + condition)
        reference = np.where(is_incomplete, np.nan, reference)
        condition = np.where(is_incomplete, np.nan, condition)
    p = _t_test(reference, condition, contrast)
    reference_mean, _, reference_units = _moments(reference)
    condition_mean, _, condition_units = _moments(condition)
    table = {
        rows.name: rows.repeat(len(markers)),
        "marker": np.tile(np.array(markers, object), len(rows)),
        "effect": condition_mean - reference_mean,
        "p": p,
        "q": _q_values(p),
        "median_reference": reference_mean,
        "median_condition": condition_mean,
        "n_reference": reference_units,
        "n_condition": condition_units,
    }
    return pd.DataFrame(table)


def _t_test(reference: Array, condition: Array, contrast: Contrast) -> Array:
    """The p of each column, or NaN if it has too few units or does not vary at all."""
    from scipy.stats import mstats, ttest_ind_from_stats

    if not reference.size:
        return np.empty(0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of the columns that get NaN
        if contrast.paired_by:
            changes = condition - reference
            _, sds, units = _moments(changes)
            p = np.ma.filled(mstats.ttest_1samp(np.ma.masked_invalid(changes), 0).pvalue, np.nan)
        else:
            first = _moments(reference)
            second = _moments(condition)
            p = ttest_ind_from_stats(*first, *second, equal_var=False).pvalue
            sds = first[1] + second[1]
            units = np.minimum(first[2], second[2])
    return np.where((units >= FEWEST_UNITS) & (sds > 1e-12), p, np.nan)


def _moments(values: Array) -> tuple[Array, Array, Array]:
    """Each column's mean, SD and number of values, without NaN."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1), np.isfinite(values).sum(axis=0)


def _q_values(p: Array) -> Array:
    """Benjamini and Hochberg's, among the tests that could be made."""
    from scipy.stats import false_discovery_control

    q = np.full(len(p), np.nan)
    is_tested = np.isfinite(p)
    q[is_tested] = false_discovery_control(p[is_tested])
    return q
