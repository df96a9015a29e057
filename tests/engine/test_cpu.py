"""The engine's checks of input, its host loops, and what the Numba backend does to be fast."""

import os
import platform
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import gpucyto as gc
from gpucyto.engine import host
from gpucyto.engine.backend import Metric, sum_limit
from gpucyto.engine.select import host_loops

from engine.test_contract import cells
from helpers import same_partition

needs_numba = pytest.mark.skipif("numba" not in gc.available_backends(), reason="Numba is absent")


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gc.nearest([[0, np.inf]], [[0, 0]]), "queries has a value that is not a finite"),
        (lambda: gc.nearest([[0.0]], [[1e39]]), "refs has a value that is not a finite"),
        (lambda: gc.nearest([[0, 0]], [[0]]), "2 markers, but refs has 1"),
        (lambda: gc.nearest([0, 1], [[0]]), "shape"),
        (lambda: gc.nearest([["a"]], [[0]]), "real numbers"),
        (lambda: gc.nearest([[1j]], [[0]]), "real numbers"),
        (lambda: gc.nearest([[0]], np.empty((0, 1))), "no rows"),
        (lambda: gc.nearest([[0]], [[0]], metric="cosine"), "manhattan, euclidean"),
        (lambda: gc.nearest([[0]], [[0]], backend="gpu"), "auto, cuda"),
        (lambda: gc.kneighbors([[0]], [[0]], 2), "k must be a whole number from 1 to 1"),
        (lambda: gc.count_within([[0]], [[0]], -1), "radius"),
        (lambda: gc.count_within([[0]], [[0]], np.nan), "radius"),
        (lambda: gc.ward_clusters([[0], [0], [1]], 3), "2 distinct points"),
        (lambda: gc.ward_clusters([[0], [1]], 1.5), "whole number"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(gc.InputError, match=message):
        call()


def test_empty_sets():
    none, some = np.empty((0, 3)), np.ones((2, 3))
    assert gc.pairwise_distances(none, some).shape == (0, 2)
    assert gc.count_within(some, none, 1).tolist() == [0, 0]
    assert gc.kneighbors(none, some, 2)[0].shape == (0, 2)


@given(st.floats(0, 2.0**127, width=32))
def test_the_limit_on_sums_is_exactly_the_limit_on_roots(radius):
    limit = sum_limit(radius, Metric.EUCLIDEAN)
    assert np.sqrt(limit) >= radius
    assert limit == 0 or np.sqrt(np.nextafter(limit, np.float32(0))) < radius


def test_ward_weighs_duplicates_and_ignores_scale_and_order():
    from scipy.cluster.hierarchy import fcluster, linkage

    rng = np.random.default_rng(0)
    points = rng.normal(size=(150, 3)).astype(np.float32)[rng.integers(0, 150, 500)]
    labels, order = gc.ward_clusters(points, 9), rng.permutation(500)
    assert same_partition(labels, fcluster(linkage(points.astype(float), "ward"), 9, "maxclust"))
    assert same_partition(labels[order], gc.ward_clusters(points[order], 9))
    for scale in (2.0**-100, 2.0**100):
        np.testing.assert_array_equal(gc.ward_clusters(points * scale, 9), labels)


def test_ward_cuts_evenly_spaced_points_into_runs():
    labels = gc.ward_clusters(np.arange(4096)[:, None], 8)
    assert np.count_nonzero(np.diff(labels)) == 7


@needs_numba
@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
@pytest.mark.parametrize("markers", [2, 10, 32])
def test_pruning_filtering_and_threads_change_nothing(markers, metric, threads, monkeypatch):
    monkeypatch.setenv("GPUCYTO_THREADS", threads)
    queries, refs = np.split(cells(8000, markers), [2500])
    distances = gc.pairwise_distances(queries, refs, metric=metric, backend="numpy")
    radius = np.partition(distances[0], 300)[300]
    counts = gc.count_within(queries, refs, radius, metric=metric, backend="numba")
    np.testing.assert_array_equal(counts, (distances < radius).sum(axis=1))
    np.testing.assert_array_equal(
        gc.nearest(queries, refs, metric=metric, backend="numba")[0], distances.argmin(axis=1)
    )


@needs_numba
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), ("haswell", "+avx2,+fma")])
def test_other_instruction_sets_give_the_same_bits(cpu, features, tmp_path):
    code = """if True:
        import hashlib, gpucyto as gc
        from gpucyto.engine.select import get_backend
        from gpucyto.engine.selftest import disagreements
        assert not disagreements(get_backend("numba"))
        events = gc.datasets.simulate_events(3000)[0]
        labels = gc.fit_spade(events, k=20, backend="numba").labels[0]
        print(hashlib.sha256(events.tobytes() + labels.tobytes()).hexdigest())
    """
    assert python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path)) == python(code)


