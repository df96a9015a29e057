"""The one suite that every backend passes, bit for bit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

import gpucyto as gc
from gpucyto.engine.backend import Backend
from gpucyto.engine.select import get_backend

from helpers import contract, same_partition

METRICS = pytest.mark.parametrize("metric", ["manhattan", "euclidean"])


def cells(count, markers=24):
    return gc.datasets.simulate_events(count, markers)[0]


HARD_CASES = {
    "cells": lambda rng: cells(900),
    "one marker": lambda rng: cells(900, 1),
    "two markers": lambda rng: cells(900, 2),
    "512 markers": lambda rng: rng.normal(size=(420, 512)),
    "ties": lambda rng: rng.integers(0, 3, (900, 13)),
    "all equal": lambda rng: np.ones((600, 13)),
    "far reference": lambda rng: np.vstack([cells(899), np.full((1, 24), 1e7)]),
    "far queries": lambda rng: cells(900) + (np.arange(900) < 300)[:, None] * 1e4,
    "far from zero": lambda rng: cells(900) + 1e6,
    "subnormal": lambda rng: cells(600, 13) * np.float32(1e-39),
    "subnormal squares": lambda rng: cells(600, 13) * np.float32(1e-22),
    "overflowing": lambda rng: rng.uniform(-3e38, 3e38, (600, 13)) * (rng.random((600, 1)) < 0.5),
}


def check_primitives(queries, refs, metric, backend):
    truth, options = contract(queries, refs, metric), {"metric": metric, "backend": backend}
    np.testing.assert_array_equal(gc.pairwise_distances(queries, refs, **options), truth, strict=True)
    occurring = np.sort(np.append(truth[np.isfinite(truth)], np.float32(0)))
    for radius in (occurring[len(occurring) // 10], occurring[-1]):
        counts = gc.count_within(queries, refs, radius, **options)
        np.testing.assert_array_equal(counts, (truth < radius).sum(axis=1), strict=True)
    ranked = truth.argsort(axis=1, kind="stable")[:, : min(4, len(refs))]
    indices, distances = gc.kneighbors(queries, refs, ranked.shape[1], **options)
    np.testing.assert_array_equal(indices, ranked, strict=True)
    np.testing.assert_array_equal(distances, np.take_along_axis(truth, ranked, axis=1), strict=True)
    np.testing.assert_array_equal(gc.nearest(queries, refs, **options), (ranked[:, 0], truth.min(axis=1)))


@METRICS
@pytest.mark.parametrize("case", HARD_CASES)
def test_hard_data(case, metric, backend):
    points = HARD_CASES[case](np.random.default_rng(0)).astype(np.float32)
    check_primitives(points[:270], points[270:], metric, backend)


@METRICS
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 300, 7), (300, 1, 7), (64, 128, 32), (129, 127, 33), (257, 385, 5)])
def test_sizes_at_tile_borders(shape, metric, backend):
    points = cells(shape[0] + shape[1], shape[2])
    check_primitives(points[: shape[0]], points[shape[0] :], metric, backend)


@METRICS
@given(data=st.data())
def test_any_finite_floats(data, metric, backend):
    values = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, 1.0, 0.375])
    markers = data.draw(st.integers(1, 6))
    queries, refs = (data.draw(arrays(np.float32, (size, markers), elements=values)) for size in (33, 9))
    check_primitives(queries, refs, metric, backend)


def test_sums_that_share_a_root_tie(backend):
    refs = np.float32([[1, 2**-11.5], [1, 0]])
    assert (refs**2).sum(axis=1)[0] > 1
    assert gc.nearest([[0, 0]], refs, metric="euclidean", backend=backend)[0][0] == 0


def test_inputs_are_left_alone_in_any_layout(backend):
    points = np.asfortranarray(cells(200, 6).astype(float))[::-2]
    points.flags.writeable = False
    check_primitives(points, points[:, ::-1], "manhattan", backend)


@pytest.mark.parametrize(("count", "markers", "k"), [(500, 24, 30), (400, 2, 7), (60, 40, 1), (60, 3, 60)])
def test_ward_makes_scipys_clusters(count, markers, k, backend):
    points = np.random.default_rng(count).gamma(1, 1, (count, markers)).astype(np.float32)
    ours = gc.ward_clusters(points, k, backend=backend)
    assert set(ours) == set(range(1, k + 1))
    assert same_partition(ours, fcluster(linkage(points.astype(float), "ward"), k, "maxclust"))


def test_ward_breaks_ties_as_the_definition_does(backend):
    points = np.random.default_rng(0).integers(0, 4, (700, 5))
    np.testing.assert_array_equal(
        gc.ward_clusters(points, 25, backend=backend), gc.ward_clusters(points, 25, backend="numpy")
    )


@pytest.mark.parametrize(("bins", "markers"), [(1, 2), (70, 1), (333, 35)])
def test_the_quadratic_form(bins, markers, backend):
    rng = np.random.default_rng(0)
    centers, weights = rng.normal(size=(bins, markers)).astype(np.float32), rng.poisson(0.7, (bins, 5)).astype(float)
    products, largest = get_backend(backend).quadratic_form(centers, weights)
    np.testing.assert_allclose(products, weights.T @ cdist(centers, centers) @ weights, rtol=1e-6)
    np.testing.assert_allclose(products, Backend().quadratic_form(centers, weights)[0], rtol=1e-12)
    assert largest == contract(centers, centers, "euclidean").max()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_seed_gives_the_same_tree(preset, backend):
    samples = np.split(cells(1300, 12), [700])
    ours, plain = (gc.fit_spade(samples, k=12, seed=3, preset=preset, backend=name) for name in (backend, "numpy"))
    np.testing.assert_array_equal(np.concatenate(ours.labels), np.concatenate(plain.labels))
    np.testing.assert_array_equal(ours.edges, plain.edges)


def test_matching_gives_the_same_result(backend):
    (a, names_a), (b, names_b) = (gc.datasets.simulate_events(1500, 14, seed=seed) for seed in (1, 2))
    ours, plain = (gc.match_clusters(a, names_a, b, names_b, bins=300, backend=name) for name in (backend, "numpy"))
    np.testing.assert_allclose(ours.scores, plain.scores, atol=1e-6)
    assert [(each.a, each.b) for each in ours.matches] == [(each.a, each.b) for each in plain.matches]


@METRICS
@pytest.mark.parametrize("k", [24, 25, 300, 630])
@pytest.mark.parametrize("case", ["cells", "ties"])
def test_many_neighbours(case, k, metric, backend):
    points = HARD_CASES[case](np.random.default_rng(0)).astype(np.float32)
    truth = contract(points[:20], points[270:], metric)
    indices, distances = gc.kneighbors(points[:20], points[270:], k, metric=metric, backend=backend)
    np.testing.assert_array_equal(indices, truth.argsort(axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(distances, np.sort(truth, axis=1)[:, :k])


def test_queries_halfway_between_two_references(backend):
    """Whichever is nearer, it is so by a rounding error."""
    rng = np.random.default_rng(0)
    refs = (rng.normal(size=(40, 20)) + 3).astype(np.float32)
    queries = refs[rng.integers(0, 40, (2, 1000))].mean(axis=0)
    truth = contract(queries, refs, "euclidean")
    found = gc.nearest(queries, refs, metric="euclidean", backend=backend)
    np.testing.assert_array_equal(found, (truth.argmin(axis=1), truth.min(axis=1)))


def test_labels_and_statistics_are_the_same(backend):
    sample = gc.datasets.simulate_sample(900, 8)[0]
    sample.events[:, 7] -= 3
    sample.events[::7, 8] = [np.nan, np.inf, -np.inf] * 43
    options = {"markers": sample.markers[1:7], "k": 12, "gate": "Time > 100", "groups": {1: "a", 5: "b", 9: "a"}}
    tree = gc.fit_spade(sample, backend="numpy", **options)
    found = tree.predict(sample, backend=backend)
    np.testing.assert_array_equal(found.labels[0], tree.labels[0])
    for ours, plain in ((found.nodes, tree.nodes), (found.group_statistics, tree.group_statistics)):
        pd.testing.assert_frame_equal(
            ours.filter(regex="count|median"), plain.filter(regex="count|median"), check_exact=True
        )
        pd.testing.assert_frame_equal(ours, plain, rtol=1e-6)
    values = pd.DataFrame(sample.events[:, 7:]).replace([np.inf, -np.inf], np.nan)
    medians = values.groupby(found.labels[0]).median().drop(0)
    np.testing.assert_allclose(found.nodes[[f"raw_median_{name}" for name in sample.markers[7:]]], medians, rtol=1e-6)
