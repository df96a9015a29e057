"""One linear model for all designs, with variances that borrow from each other (Smyth 2004).

A subject's values are not independent, so each test is split in two: the differences within subjects, and the means of
the subjects. Each part is a weighted least-squares fit with its own noise. A paired study has its effect only in the
first part, and a study of separate groups only in the second. Where both have it, as when some subjects lack a partner,
the two estimates are averaged by their precision (Yates 1940), with Meier's (1953) allowance for estimated weights.
"""

from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array

TINY = 1e-9
MOST_BORROWED = 10  # degrees of freedom: a cytometry study has few tests, and they share their cells
FEWEST_LENDERS = 3


class Layout(NamedTuple):
    columns: Array  # [unit, term]
    tested: Array  # the places of the terms whose effects are asked for
    subjects: Array  # of each unit, from 0 and in order
    is_paired: bool  # whether only differences within subjects count


class Fit(NamedTuple):
    """Each is [part, effect, test], where the parts are within and between subjects. NaN is not known."""

    effects: Array
    scales: Array  # the variance of an effect, for a noise of 1
    variances: Array  # of the noise
    freedom: Array  # the degrees of freedom of that


class Estimates(NamedTuple):
    """Each is [effect, test]. `low` and `high` are the 95% confidence interval."""

    effect: Array
    low: Array
    high: Array
    p: Array


def is_estimable(layout: Layout) -> Array:
    """For each tested term, whether either part can tell its effect and its noise."""
    units = len(layout.subjects)
    found = fit(layout, np.zeros((units, 1)), np.ones(units))
    return np.asarray((np.isfinite(found.scales) & (found.freedom > 0)).any(axis=(0, 2)))


def fit(layout: Layout, values: Array, weights: Array) -> Fit:
    """`values` is [unit, test], with NaN where one is not known. `weights` are the units' precisions."""
    found = np.full((len(Fit._fields), 2, len(layout.tested), values.shape[1]), np.nan)
    is_known = np.isfinite(values)
    patterns: dict[bytes, list[int]] = {}
    for test, known in enumerate(np.ascontiguousarray(is_known.T)):
        patterns.setdefault(known.tobytes(), []).append(test)
    for tests in patterns.values():
        units = np.flatnonzero(is_known[:, tests[0]])
        if not len(units):
            continue
        table = np.hstack([layout.columns[units], values[units][:, tests]])
        own = weights[units, None]
        starts = np.flatnonzero(np.diff(layout.subjects[units], prepend=-1))
        sizes = np.diff(starts, append=len(units))
        totals = np.add.reduceat(own, starts)
        means = np.add.reduceat(table * own, starts) / totals if len(starts) < len(units) else table
        if len(starts) < len(units):
            within = (table - means.repeat(sizes, axis=0)) * np.sqrt(own)
            found[:, 0][..., tests] = _least_squares(within, layout, len(units) - len(starts))
        if not layout.is_paired:  # a subject's mean is mostly the subject, however many units it has
            between = means * np.sqrt(totals / sizes[:, None])
            found[:, 1][..., tests] = _least_squares(between, layout, len(starts))
            if np.ptp(sizes):
                found[2, 1][:, tests] += _noise_of_few_units(between, layout, sizes, *found[2][:, :, tests])
    return Fit(*found)


def _least_squares(table: Array, layout: Layout, rows: int) -> Array:
    """The table has the model's columns and then the tests'. `rows` is how many of its rows are independent."""
    columns, values = np.split(table, [layout.columns.shape[1]], axis=1)
    lengths, directions = np.linalg.eigh(columns.T @ columns)
    is_real = lengths > TINY * max(lengths.max(), 1)
    basis = directions[:, is_real]
    inverse = (basis / lengths[is_real]) @ basis.T
    coefficients = inverse @ (columns.T @ values)
    freedom = rows - is_real.sum()
    residuals = values - columns @ coefficients
    variances = np.einsum("ij,ij->j", residuals, residuals) / freedom if freedom > 0 else np.nan
    is_told_apart = np.square(basis[layout.tested]).sum(axis=1) > 1 - 1e-6
    scales = np.where(is_told_apart, inverse.diagonal()[layout.tested], np.nan)[:, None]
    return np.array(np.broadcast_arrays(coefficients[layout.tested] + 0 * scales, scales, variances, freedom))


def _noise_of_few_units(table: Array, layout: Layout, sizes: Array, within: Array, between: Array) -> Array:
    """[effect, test]: what to add to the variance between subjects, where an effect rests on those with few units.

    A subject's mean has 1 / size of the noise within. The residuals and an effect each average that in their own way.
    """
    columns = table[:, : layout.columns.shape[1]]
    solver = np.linalg.pinv(columns)
    of_residuals = np.maximum(1 - np.einsum("ij,ji->i", columns, solver), TINY)
    of_effects = np.square(solver[layout.tested]) + TINY**2
    in_residuals = np.average(1 / sizes, weights=of_residuals)
    in_effects = of_effects @ (1 / sizes) / of_effects.sum(axis=1)
    return np.fmin(within, between / in_residuals) * (in_effects - in_residuals)[:, None]


def estimates(found: Fit, families: Array, least_variances: Array | float = 0) -> Estimates:
    """Tests of one family, such as a marker, lend each other their variances. None is taken below the least."""
    from scipy.special import stdtr, stdtrit

    variances = np.where(found.variances > TINY**2, found.variances, np.nan)
    freedom = found.freedom.copy()
    for part in (0, 1):
        for family in np.unique(families):
            own = np.flatnonzero(families == family)
            prior, borrowed = _prior(variances[part, 0, own], freedom[part, 0, own])
            shrunk = (borrowed * prior + freedom[part][:, own] * variances[part][:, own]) / (
                borrowed + freedom[part][:, own]
            )
            variances[part][:, own] = shrunk
            freedom[part][:, own] += borrowed

    with np.errstate(invalid="ignore", divide="ignore"):
        precisions = np.nan_to_num(1 / (found.scales * np.maximum(variances, least_variances)))
        shares = precisions / precisions.sum(axis=0)
        freedom = np.where(precisions > 0, freedom, np.inf)
        effect = (np.nan_to_num(found.effects) * shares).sum(axis=0)
        error = np.sqrt((1 + 4 * (shares * (1 - shares) / freedom).sum(axis=0)) / precisions.sum(axis=0))
        combined = 1 / (np.square(shares) / freedom).sum(axis=0)  # Satterthwaite's degrees of freedom
        reach = stdtrit(combined, 0.975) * error
        p = 2 * stdtr(combined, -np.abs(effect) / error)
    untested = np.where(np.isnan(found.effects[0]), found.effects[1], found.effects[0])
    return Estimates(np.where(np.isnan(effect), untested, effect), effect - reach, effect + reach, p)


def _prior(variances: Array, freedom: Array) -> tuple[float, float]:
    """The variance that tests have in common, and its degrees of freedom, from the moments of their logarithms."""
    from scipy.optimize import brentq
    from scipy.special import digamma, polygamma

    halves = freedom[np.isfinite(variances)] / 2
    if len(halves) < FEWEST_LENDERS:
        return 0.0, 0.0
    logs = np.log(variances[np.isfinite(variances)]) - digamma(halves) + np.log(halves)
    excess = logs.var(ddof=1) - polygamma(1, halves).mean()
    half = MOST_BORROWED / 2
    if excess > polygamma(1, half):
        half = brentq(lambda half: polygamma(1, half) - excess, 1e-6, half)
    return float(np.exp(logs.mean() + digamma(half) - np.log(half))), float(
        min(2 * half, 2 * halves.sum() - 2 * halves.max())
    )