def test_arcsinh_is_accurate_and_the_same_compiled_or_not():
    rng = np.random.default_rng(0)
    values = (rng.choice([-1, 0, 1], (5000, 3)) * 10 ** rng.uniform(-44, 38, (5000, 3))).astype(np.float32)
    values[:2000] = rng.normal(size=(2000, 3)) * 100
    cofactors = np.array([5, 150, 0.5])
    ours = host.arcsinh(values, cofactors)
    np.testing.assert_array_max_ulp(ours, np.arcsinh(values / cofactors).astype(np.float32), 1)
    np.testing.assert_array_equal(host_loops().arcsinh(values, cofactors), ours)


def test_without_numba_auto_takes_numpy():
    code = "import sys, gpucyto as gc; sys.modules.update(numba=None, cupy=None); print(gc.available_backends())"
    assert python(code) == "['numpy']\n"


def test_importing_loads_nothing_heavy_and_the_library_is_silent():
    code = """if True:
        import sys, gpucyto as gc
        assert not {"numba", "cupy", "matplotlib", "pandas"} & set(sys.modules)
        gc.fit_spade(gc.datasets.simulate_batch(2, 300).samples, k=5)
        assert "matplotlib" not in sys.modules
    """
    assert python(code) == ""


@given(st.integers(0, 300), st.integers(0, 3), st.booleans())
def test_middle_values_and_sums_in_both_forms(events, group_count, has_gaps):
    rng = np.random.default_rng(events)
    table = rng.integers(-3, 9, (events, 4)).astype(np.float32) / 4
    table[rng.random(table.shape) < 0.2 * has_gaps] = np.nan
    labels = rng.integers(0, 7, events).astype(np.int32)
    groups = np.append(0, rng.permutation(np.arange(6) % (group_count + 1)))
    columns = np.array([3, 0, 1])
    rows = [labels == label for label in range(1, 7)] + [groups[labels] == group for group in range(1, group_count + 1)]
    for loops in (host, host_loops()):
        middles, sizes = loops.middle_values(table, columns, labels, groups[None])
        expected = [pd.DataFrame(table[row][:, columns]) for row in rows]
        np.testing.assert_array_equal(middles.mean(axis=0), [each.median() for each in expected])
        np.testing.assert_array_equal(sizes, [each.count() for each in expected])
        sums, squares = loops.moment_sums(loops.take_columns(table, columns), labels, 7)
        np.testing.assert_array_equal(sums[1:], [each.sum() for each in expected[:6]])
        np.testing.assert_array_equal(squares[1:], [(each**2).sum() for each in expected[:6]])


