"""Saying so when samples that were not aligned fall into batches."""

from dataclasses import replace

import pandas as pd

from gpucyto.errors import warn
from gpucyto.preprocess.design_roles import batch_column, condition_columns, some_of, values_of
from gpucyto.preprocess.recipe import Batch
from gpucyto.stats.drift import brightness, find_drift
from gpucyto.study.run import Run

FEWEST_SAMPLES = 4
KEYWORDS = {"date": ("$DATE",), "instrument": ("$CYT", "$CYTSN")}


def with_drift_flagged(run: Run, batch: Batch) -> Run:
    """The samples outside the largest batch get the flag."""
    names = run.counts.columns[run.counts.any()]
    if len(names) < FEWEST_SAMPLES or run.grouping is None or (run.design is not None and batch_column(run.design)):
        return run
    tree = run.fitted().tree
    table = run.statistics_of_groups()
    shifts = {
        name: brightness(table.medians_of(name), table.by_sample("count"), tree.background) for name in run.markers
    }
    groupings = {
        along: pd.Series(
            [" ".join(each.source.keywords.get(key, "") for key in keys) for each in batch.inputs], run.samples
        )[names]
        for along, keys in KEYWORDS.items()
    }
    drift = find_drift(pd.DataFrame(shifts, run.samples).loc[names], groupings, tree.marker_range)
    if drift is None or (not drift.along and _is_a_condition(drift.groups, run.design)):
        return run
    others = drift.groups.index[drift.groups != drift.groups.value_counts().idxmax()]
    warn(
        f"The samples seem to be of several batches{f', by their {drift.along}' if drift.along else ''}: "
        f"{some_of(list(others))} differ from the rest in {some_of(drift.markers)}. If they were stained or run apart, "
        'give a design table with a column "batch", or set align to "sample".'
    )
    flags = run.diagnostics["flags"].copy()
    flags[others] = (flags[others] + "; drifted").str.removeprefix("; ")
    return replace(run, diagnostics=run.diagnostics.assign(flags=flags))


def _is_a_condition(groups: pd.Series, design: pd.DataFrame | None) -> bool:
    columns = [] if design is None else [values_of(design[name]) for name in condition_columns(design)]
    return any(groups.groupby(column).nunique().max() == 1 for column in columns)
