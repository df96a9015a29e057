"""Clusters, reduced to what matching needs: a name, a share of the sample, and each marker's mean and SD."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, slices, to_host
from gpucyto.engine.select import host_loops
from gpucyto.errors import InputError

MAX_CLUSTERS = 2000  # in one sample
WELL_MEASURED_EVENTS = 10  # the mean of fewer is off by more than a third of an SD


@dataclass(frozen=True, eq=False)
class Labels:
    codes: Array  # 0 for background, else 1 + the place of the event's cluster in `names`
    names: Array  # of objects

    def among(self, kept: Array | None) -> "Labels":
        """Of some of the events."""
        return self if kept is None else Labels(self.codes[kept], self.names).without_empty()

    def renamed(self, names: Mapping[Any, Any]) -> "Labels":
        """Clusters that get one name become one."""
        codes, new = pd.factorize(np.fromiter((names[name] for name in self.names), object))
        return Labels(np.append(0, codes + 1).astype(self.codes.dtype)[self.codes], new).without_empty()

    def without_empty(self) -> "Labels":
        has_events = np.bincount(self.codes, minlength=len(self.names) + 1)[1:] > 0
        recode = np.append(0, has_events.cumsum()).astype(self.codes.dtype)
        return Labels(recode[self.codes], self.names[has_events])


@dataclass(frozen=True, eq=False)
class Populations:
    names: Array
    shares: Array  # of all the sample's events, background included
    means: Array  # [population, marker]
    variances: Array
    events: Array  # how many the mean rests on

    def __len__(self) -> int:
        return len(self.names)

    def take(self, members: Array) -> "Populations":
        return Populations(*(values[members] for values in vars(self).values()))

    def moved(self, by: Array) -> Self:
        return replace(self, means=self.means + by)

    def well_measured(self) -> "Populations":
        """Without the tiny clusters, unless there are no others."""
        is_large = self.events >= WELL_MEASURED_EVENTS
        return self.take(is_large) if is_large.any() else self

    def union(self, members: Sequence[int]) -> "Populations":
        """Some populations taken together as one, under the first one's name."""
        part = self.take(np.array(members))
        if len(part) == 1:
            return part
        mean = np.average(part.means, 0, part.shares)
        variance = np.average(part.variances + (part.means - mean) ** 2, 0, part.shares)
        share = part.shares.sum(keepdims=True)
        return Populations(part.names[:1], share, mean[None], variance[None], part.events.sum(keepdims=True))


def concatenate(parts: Sequence[Populations]) -> Populations:
    return Populations(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))


def encode_labels(labels: Any, events: int, owner: object) -> Labels:
    """Numbers or text. -1, NaN, None and empty text are background. 0 is a cluster like any other."""
    labels = to_host(labels)
    if np.ndim(labels) != 1 or len(labels) != events:
        raise InputError(f"{owner} has {events:,} events, but its labels have the shape {np.shape(labels)}.")
    codes, found = pd.factorize(np.array(labels, object) if isinstance(labels, list | tuple) else labels)
    tidy = [_tidy(name) for name in found.tolist()]
    names = sorted(set(tidy) - {None}, key=lambda name: (0, name, "") if isinstance(name, Real) else (1, 0, str(name)))
    if len(names) > MAX_CLUSTERS:
        raise InputError(
            f"{owner} has {len(names):,} different labels. The limit is {MAX_CLUSTERS:,}: are they labels?"
        )
    places = {name: place for place, name in enumerate(names, 1)}
    recode = np.array([*(places.get(name, 0) for name in tidy), 0], np.min_scalar_type(len(names)))
    return Labels(recode[codes], np.fromiter(names, object, len(names)))


def describe(points: Array, labels: Labels) -> Populations:
    loops = host_loops()
    count = len(labels.names) + 1
    codes = labels.codes.astype(np.int64)
    sizes = np.bincount(codes, minlength=count)
    means = loops.group_sums(points, codes, count) / np.maximum(sizes, 1)[:, None]
    squares = np.zeros_like(means)
    rounded_means = means.astype(np.float32)
    for rows in slices(len(points), (1 << 18) // points.shape[1]):
        deviations = points[rows] - rounded_means.take(codes[rows], axis=0)
        squares += loops.group_sums(np.square(deviations), codes[rows], count)
    return Populations(labels.names, sizes[1:] / len(points), means[1:], squares[1:] / sizes[1:, None], sizes[1:])


def label_array(names: Sequence[Any]) -> Array:
    """Background and then the names: whole numbers with -1, or else objects with ""."""
    if all(isinstance(name, int) for name in names):
        return np.array([-1, *names])
    return np.fromiter(["", *names], object, len(names) + 1)


def unused_names(wanted: Sequence[Any], taken: Sequence[Any]) -> list[Any]:
    """Names for new populations: the next numbers if all are numbers, or else their own, marked if taken."""
    if all(isinstance(name, int) for name in (*taken, *wanted)):
        return [max([0, *taken]) + at + 1 for at in range(len(wanted))]
    used = set(taken)
    names = []
    for name in wanted:
        while name in used:
            name = f"{name} (new)"
        used.add(name)
        names.append(name)
    return names


def _tidy(name: Any) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, float) and name.is_integer():
        return _tidy(int(name))
    name = " ".join(name.split()) if isinstance(name, str) else name
    return None if name in (-1, "-1", "") else name