SHAPES = {
    "a long tail": lambda rng, size: np.sinh(rng.normal(1, 3, size)),
    "mostly zeros": lambda rng, size: rng.poisson(0.6, size),
    "two far peaks": lambda rng, size: rng.normal(size=size) + 1e6 * (np.arange(size) % 2),
    "every magnitude": lambda rng, size: rng.choice([-1, 1], size) * 10 ** rng.uniform(-44, 38, size),
    "in order": lambda rng, size: np.arange(size),
    "a misleading sample": lambda rng, size: rng.random(size) + np.isin(np.arange(size), np.arange(64) * size // 64),
    "mostly unknown": lambda rng, size: np.where(np.arange(size) % 50 == 1, rng.normal(size=size), np.inf),
}


@given(st.integers(2, 30_000))
def test_medians_of_long_runs_of_any_shape(size):
    rng = np.random.default_rng(size)
    table = np.column_stack([make(rng, size) for make in SHAPES.values()]).astype(np.float32)
    middles, _ = host_loops().middle_values(
        table, np.arange(len(SHAPES)), np.ones(size, np.int32), np.zeros((1, 2), int)
    )
    for name, column, found in zip(SHAPES, table.T, middles[:, 0].T, strict=True):
        known = np.sort(column[np.isfinite(column)])
        assert found.tolist() == [known[(len(known) - 1) // 2], known[len(known) // 2]], name


@needs_numba
def test_a_full_disk_under_the_cache_does_not_stop_a_run(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    output = python(
        f"{limit}; import gpucyto as gc; print(gc.pairwise_distances([[0]], [[3]]))", NUMBA_CACHE_DIR=str(tmp_path)
    )
    assert "[[3.]]" in output and f"cannot be saved in {tmp_path}" in output


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_neighbour_graph_is_scikit_learns(mode):
    points = np.random.default_rng(0).normal(size=(400, 5)).astype(np.float32)
    ours = clone(gc.NeighborsTransformer(mode=mode)).set_params(n_neighbors=7)
    theirs = KNeighborsTransformer(n_neighbors=7, mode=mode)
    for call in (lambda each: each.fit_transform(points), lambda each: each.fit(points[50:]).transform(points[:50])):
        found, expected = call(ours), call(theirs)
        np.testing.assert_array_equal(found.indices, expected.indices)
        np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-6)
    pipeline = make_pipeline(gc.NeighborsTransformer(10), DBSCAN(1.2, metric="precomputed"))
    assert pipeline.fit_predict(points).max() >= 0


@needs_numba
@given(st.integers(0, 2**32), st.sampled_from(["manhattan", "euclidean"]), st.integers(5, 41), st.integers(-75, 62))
@example(0, "euclidean", 20, -76)  # squares underflow
@example(0, "euclidean", 20, 62)  # sums overflow
def test_estimates_never_settle_a_close_call(seed, metric, markers, exponent):
    """A far reference makes the grid coarse beside the distances, and some queries lie outside it."""
    rng = np.random.default_rng(seed)
    refs = rng.normal(size=(700, markers))
    refs[0, 0] = 10 ** rng.uniform(1, 4)
    queries = rng.normal(size=(96, markers)) * rng.choice([1, 3], (96, 1))
    queries, refs = (np.ldexp(points, exponent).astype(np.float32) for points in (queries, refs))
    options = {"metric": metric, "backend": "numba"}
    truth = gc.pairwise_distances(queries, refs, metric=metric, backend="numpy")
    for radius in np.quantile(np.minimum(truth, 3e38), [0.002, 0.2, 0.7, 0.998], method="lower"):
        np.testing.assert_array_equal(gc.count_within(queries, refs, radius, **options), (truth < radius).sum(axis=1))
    np.testing.assert_array_equal(gc.kneighbors(queries, refs, 3, **options)[0], truth.argsort(kind="stable")[:, :3])


@needs_numba
def test_code_that_an_earlier_version_compiled_does_not_stop_this_one(tmp_path):
    """pip leaves Numba's cache behind, and its index names classes that may be gone."""
    source = """from typing import NamedTuple
from gpucyto.engine.cpu.simd import kernel
class {name}(NamedTuple):
    value: int
@kernel
def doubled(given):
    return 2 * given.value
print(doubled({name}(21)))
"""
    for name in ("Earlier", "Later", "Later"):
        (tmp_path / "module.py").write_text(source.format(name=name))
        assert python(f"import sys; sys.path.append({str(tmp_path)!r}); import module") == "42\n"


@given(st.integers(0, 2**32), st.sampled_from([1, 63, 64, 65, 3000]), st.integers(1, 20))
def test_medians_of_any_magnitudes_and_ties(seed, events, markers):
    rng = np.random.default_rng(seed)
    shape = (events, markers)
    table = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-45, rng.uniform(-44, 38.5, markers), shape)
    tie = rng.choice([0.0, -0.0, 7.0, -3e38, np.inf, np.nan], markers)
    table = np.where(rng.random(shape) < rng.random(markers), tie, table).astype(np.float32)
    labels = rng.integers(0, 4, events)
    columns = rng.permutation(markers)[: rng.integers(1, markers + 1)]
    middles, sizes = host_loops().middle_values(table, columns, labels, np.array([[0, 1, 0, 1]]))
    for row, members in enumerate([[1], [2], [3], [1, 3]]):
        for place, column in enumerate(table[np.isin(labels, members)][:, columns].T):
            known = np.sort(column[np.isfinite(column)])
            expected = known[[(len(known) - 1) // 2, len(known) // 2]] if len(known) else np.nan
            np.testing.assert_array_equal(middles[:, row, place], expected)
            assert sizes[row, place] == len(known)
