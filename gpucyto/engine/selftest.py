"""A small case on which a backend must give the definition's bits."""

from types import ModuleType
from typing import Any

import numpy as np

from gpucyto.engine import host
from gpucyto.engine.arrays import to_host
from gpucyto.engine.backend import Backend, Metric


def disagreements(backend: Backend) -> list[str]:
    """The primitives whose answers differ from NumPy's. The case crosses tile and slab borders, with ties."""
    points = np.random.default_rng(0).gamma(1, 1, (300, 35)).astype(np.float32)
    points[-20:] = points[:20]
    points[20:24] *= np.float32(1e-21)  # their squared gaps are subnormal
    queries, sizes = points[:140], np.arange(len(points), dtype=np.float32) % 5 + 1
    cases: dict[str, tuple[str, tuple[Any, ...]]] = {"Ward": ("ward_partners", (points, sizes, np.arange(140)))}
    cases["the nearest neighbour"] = "kneighbors", (queries + np.float32(0.3), points, 1, Metric.MANHATTAN)
    cases["many neighbours"] = "kneighbors", (queries[:9], points, 40, Metric.EUCLIDEAN)
    for metric, radius in ((Metric.MANHATTAN, 30.0), (Metric.EUCLIDEAN, 7.0)):
        kind = metric.name.title()
        cases[f"{kind} distances"] = "pairwise", (queries, points, metric)
        cases[f"{kind} counts"] = "count_within", (queries, points, radius, metric)
        cases[f"{kind} neighbours"] = "kneighbors", (queries, points, 2, metric)
    wrong = [
        name
        for name, (method, arguments) in cases.items()
        if not np.array_equal(getattr(backend, method)(*arguments), getattr(Backend(), method)(*arguments))
    ]
    form, defined = (each.quadratic_form(points, sizes[:, None].astype(np.float64)) for each in (backend, Backend()))
    return wrong if np.allclose(form[0], defined[0], rtol=1e-9) and form[1] == defined[1] else [*wrong, "QF sums"]


def loop_disagreements(loops: ModuleType, xp: ModuleType) -> list[str]:
    """The same for the loops that label a sample, on arrays of `xp`. The values are counts, so that sums are exact."""
    rng = np.random.default_rng(0)
    counts = (rng.integers(-3, 40, (100, 3)) ** 3).astype(np.float32)
    gaps = np.where(rng.random(counts.shape) < 0.1, np.float32(np.nan), counts)
    labels = rng.integers(0, 5, len(counts), np.int32)
    curves = (*rng.random((2, 3), np.float32), rng.random((3, 9), np.float32))
    groups = np.array([[0, 1, 1, 1, 0, 0], [0, 2, 2, 3, 0, 0]])

    def answers(module: ModuleType, move: Any) -> dict[str, Any]:
        middles, sizes = module.middle_values(move(gaps), np.array([2, 0]), move(labels), groups)
        return {
            "arcsinh": module.arcsinh(move(gaps), np.array([5.0, 150.0, 1e6])),
            "alignment": module.add_moves(move(counts / 999), *curves),
            "sums": module.moment_sums(move(gaps), move(labels), 6),
            "medians": np.array([*middles, sizes]),
        }

    found, defined = answers(loops, xp.asarray), answers(host, np.asarray)
    return [name for name in defined if not np.array_equal(to_host(found[name]), defined[name], equal_nan=True)]
