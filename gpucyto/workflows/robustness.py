"""The SPADE supplement's checks of a tree: against added noise (S3), and against the choice of markers (S2)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_number
from gpucyto.io.batch import Reading, open_batch
from gpucyto.spade.layout import path_lengths
from gpucyto.workflows.result import SpadeResult
from gpucyto.workflows.spade import fit_spade

EVENT_PAIRS = 20_000
GROUPS = 10


def noise_robustness(samples: Any, levels: Sequence[float] = (0, 0.05, 0.1, 0.2), **options: Any) -> pd.DataFrame:
    """Compare a tree with trees built after adding Gaussian noise of `level` times each marker's SD.

    The samples are held in memory. Level 0 changes only the seed. The options are those of `fit_spade`.
    """
    reading: Any = {name: options.pop(name) for name in Reading.__annotations__ if name in options}
    points = [each.points() for each in open_batch(samples, **reading).inputs]
    spread, seed = np.concatenate(points).std(axis=0, dtype=np.float64), options.pop("seed", 0)
    rng, levels = np.random.default_rng(seed), np.atleast_1d(levels).tolist()

    def noisy() -> Iterator[SpadeResult]:
        for level in levels:
            scale = check_number("a noise level", level, 0) * spread
            yield fit_spade([each + rng.normal(size=each.shape) * scale for each in points], seed=seed + 1, **options)

    original = fit_spade(points, seed=seed, **options)
    return pd.DataFrame([compare_trees(original, other) for other in noisy()], pd.Index(levels, name="noise"))


def marker_robustness(samples: Any, marker_sets: Sequence[Sequence[str]], **options: Any) -> pd.DataFrame:
    """Compare the tree on `markers`, or on the default ones, with a tree on each of `marker_sets`."""
    original = fit_spade(samples, **options)
    options.pop("markers", None)
    others = (fit_spade(samples, markers=markers, **options) for markers in marker_sets)
    rows = {", ".join(other.markers): compare_trees(original, other) for other in others}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("markers")


def compare_trees(first: SpadeResult, second: SpadeResult) -> dict[str, float]:
    """How alike two trees of the same events are: 1 is the same, and 0 is chance.

    node_agreement and group_agreement are adjusted Rand indices, of the nodes and of ten suggested groups.
    tree_correlation is that of the distances along the two trees, between the nodes of random pairs of events.
    """
    if not first.labels or list(map(len, first.labels)) != list(map(len, second.labels)):
        raise InputError("Comparing trees needs two results of fit_spade or apply_tree on the same samples.")
    nodes, groups, distances = [], [], []
    for result in (first, second):
        labels = np.concatenate(result.labels) - 1
        pairs = labels[(np.random.default_rng(0).random((2, EVENT_PAIRS)) * len(labels)).astype(int)]
        parents, children = result.centers[result.edges.T - 1]
        paths = path_lengths(result.edges, np.abs(parents - children).sum(axis=1))
        nodes.append(labels)
        groups.append(pd.factorize(result.suggest_groups(min(GROUPS, result.k)))[0][labels])
        distances.append(paths[pairs[0], pairs[1]])
    return {
        "node_agreement": adjusted_rand(*nodes),
        "group_agreement": adjusted_rand(*groups),
        "tree_correlation": float(np.corrcoef(distances)[0, 1]),
    }


def adjusted_rand(first: Array, second: Array) -> float:
    def pairs(labels: Array) -> float:
        sizes = np.bincount(labels).astype(float)
        return float((sizes * (sizes - 1)).sum())

    both, a, b = pairs(first.astype(np.int64) * (second.max() + 1) + second), pairs(first), pairs(second)
    chance = a * b / (len(first) * (len(first) - 1))
    return (both - chance) / ((a + b) / 2 - chance) if a + b > 2 * chance else 1.0
