"""From a design table to a linear model: its units, its terms, and the effects that are asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, warn
from gpucyto.preprocess.design_roles import batch_column, design_column, meaning, some_of, subject_column, values_of
from gpucyto.stats.linear import Layout, is_estimable

FEWEST_SUBJECTS = 3  # in each condition
MOST_TERMS = 300
MOST_CODES = 8  # a covariate with no more whole numbers, each repeated, holds categories


@dataclass(frozen=True)
class Question:
    """What the user asks of a design."""

    by: str
    reference: object = None
    condition: object = None
    paired_by: str | None = None
    subject: str | None = None
    adjust: Sequence[str] = ()
    trend: bool = False
    differs_by: str | None = None


@dataclass(frozen=True, eq=False)
class Contrast:
    """A unit is a subject's samples in one condition, which are averaged."""

    by: str
    reference: str | None  # None for a trend
    samples: pd.DataFrame  # a row for each that takes part: its `unit` from 0, `subject`, `level` and `arm`
    layout: Layout = field(repr=False)
    sides: dict[str, tuple[Array, Array]] = field(repr=False)  # of each effect: which units stand on either side
    dropped: dict[str, str]  # the reason for each sample that does not take part
    description: str

    def __str__(self) -> str:
        return self.description

    @cached_property
    def units(self) -> pd.DataFrame:
        return self.samples.groupby("unit").first()

    @cached_property
    def levels(self) -> list[str]:
        """The reference first, or the numbers of a trend in their order."""
        names = self.samples["level"].unique().tolist()
        return sorted(names, key=lambda name: name != self.reference if self.reference else _number(name))

    def by_unit(self, values: Array) -> Array:
        """From a row for each of `samples`: each unit's mean, of the values that are not NaN."""
        if len(self.units) == len(values):
            return values[self.samples["unit"].to_numpy().argsort()]
        return pd.DataFrame(values).groupby(self.samples["unit"].to_numpy()).mean().to_numpy()


def make_contrast(
    design: pd.DataFrame, question: Question, fingerprints: pd.Series, dropped: dict[str, str]
) -> Contrast:
    """`dropped` has the samples that cannot take part, whatever the design says."""
    by = design_column(design, question.by)
    subject = _subject_column(design, question, by)
    arm = question.differs_by and design_column(design, question.differs_by)
    covariates = _covariates(design, question, (by, subject, arm))
    table = pd.DataFrame({name: values_of(design[name]) for name in filter(None, (by, arm, *covariates))})
    dropped = dict(dropped)
    for name, values in table.items():
        dropped |= {sample: f"no {name}" for sample in values.index[values.isna()] if sample not in dropped}
    table = table.drop(index=list(dropped))

    reference = None if question.trend else _reference(table[by], question.reference, by)
    if question.trend and (odd := [level for level in table[by].unique() if np.isnan(_number(level))]):
        raise InputError(f'A trend needs numbers, but {by} has "{odd[0]}".')
    if question.condition is not None:
        table = table[table[by].isin([reference, _level(table[by], question.condition, by)])]
    own_names = table.index.to_series()
    subjects = values_of(design[subject])[table.index].fillna(own_names) if subject else own_names
    samples = pd.DataFrame({"subject": subjects, "level": table[by], "arm": table[arm] if arm else ""})

    is_repeat = pd.concat(
        [fingerprints.reindex(samples.index).fillna(own_names), samples["level"]], axis=1
    ).duplicated()
    dropped |= dict.fromkeys(samples.index[is_repeat], "the events of another sample")
    samples = samples[~is_repeat]
    if question.paired_by:
        is_alone = samples.groupby("subject")["level"].transform("nunique") < 2
        dropped |= dict.fromkeys(samples.index[is_alone], f"no partner by {subject}")
        samples = samples[~is_alone]
        if samples["subject"].nunique() < FEWEST_SUBJECTS:
            raise InputError(
                f"Too few samples: a test needs at least {FEWEST_SUBJECTS} in each condition, but "
                f"{samples['subject'].nunique()} of {subject} are in both."
            )
    samples = samples.assign(unit=samples.groupby(["subject", "level", "arm"]).ngroup())

    units = samples.groupby("unit").first()
    terms, sides = _asked_terms(units, by, reference, arm)
    adjusted = {
        name: _covariate(table.loc[samples.index, name], samples, is_batch=name == batch_column(design))
        for name in covariates
    }
    adjusted = {name: columns for name, columns in adjusted.items() if columns.size}
    layout = _layout(terms, sides, adjusted, units, by, is_paired=bool(question.paired_by))
    for reason in dict.fromkeys(dropped.values()):
        warn(f"Left out, for having {reason}: {some_of([name for name in dropped if dropped[name] == reason])}.")
    description = _description(units, by, reference, subject, arm, list(adjusted))
    return Contrast(by, reference, samples, layout, sides, dropped, description)


def _subject_column(design: pd.DataFrame, question: Question, by: str) -> str | None:
    typed = question.paired_by or question.subject
    if typed is None:
        return subject_column(design.drop(columns=by))
    return None if str(typed).lower() == "none" else design_column(design, typed)


def _covariates(design: pd.DataFrame, question: Question, used: Sequence[str | None]) -> list[str]:
    typed = [name for name in question.adjust if name.lower() != "none"]
    batch = batch_column(design) if len(typed) == len(question.adjust) else None
    names = [*filter(None, [batch]), *(design_column(design, name) for name in typed)]
    return [name for name in dict.fromkeys(names) if name not in used]


