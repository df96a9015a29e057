"""Which samples are aligned together, from the `align` option and the design."""

from typing import NamedTuple, get_args

import pandas as pd

from gpucyto.errors import InputError, check_choice, warn
from gpucyto.options import AlignName
from gpucyto.preprocess.design_roles import are_controls, batch_column, condition_columns, some_of, values_of
from gpucyto.preprocess.recipe import Batch


class Plan(NamedTuple):
    by: str  # "batch", "sample" or "none"
    units: dict[str, list[str]]  # the samples that share a set of curves, by the name of their batch or their own
    controls: frozenset[str] = frozenset()  # if each unit has some, they alone are looked at


NO_ALIGNMENT = Plan("none", {})


def plan_alignment(batch: Batch, design: pd.DataFrame | None, align: AlignName, trees_own: str | None = None) -> Plan:
    """`trees_own` is how a saved tree's samples were aligned, if these are to join one."""
    names = list(batch.with_events().names)
    column = None if design is None else batch_column(design)
    by = check_choice("align", align, get_args(AlignName))
    if align == "auto":
        by = "batch" if column and trees_own != "sample" else trees_own or "none"
    if by != "batch":
        return Plan(by, {name: [name] for name in names}) if by == "sample" else NO_ALIGNMENT
    if design is None or column is None:
        if trees_own is None:
            raise InputError('To align batches, the design table needs a column "batch". Or align each sample.')
        return Plan(by, {"later samples": names})

    batches = values_of(design[column])[names]
    if batches.isna().any():
        warn(f"Not aligned, for having no {column}: {some_of(list(batches.index[batches.isna()]))}.")
    is_control = are_controls(design)[names]
    has_controls = bool(is_control.groupby(batches).any().all())
    if align == "auto" and trees_own is None and not has_controls:
        batches = _without_confounded(batches, design.loc[names])
    units = {str(name): list(members) for name, members in batches.groupby(batches).groups.items()}
    if len(units) < (1 if trees_own else 2):
        return NO_ALIGNMENT
    return Plan(by, units, frozenset(is_control.index[is_control] if has_controls else ()))


def _without_confounded(batches: pd.Series, design: pd.DataFrame) -> pd.Series:
    """Without the batches of a condition that shares none with another. Aligning those would erase it."""
    for column in condition_columns(design):
        has = pd.crosstab(batches, values_of(design[column])) > 0
        is_alone = ~has[has.sum(axis=1) > 1].any()
        confounded = has.index[has.loc[:, is_alone].any(axis=1)]
        if len(confounded) and len(has) > 1:
            which = "The batches are" if len(confounded) == len(has) else f"Batch {some_of(list(confounded))} is"
            warn(
                f"{which} not aligned: {column} is wholly confounded with {batches.name}, so aligning would erase its "
                'effect on the markers. To align all the same, set align to "batch".'
            )
            batches = batches.mask(batches.isin(confounded))
    return batches
