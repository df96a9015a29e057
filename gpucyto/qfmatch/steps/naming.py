"""Names for a batch's meta-clusters: the reference's labels, the labels that the samples agree on, or numbers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.qfmatch.steps.populations import unused_names

AGREED_SHARE = 0.75  # of the events: two samples that number their clusters at random seldom agree on so many


def ranked(metas: Array, shares: Array, fixed: int) -> Array:
    """Renumber from 0: first the reference's `fixed` clusters in their order, and then by falling frequency."""
    used, places = np.unique(metas, return_inverse=True)
    totals = np.where(used < fixed, np.inf, np.bincount(places, shares))
    return np.argsort(-totals, kind="stable").argsort()[places]


def agreed_labels(metas: Array, labels: Array, shares: Array) -> dict[int, Any]:
    """The meta-clusters that have a label of their own: most of their clusters bear it, and no other has more that do.

    Samples that were clustered one by one can agree on a number by chance. So numbers count only if most of
    the events already bear their meta-cluster's.
    """
    votes: list[Counter[Any]] = [Counter() for _ in range(metas.max() + 1)]
    for meta, label in zip(metas.tolist(), labels, strict=True):
        votes[meta][label] += 1
    owners: dict[Any, int] = {}
    for meta in sorted(range(len(votes)), key=lambda meta: -max(votes[meta].values())):
        [(label, clusters)] = votes[meta].most_common(1)
        if 2 * clusters > votes[meta].total():
            owners.setdefault(label, meta)
    agreed = {meta: label for label, meta in owners.items()}

    bears_its_label = np.array([agreed.get(meta) == label for meta, label in zip(metas.tolist(), labels, strict=True)])
    is_chance = _are_numbers(list(owners)) and shares[bears_its_label].sum() <= AGREED_SHARE * shares.sum()
    return {} if is_chance else agreed


def all_names(given: dict[int, Any], count: int) -> list[Any]:
    """A name for each meta-cluster. Those with none get the next numbers or, among text, ``new 1``, ``new 2``."""
    labels = list(given.values())
    numbers = list(range(1, count - len(given) + 1))
    wanted = numbers if _are_numbers(labels) else [f"new {number}" for number in numbers]
    fresh = iter(unused_names(wanted, labels))
    return [given[meta] if meta in given else next(fresh) for meta in range(count)]


def _are_numbers(labels: Sequence[Any]) -> bool:
    return all(isinstance(label, int) for label in labels)
