"""Which samples a comparison sets against which, from a design table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, warn
from gpucyto.io.tables import MISSING
from gpucyto.preprocess.design_roles import design_column, meaning, one_spelling, some_of
from gpucyto.preprocess.names.describe import simple

FEWEST_UNITS = 3  # samples in each condition, or pairs
UNEVEN_BATCHES = 0.05  # the p value under which a condition's spread over the batches is worth a warning


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two conditions. A unit is a sample or, when they are paired, a subject's samples in one condition."""

    by: str
    reference: str
    condition: str
    paired_by: str | None
    samples: pd.DataFrame  # a row per sample that takes part: its `side` (0 for the reference) and its `unit`

    def __str__(self) -> str:
        reference, condition = self.samples.groupby("side")["unit"].nunique()
        units = f"{condition} pairs by {self.paired_by}" if self.paired_by else f"{condition} and {reference} samples"
        return f"{self.condition} against {self.reference} ({self.by}; {units})"

    def by_unit(self, values: Array) -> tuple[Array, Array]:
        """From a row for each of `samples`, a row for each unit of the reference and of the condition.

        A unit has the mean of its samples' values that are not NaN. Paired units are in the same order.
        """
        sides = []
        for side in (0, 1):
            is_own = (self.samples["side"] == side).to_numpy()
            means = pd.DataFrame(values[is_own]).groupby(self.samples["unit"].to_numpy()[is_own]).mean()
            sides.append(means.to_numpy(np.float64))
        return sides[0], sides[1]


def make_contrast(
    design: pd.DataFrame, by: str, reference: object, condition: object, paired_by: str | None
) -> Contrast:
    """`design` has a row for each sample that has events."""
    by = design_column(design, by)
    conditions = one_spelling(design[by])
    reference = _level(conditions, reference, by)
    others = [level for level in conditions.unique() if level.lower() not in MISSING and level != reference]
    if condition is not None:
        others = [level for level in [_level(conditions, condition, by)] if level != reference]
    if len(others) != 1:
        advice = f"Choose one of {some_of(others)} with condition (--condition)." if others else "It needs two."
        raise InputError(f"A comparison takes one condition besides {reference}, but {by} has {len(others)}. {advice}")

    sides = conditions.map({reference: 0, others[0]: 1}).dropna().astype(int)
    if paired_by is not None:
        paired_by = design_column(design, paired_by)
    units = sides.index.to_series() if paired_by is None else _subjects(one_spelling(design[paired_by]), sides)
    contrast = Contrast(by, reference, others[0], paired_by, pd.DataFrame({"side": sides[units.index], "unit": units}))
    _check_size(contrast)
    _check_batches(contrast, design)
    return contrast


def without_repeats(design: pd.DataFrame, by: str, fingerprints: pd.Series) -> pd.DataFrame:
    """The same events count once in a condition."""
    conditions = one_spelling(design[design_column(design, by)])
    is_repeat = pd.concat([fingerprints[design.index], conditions], axis=1).duplicated()
    if is_repeat.any():
        warn(f"Left out, for having the events of another sample: {some_of(list(design.index[is_repeat]))}.")
    return design[~is_repeat]


def _level(conditions: pd.Series, typed: object, by: str) -> str:
    levels = [level for level in conditions.unique() if level]
    same = [level for level in levels if meaning(level) == meaning(typed)]
    numbers = pd.to_numeric(pd.Series([typed, *levels], dtype=str).str.replace(",", "."), errors="coerce")
    equal = [level for level, number in zip(levels, numbers[1:], strict=True) if number == numbers[0]]
    if same or len(equal) == 1:
        return str((same or equal)[0])
    raise InputError(f'No sample with events has the {by} "{typed}". They have {some_of(levels)}.')


def _subjects(subjects: pd.Series, sides: pd.Series) -> pd.Series:
    """The subject of each sample whose subject is in both conditions."""
    subjects = subjects[sides.index]
    is_paired = (sides.groupby(subjects).transform("nunique") == 2) & ~subjects.str.lower().isin(MISSING)
    if is_paired.any() and not is_paired.all():
        warn(f"Left out, for having no partner by {subjects.name}: {some_of(list(subjects.index[~is_paired]))}.")
    return subjects[is_paired]


def _check_size(contrast: Contrast) -> None:
    sizes = contrast.samples.groupby("side")["unit"].nunique().reindex([0, 1], fill_value=0)
    if sizes.min() >= FEWEST_UNITS:
        return
    has = f"{contrast.condition} has {sizes[1]} and {contrast.reference} has {sizes[0]}"
    if contrast.paired_by:
        has = f"{sizes[0]} of {contrast.paired_by} are in both"
    raise InputError(f"Too few samples: a test needs at least {FEWEST_UNITS} in each condition, but {has}.")


def _check_batches(contrast: Contrast, design: pd.DataFrame) -> None:
    from scipy.stats import chi2_contingency

    for column in design:
        if simple(column) not in ("batch", "batchid") or column == contrast.by:
            continue
        batches = one_spelling(design[column])[contrast.samples.index]
        table = pd.crosstab(batches, contrast.samples["side"]).drop("", errors="ignore").to_numpy()
        if len(table) < 2 or table.shape[1] < 2 or table.sum(axis=1).max() == 1:  # a batch to each sample is only noise
            continue
        if not table.all(axis=1).any():
            raise InputError(
                f"{contrast.by} is wholly confounded with {column}: no batch has both {contrast.condition} and "
                f"{contrast.reference}, so a difference between them may as well be one between batches. "
                "To test it all the same, give a design table without that column."
            )
        if chi2_contingency(table).pvalue < UNEVEN_BATCHES:
            warn(f"{contrast.by} is spread unevenly over {column}, and the tests do not allow for batches.")
