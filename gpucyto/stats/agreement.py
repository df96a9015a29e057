"""How well two labellings of the same events agree."""

import numpy as np

from gpucyto.engine.arrays import Array


def adjusted_rand(first: Array, second: Array) -> float:
    """The adjusted Rand index of two arrays of labels from 0: 1 if they group the events alike, and 0 by chance."""
    in_first = _pairs_together(first)
    in_second = _pairs_together(second)
    in_both = _pairs_together(first.astype(np.int64) * (second.max() + 1) + second)
    by_chance = in_first * in_second / (len(first) * (len(first) - 1))
    most = (in_first + in_second) / 2
    return (in_both - by_chance) / (most - by_chance) if most > by_chance else 1.0


def _pairs_together(labels: Array) -> float:
    sizes = np.bincount(labels).astype(float)
    return float((sizes * (sizes - 1)).sum())
