"""A small case on which a backend must give the definition's bits."""

from typing import Any

import numpy as np

from gpucyto.engine.backend import Backend, Metric


def disagreements(backend: Backend) -> list[str]:
    """The primitives whose answers differ from NumPy's. The case crosses tile and slab borders, with ties."""
    points = np.random.default_rng(0).gamma(1, 1, (300, 35)).astype(np.float32)
    points[-20:] = points[:20]
    points[20:24] *= np.float32(1e-21)  # their squared gaps are subnormal
    queries, sizes = points[:140], np.arange(len(points), dtype=np.float32) % 5 + 1
    cases: dict[str, tuple[str, tuple[Any, ...]]] = {"Ward": ("ward_partners", (points, sizes, np.arange(140)))}
    cases["the nearest neighbour"] = "kneighbors", (queries + np.float32(0.3), points, 1, Metric.MANHATTAN)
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
