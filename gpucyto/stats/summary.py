"""Each node's and group's count, and the median, mean and CV of every marker."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.preprocess.transforms import Transform, apply_transforms

STATISTICS = ("median", "raw_median", "mean", "cv")


@dataclass(frozen=True, eq=False)
class Summary:
    """A row for each node, and then one for each group."""

    counts: Array
    values: Array  # float32 [statistic, row, marker], NaN where a row has no events

    @classmethod
    def of(
        cls, counts: Array, moments: Array, middles: Array, sizes: Array, groups: Array, transforms: Sequence[Transform]
    ) -> "Summary":
        """Raw medians are on the linear scale, and the rest on the transformed one.

        `counts` and `moments` (see `host.moment_sums`) have a row for each label from 0, and `groups` gives its group.
        `middles` and `sizes` are those of `host.middle_values`.
        """
        sums, squares = (_with_groups(each, groups) for each in moments)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = sums / sizes
            variance = np.maximum(squares - sizes * mean**2, 0) / (sizes - 1)
            cv = np.where((mean != 0) & (sizes > 1), 100 * np.sqrt(variance) / np.abs(mean), np.nan)
        # A transform keeps the order, so the two middle values serve both scales.
        median = apply_transforms(middles.reshape(-1, len(transforms)), transforms).reshape(middles.shape).mean(axis=0)
        values = np.array([median, middles.mean(axis=0, dtype=np.float64), mean, cv], np.float32)
        return cls(_with_groups(counts, groups), values)


def _with_groups(by_label: Array, groups: Array) -> Array:
    """Without label 0, and with the sum of each group's labels after them."""
    of_groups = np.zeros((groups.max() + 1, *by_label.shape[1:]), by_label.dtype)
    np.add.at(of_groups, groups, by_label)
    return np.concatenate([by_label[1:], of_groups[1:]])


class SummaryTable:
    """A row per sample and label, filled in as the samples come, so that the values are in memory only once."""

    def __init__(self, samples: Sequence[str], markers: Sequence[Sequence[str]], labels: pd.Index) -> None:
        """`markers` are each sample's own. One that a sample lacks is NaN there."""
        self.samples = samples
        self.markers = markers
        self.labels = labels
        self.places = {name: at for at, name in enumerate(dict.fromkeys(name for own in markers for name in own))}
        self.counts = np.zeros((len(samples), len(labels)), np.int64)
        self.values = np.full((len(STATISTICS), len(self.places), *self.counts.shape), np.nan, np.float32)

    def fill(self, sample: int, counts: Array, values: Array) -> None:
        self.counts[sample] = counts
        self.values[:, :, sample][:, [self.places[name] for name in self.markers[sample]]] = values.transpose(0, 2, 1)

    def finish(self, events: Array) -> pd.DataFrame:
        """`events` is the number of each sample's that were labelled."""
        columns = [f"{statistic}_{name}" for statistic in STATISTICS for name in self.places]
        table = pd.DataFrame(self.values.reshape(len(columns), self.counts.size).T, columns=columns, copy=False)
        table.insert(0, "percent", (100 * self.counts / np.where(events, events, np.nan)[:, None]).ravel())
        table.insert(0, "count", self.counts.ravel())
        table.insert(0, str(self.labels.name), np.tile(self.labels, len(self.samples)))
        table.insert(0, "sample", np.array(self.samples, object).repeat(len(self.labels)))
        return table
