"""Each node's or group's count, and the median, mean and CV of every marker."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, all_finite, slices
from gpucyto.engine.threads import thread_map
from gpucyto.preprocess.transforms import Transform, apply_transforms

STATISTICS = ("median", "raw_median", "mean", "cv")
BLOCK_VALUES = 1 << 21  # a large group is described a few markers at a time, to bound the working copies


@dataclass(frozen=True, eq=False)
class Summary:
    counts: Array  # [label]
    values: Array  # float32 [statistic, label, marker], NaN where a label has no events


def summarise(linear: Array, columns: Sequence[int], transforms: Sequence[Transform], labels: Array, k: int) -> Summary:
    """Statistics of some columns, each with its transform, for the labels 1 to k."""
    counts = np.bincount(labels, minlength=k + 1)
    stops = np.cumsum(counts)
    by_label = np.argsort(labels.astype(np.uint16), kind="stable")
    values = np.full((len(STATISTICS), k, len(columns)), np.nan, np.float32)

    def describe(label: int) -> None:
        rows = by_label[stops[label - 1] : stops[label]]
        events = linear.take(rows, axis=0)
        for some in slices(len(columns), BLOCK_VALUES // len(rows)):
            values[:, label - 1, some] = _statistics(events.take(columns[some], axis=1), transforms[some])

    thread_map(describe, (np.flatnonzero(counts[1:]) + 1).tolist())
    return Summary(counts[1:], values)


def _statistics(linear: Array, transforms: Sequence[Transform]) -> tuple[Array, Array, Array, Array]:
    """Raw medians are on the linear scale, and the rest on the transformed one. Values not finite are left out."""
    scaled = apply_transforms(linear, transforms)
    sizes = np.full(len(transforms), len(linear))
    if not all_finite(linear):
        finite = np.isfinite(linear)
        linear = np.where(finite, linear, np.nan)  # which sorts last
        scaled = np.where(finite, scaled, 0)
        sizes = finite.sum(axis=0)

    # A transform keeps the order, so one sort gives the two middle values on both scales.
    ordered = linear.T.copy()
    ordered.sort(axis=1)
    markers = np.arange(len(transforms))
    middles = np.array([ordered[markers, (sizes - 1) // 2], ordered[markers, sizes // 2]])
    median = apply_transforms(middles, transforms).mean(axis=0)
    raw_median = middles.mean(axis=0, dtype=np.float64)

    wide = scaled.astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.einsum("ij->j", wide) / sizes
        variance = np.maximum(np.einsum("ij,ij->j", wide, wide) - sizes * mean**2, 0) / (sizes - 1)
        cv = np.where(mean != 0, 100 * np.sqrt(variance) / np.abs(mean), np.nan)
    return median, raw_median, mean, cv


def summary_table(
    summaries: Sequence[Summary],
    samples: Sequence[str],
    markers: Sequence[Sequence[str]],
    events: Sequence[int],
    labels: pd.Index,
) -> pd.DataFrame:
    """A row per sample and label. `markers` are each sample's own, and one that a sample lacks is NaN there."""
    places = {name: at for at, name in enumerate(dict.fromkeys(name for own in markers for name in own))}
    values = np.full((len(samples), len(labels), len(STATISTICS), len(places)), np.nan, np.float32)
    for sample, summary, own in zip(values, summaries, markers, strict=True):
        sample[:, :, [places[name] for name in own]] = summary.values.transpose(1, 0, 2)
    counts = np.concatenate([summary.counts for summary in summaries])
    sizes = pd.DataFrame(
        {
            "sample": np.repeat(samples, len(labels)),
            labels.name: np.tile(labels, len(samples)),
            "count": counts,
            "percent": 100 * counts / np.repeat([size or np.nan for size in events], len(labels)),
        }
    )
    columns = [f"{statistic}_{name}" for statistic in STATISTICS for name in places]
    return pd.concat([sizes, pd.DataFrame(values.reshape(len(counts), -1), columns=columns)], axis=1)
