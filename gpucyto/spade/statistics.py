"""Step 6: each node's count, and the median, mean and CV of every marker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.engine.threads import thread_map

STATISTICS = ("median", "raw_median", "mean", "cv")


@dataclass(frozen=True, eq=False)
class Summary:
    counts: Array  # [label]
    values: Array  # float32 [statistic, label, marker], NaN where a label has no events


def summarise(
    linear: Array, columns: Sequence[int], labels: Array, k: int, transform: Callable[[Array], Array]
) -> Summary:
    """Statistics of some columns for the labels 1 to k. `transform` must be increasing in each column.

    Raw medians are on the linear scale, and the rest on the transformed one. Values that are not finite are left out.
    """
    counts = np.bincount(labels, minlength=k + 1)
    order, stops = np.argsort(labels.astype(np.uint16), kind="stable"), np.cumsum(counts)
    values, markers = np.full((len(STATISTICS), k, len(columns)), np.nan, np.float32), np.arange(len(columns))

    def describe(label: int) -> None:
        block = linear.take(order[stops[label - 1] : stops[label]], axis=0).take(columns, axis=1)
        scaled, sizes = transform(block), np.full(len(columns), len(block))
        if not all_finite(block):
            finite = np.isfinite(block)
            block, scaled, sizes = (np.where(finite, block, np.nan), np.where(finite, scaled, 0), finite.sum(axis=0))
        ordered = block.T.copy()
        ordered.sort(axis=1)
        middles = np.array([ordered[markers, (sizes - 1) // 2], ordered[markers, sizes // 2]])
        wide = scaled.astype(np.float64)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = np.einsum("ij->j", wide) / sizes
            variance = np.maximum(np.einsum("ij,ij->j", wide, wide) - sizes * mean**2, 0) / (sizes - 1)
            cv = np.where(mean != 0, 100 * np.sqrt(variance) / np.abs(mean), np.nan)
        values[:, label - 1] = (transform(middles).mean(axis=0), middles.mean(axis=0, dtype=np.float64), mean, cv)

    thread_map(describe, (np.flatnonzero(counts[1:]) + 1).tolist())
    return Summary(counts[1:], values)


def summary_table(
    summaries: Sequence[Summary],
    samples: Sequence[str],
    markers: Sequence[Sequence[str]],
    events: Sequence[int],
    labels: pd.Index,
) -> pd.DataFrame:
    """A row per sample and label. A marker that a sample does not have is NaN there."""
    names = {name: at for at, name in enumerate(dict.fromkeys(name for own in markers for name in own))}
    values = np.full((len(samples), len(labels), len(STATISTICS), len(names)), np.nan, np.float32)
    for sample, summary, own in zip(values, summaries, markers, strict=True):
        sample[:, :, [names[name] for name in own]] = summary.values.transpose(1, 0, 2)
    counts = np.concatenate([summary.counts for summary in summaries])
    keys = {"sample": np.repeat(samples, len(labels)), labels.name: np.tile(labels, len(samples))}
    sizes = {"count": counts, "percent": 100 * counts / np.repeat(events, len(labels))}
    columns = [f"{statistic}_{name}" for statistic in STATISTICS for name in names]
    return pd.concat(
        [pd.DataFrame(keys | sizes), pd.DataFrame(values.reshape(len(counts), -1), columns=columns)], axis=1
    )


def fold_table(table: pd.DataFrame, references: pd.Series) -> pd.DataFrame:
    """Each sample that has a reference, against it: differences of transformed medians, and ratios of percents."""
    key, pairs = table.columns[1], references[references != ""]
    medians = [column for column in table if column.startswith("median_")]
    by_sample = table.set_index("sample")[[key, "percent", *medians]]
    own, base = (by_sample.loc[list(names)].reset_index() for names in (pairs.index, pairs))
    ratio = own["percent"].where(own["percent"] > 0) / base["percent"].where(base["percent"] > 0)
    folds = (own[medians] - base[medians]).rename(columns=lambda name: name.replace("median_", "fold_", 1))
    keys = own[["sample", key]].assign(reference=base["sample"], log2_frequency_ratio=np.log2(ratio))
    return pd.concat([keys, folds], axis=1)
