"""Tests of shares and of medians. The unit is the subject, never the cell.

A value counts for less if it rests on few events. Shares are tested as log2(share + c). A pseudo-count for each sample
would make rare populations look commoner in small files, so c is one share for all: half an event of a usual file, and
more where the conditions differ in the size of their files, so that the logarithm's bias stays under the standard
error. The part of that bias that comes from counting is taken out. No variance is taken to be less than that of
counting, which a few files that all lack a population would claim.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.stats.contrast import FEWEST_SUBJECTS, Contrast
from gpucyto.stats.linear import Estimates, Fit, estimates, fit

HALF_WEIGHT_EVENTS = 50  # the median of so many is about as noisy as samples differ
LEAST_SPREAD = 0.01  # the variance of log2 shares between samples, beyond counting, is taken to be at least this
FEW_CELLS = 10
FEWEST_IN_FAMILY = 8  # a marker that is tested in fewer populations borrows from all markers


def share_table(
    counts: Array, events: Array, rows: pd.DataFrame, contrast: Contrast, totals: Array | None = None
) -> pd.DataFrame:
    """`counts` and the `events` that they are shares of are [sample, test], with NaN for too few.

    `rows` names the tests. With the samples' `totals`, numbers of cells are tested in place of shares.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of the tests that have no values
        shares = counts / events
        rarities = contrast.by_unit(1 / events)
        usual = np.nansum(counts, axis=0) / np.nansum(events, axis=0)
        by_side = [np.nanmean(rarities[side], axis=0) for both in contrast.sides.values() for side in both]
        rarity = np.nanmean(rarities, axis=0)
        unevenness = np.square((np.nanmax(by_side, axis=0) - np.nanmin(by_side, axis=0)) / (2 * rarity))
        offsets = rarity * np.maximum(0.5, len(rarities) * unevenness)
        biases, counting = _counting_noise(usual, events, offsets)
        logs = np.log2(shares + offsets) - biases
        values = contrast.by_unit(logs + (0 if totals is None else np.log2(totals)[:, None]))
        counting = contrast.by_unit(counting) / np.bincount(contrast.samples["unit"])[:, None]

        within, between = fit(contrast.layout, values, np.ones(len(values))).variances[:, 0]
        plain = np.where(np.isnan(within), between, within)
        spread = np.fmax(np.nanmean(plain - np.nanmean(counting, axis=0)), LEAST_SPREAD)
        weights = 1 / (spread + counting)
        fits = [fit(contrast.layout, values[:, [test]], weights[:, test]) for test in range(len(rows))]
        least = np.nanmean(weights * counting, axis=0)
    found = estimates(Fit(*np.concatenate(fits, axis=-1)), np.zeros(len(rows)), least)
    found = Estimates(*np.where(usual > 0, found, np.nan))
    return _table(rows, found, contrast.by_unit(100 * shares), "percent", contrast)


def _counting_noise(shares: Array, events: Array, offsets: Array) -> tuple[Array, Array]:
    """[sample, test]: the bias and the variance that counting alone gives to log2(share + offset).

    They are summed over Poisson's distribution where few cells are expected, and follow from the slope elsewhere.
    """
    variances = shares * (1 - shares) / events / np.square((shares + offsets) * np.log(2))
    biases = -variances * np.log(2) / 2
    means, lifts = shares * events, offsets * events
    are_few = means < FEW_CELLS
    means, lifts = means[are_few], lifts[are_few]
    chances = np.exp(-means)
    first, second = np.zeros((2, len(means)))
    for count in range(4 * FEW_CELLS):
        errors = np.log2((count + lifts) / (means + lifts))
        first += chances * errors
        second += chances * np.square(errors)
        chances *= means / (count + 1)
    biases[are_few], variances[are_few] = first, second - np.square(first)
    return biases, variances


def marker_table(
    medians: Array, counts: Array, rows: pd.Index, markers: Sequence[str], contrast: Contrast
) -> pd.DataFrame:
    """`medians` is [sample, row, marker], with NaN for too few events, and `counts` is [sample, row]."""
    values = contrast.by_unit(medians.reshape(len(medians), -1))
    weights = 1 / (1 + HALF_WEIGHT_EVENTS / np.maximum(contrast.by_unit(counts), 1))
    by_row = values.reshape(len(values), len(rows), -1)
    fits = [fit(contrast.layout, by_row[:, row], weights[:, row]) for row in range(len(rows))]
    families = np.tile(np.arange(len(markers)), len(rows)) * (len(rows) >= FEWEST_IN_FAMILY)
    found = estimates(Fit(*np.concatenate(fits, axis=-1)), families)
    names = pd.DataFrame(
        {rows.name: rows.repeat(len(markers)), "marker": np.tile(np.array(markers, object), len(rows))}
    )
    return _table(names, found, values, "median", contrast)


def _table(rows: pd.DataFrame, found: Estimates, values: Array, what: str, contrast: Contrast) -> pd.DataFrame:
    """A part for each effect. `values` is [unit, test]."""
    subjects = contrast.layout.subjects
    starts = np.flatnonzero(np.diff(subjects, prepend=-1))
    is_known = np.isfinite(values)
    filled = np.where(is_known, values, 0)
    if contrast.layout.is_paired:
        is_known &= np.add.reduceat(is_known, starts, dtype=np.int32)[subjects] > 1
    parts = []
    for at, (name, sides) in enumerate(contrast.sides.items()):
        part = rows.assign(condition=name, **{column: each[at] for column, each in found._asdict().items()}, q=np.nan)
        sizes = {}
        for title, side in zip(("reference", "condition"), sides, strict=True):
            known = is_known[side]
            units = known.sum(axis=0)
            part[f"{what}_{title}"] = (filled[side] * known).sum(axis=0, dtype=np.float64) / np.where(
                units, units, np.nan
            )
            firsts = np.flatnonzero(np.diff(subjects[side], prepend=-1))
            sizes[f"n_{title}"] = (
                units if len(firsts) == len(known) else np.logical_or.reduceat(known, firsts).sum(axis=0)
            )
        part = part.assign(**sizes)
        fewest = FEWEST_SUBJECTS if contrast.reference else 2
        part.loc[np.minimum(*sizes.values()) < fewest, ["low", "high", "p"]] = np.nan
        parts.append(part)
    table = pd.concat(parts, ignore_index=True)
    return table.assign(q=_q_values(table["p"].to_numpy()))


def _q_values(p: Array) -> Array:
    """Benjamini and Hochberg's, among the tests that could be made."""
    from scipy.stats import false_discovery_control

    q = np.full(len(p), np.nan)
    is_tested = np.isfinite(p)
    q[is_tested] = false_discovery_control(p[is_tested])
    return q