def _reference(levels: pd.Series, typed: object, by: str) -> str:
    if typed is None:
        raise InputError(f"Give the reference, which is one of {some_of(list(levels.unique()))}. Or test a trend.")
    return _level(levels, typed, by)


def _level(levels: pd.Series, typed: object, by: str) -> str:
    names = list(levels.unique())
    same = [name for name in names if meaning(name) == meaning(typed)]
    equal = [name for name in names if _number(name) == _number(typed)]
    if same or len(equal) == 1:
        return str((same or equal)[0])
    raise InputError(f'No sample with events has the {by} "{typed}". They have {some_of(names)}.')


def _number(text: object) -> float:
    try:
        number = float(str(text).replace(",", "."))
    except ValueError:
        return np.nan
    return number if np.isfinite(number) else np.nan


def _asked_terms(
    units: pd.DataFrame, by: str, reference: str | None, arm: str | None
) -> tuple[dict[str, Array], dict[str, tuple[Array, Array]]]:
    """The columns of the model by name, and for those that are tested, the units on their two sides."""
    levels = units["level"].to_numpy()
    if reference is None:
        numbers = np.array(list(map(_number, levels)))
        terms = {f"per {by}": numbers - numbers.mean()}
        sides = {f"per {by}": (numbers <= numbers.mean(), numbers > numbers.mean())}
    else:
        terms = {level: (levels == level) * 1.0 for level in dict.fromkeys(levels) if level != reference}
        sides = {level: (levels == reference, levels == level) for level in terms}
    if not terms or not np.ptp(next(iter(terms.values()))):
        raise InputError(f"A comparison needs two values of {by}, but the samples have only one.")
    if arm:
        first, *others = sorted(units["arm"].unique())
        if not others:
            raise InputError(f"A comparison of changes needs two values of {arm}, but the samples have only {first}.")
        arms = {name: (units["arm"] == name).to_numpy() for name in (first, *others)}
        crossed = {f"{name}: {other} less {first}": (name, other) for name in terms for other in others}
        sides = {
            key: (sides[name][1] & arms[first], sides[name][1] & arms[other]) for key, (name, other) in crossed.items()
        }
        terms |= {key: terms[name] * arms[other] for key, (name, other) in crossed.items()}
        terms |= {f"{arm}\n{other}": arms[other] * 1.0 for other in others}

    counts = {name: [units["subject"][side].nunique() for side in both] for name, both in sides.items()}
    fewest = 2 if reference is None else FEWEST_SUBJECTS
    if all(min(own) < fewest for own in counts.values()):
        name, (in_reference, in_condition) = next(iter(counts.items()))
        raise InputError(
            f"Too few samples: a test needs at least {fewest} subjects in each condition, but {name} has "
            f"{in_condition} and {reference or 'the lower half'} has {in_reference}."
        )
    return terms, sides


def _covariate(values: pd.Series, samples: pd.DataFrame, *, is_batch: bool) -> Array:
    """Its columns in the model. A batch to each sample is only noise, and gets none."""
    numbers = values.map(_number)
    counts = values.value_counts()
    holds_codes = len(counts) <= MOST_CODES and counts.min() > 1 and (numbers % 1 == 0).all()
    if is_batch and counts.max() == 1:
        return np.empty(0)
    if is_batch or holds_codes or numbers.isna().any():
        columns = pd.get_dummies(values, drop_first=True, dtype=float)
    else:
        columns = ((numbers - numbers.mean()) / (numbers.std() or 1)).to_frame()
    return np.asarray(columns.groupby(samples["unit"]).mean())


def _layout(
    terms: dict[str, Array],
    sides: dict[str, tuple[Array, Array]],
    adjusted: dict[str, Array],
    units: pd.DataFrame,
    by: str,
    *,
    is_paired: bool,
) -> Layout:
    def layout(covariates: Sequence[str]) -> Layout:
        columns = np.column_stack([*terms.values(), *(adjusted[name] for name in covariates), np.ones(len(units))])
        if columns.shape[1] > MOST_TERMS:
            raise InputError(f"The model would have {columns.shape[1]:,} terms. The limit is {MOST_TERMS}.")
        tested = [list(terms).index(name) for name in sides]
        return Layout(columns, np.array(tested), pd.factorize(units["subject"])[0], is_paired)

    whole = layout(list(adjusted))
    if is_estimable(whole).any():
        return whole
    clashing = [name for name in adjusted if not is_estimable(layout([name])).any()] or list(adjusted)
    if not is_estimable(layout([])).any():
        raise InputError(f"The effect of {by} cannot be told from the differences between these subjects.")
    raise InputError(
        f"{by} is wholly confounded with {' and '.join(clashing)}, or they leave no samples to measure the noise by. "
        'So a difference may as well be theirs. To test it all the same, adjust for less: "none" leaves out the batch.'
    )


def _description(
    units: pd.DataFrame, by: str, reference: str | None, subject: str | None, arm: str | None, adjusted: list[str]
) -> str:
    others = some_of([level for level in units["level"].unique() if level != reference])
    asked = f"{others} against {reference} ({by})" if reference else f"The trend over {by}"
    if arm:
        asked += f", and how that differs by {arm}"
    sizes = units.groupby("subject").size()
    repeated = int((sizes > 1).sum())
    who = f"{len(sizes):,} subjects by {subject}" if subject else f"{len(sizes):,} samples, taken as independent"
    if repeated:
        who += (
            ", each compared with itself"
            if repeated == len(sizes)
            else f", {repeated:,} of them compared with themselves"
        )
    return f"{asked}; {who}" + (f"; adjusted for {', '.join(adjusted)}" if adjusted else "")
