"""Each node's and group's count, and the median, mean and CV of every marker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, slices
from gpucyto.io.spool import Spool
from gpucyto.preprocess.scale.transforms import Transform, apply_transforms

STATISTICS = ("median", "raw_median", "mean", "cv")
ROWS_TOGETHER = 1 << 13  # in a part of a table


@dataclass(frozen=True, eq=False)
class Summary:
    """A row for each node, and then one for each group."""

    counts: Array
    values: Array  # float32 [statistic, row, marker], NaN where a row has no events

    @classmethod
    def of(
        cls, counts: Array, moments: Array, middles: Array, sizes: Array, groups: Array, transforms: Sequence[Transform]
    ) -> Self:
        """Raw medians are on the linear scale, and the rest on the transformed one.

        `counts` and `moments` (see `host.moment_sums`) have a row for each label from 0, and `groups` gives its groups.
        `middles` and `sizes` are those of `host.middle_values`.
        """
        sums, squares = (with_groups(each, groups) for each in moments)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = sums / sizes
            variance = np.maximum(squares - sizes * mean**2, 0) / (sizes - 1)
            cv = np.where((mean != 0) & (sizes > 1), 100 * np.sqrt(variance) / np.abs(mean), np.nan)
        # A transform keeps the order, so the two middle values serve both scales.
        median = apply_transforms(middles.reshape(-1, len(transforms)), transforms).reshape(middles.shape).mean(axis=0)
        values = np.array([median, middles.mean(axis=0, dtype=np.float64), mean, cv], np.float32)
        return cls(with_groups(counts, groups), values)


def weighted_mean(values: Array, weights: Array) -> Array:
    """Over the first axis, leaving out the values that are not known."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (np.where(known, values, 0) * weights).sum(axis=0) / (known * weights).sum(axis=0)


def with_groups(by_label: Array, groups: Array) -> Array:
    """Without label 0, and with the sum of each group's labels after them."""
    of_groups = np.zeros((groups.max() + 1, *by_label.shape[1:]), by_label.dtype)
    for level in groups:
        np.add.at(of_groups, level, by_label)
    return np.concatenate([by_label[1:], of_groups[1:]])


@dataclass(frozen=True, eq=False)
class Statistics:
    """A table with a row per sample and label, whose values may wait on disk until they are asked for.

    Figures and tests take one marker's medians at a time, and a file is written a few samples at a time. So a run of
    thousands of samples need never hold the table.
    """

    samples: int
    held: pd.DataFrame  # the columns that do not wait
    medians: Mapping[str, Callable[[], Array]]  # fetches a marker's column
    waiting: Sequence[Callable[[], Array]] = ()  # fetches a sample's values, as [column, label]

    @classmethod
    def of(cls, table: pd.DataFrame, samples: int) -> Self:
        """Of a table in memory."""
        columns = table.columns[table.columns.str.startswith("median_")]
        return cls(samples, table, {column.removeprefix("median_"): table[column].to_numpy for column in columns})

    def by_sample(self, column: str) -> Array:
        """One of the held columns, as [sample, label]."""
        return self.held[column].to_numpy().reshape(self.samples, -1)

    def medians_of(self, marker: str) -> Array:
        """[sample, label]. It must not be changed."""
        return self.medians[marker]().reshape(self.samples, -1)

    def whole(self) -> pd.DataFrame:
        return self._of_samples(slice(0, self.samples)) if self.waiting else self.held

    def parts(self) -> Iterator[pd.DataFrame]:
        """The same table, a few samples at a time."""
        if not self.waiting:
            yield self.held
            return
        for samples in slices(self.samples, ROWS_TOGETHER // self._labels):
            yield self._of_samples(samples)

    @property
    def _labels(self) -> int:
        return len(self.held) // self.samples

    def _of_samples(self, samples: slice) -> pd.DataFrame:
        held = self.held.iloc[samples.start * self._labels : samples.stop * self._labels]
        columns = [f"{statistic}_{marker}" for statistic in STATISTICS for marker in self.medians]
        values = np.empty((len(columns), samples.stop - samples.start, self._labels), np.float32)
        for place, fetch in enumerate(self.waiting[samples]):
            values[:, place] = fetch()
        table = pd.DataFrame(values.reshape(len(columns), -1).T, held.index, columns, copy=False)
        for place, (name, column) in enumerate(held.items()):
            table.insert(place, name, column)
        return table


class SummaryTable:
    """Gathers the samples' summaries, in whatever order they come."""

    def __init__(self, samples: Sequence[str], markers: Sequence[Sequence[str]], labels: pd.Index) -> None:
        """`markers` are each sample's own. One that a sample lacks is NaN there."""
        self.samples = samples
        self.markers = markers
        self.labels = labels
        self.places = {name: at for at, name in enumerate(dict.fromkeys(name for own in markers for name in own))}
        self.counts = np.zeros((len(samples), len(labels)), np.int64)
        self.medians = np.empty((len(self.places), *self.counts.shape), np.float32)
        self.spool = Spool()
        self.waiting: dict[int, Callable[[], Array]] = {}

    def fill(self, sample: int, counts: Array, values: Array) -> None:
        by_marker = np.full((len(STATISTICS), len(self.places), len(self.labels)), np.nan, np.float32)
        by_marker[:, [self.places[name] for name in self.markers[sample]]] = values.transpose(0, 2, 1)
        self.counts[sample] = counts
        self.medians[:, sample] = by_marker[0]
        self.waiting[sample] = self.spool.keep(np.concatenate(by_marker))

    def finish(self, events: Array, passing: Mapping[str, Array]) -> Statistics:
        """`events` is the number of each sample's in the gate. `passing` has [sample, label] for each expression."""
        held = {
            "sample": np.array(self.samples, object).repeat(len(self.labels)),
            str(self.labels.name): np.tile(self.labels, len(self.samples)),
            "count": self.counts.ravel(),
            "percent": (100 * self.counts / np.where(events, events, np.nan)[:, None]).ravel(),
        }
        for name, counts in passing.items():
            held[f"percent_{name}"] = (100 * counts / np.where(self.counts, self.counts, np.nan)).ravel()
        medians = {name: self.spool.keep(self.medians[at].ravel()) for name, at in self.places.items()}
        waiting = [self.waiting[at] for at in range(len(self.samples))]
        return Statistics(len(self.samples), pd.DataFrame(held), medians, waiting)
