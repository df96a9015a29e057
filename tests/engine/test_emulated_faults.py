"""The CPU execution of the kernels catches broken ones, and the backend survives what a GPU can do to it."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

import gpucyto as gc
from gpucyto.engine.arrays import array_module
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.cuda.backend import CHUNK_VALUES, CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.many_nearest import HAND_DOWN_WORK
from gpucyto.engine.cuda.source import Tile, kernel_source
from gpucyto.engine.select import get_backend
from gpucyto.engine.selftest import disagreements

from emulator import KernelFault
from engine.test_contract import HARD_CASES, cells, check_primitives
from engine.test_cuda_backend import check_long_walks


def replacing(old, new):
    assert old in kernel_source("Manhattan", Tile()) + kernel_source("Bytes", Tile())
    return lambda source: source.replace(old, new)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("barrier", ["the last slab has been read", "this slab has been written"])
def test_a_removed_barrier_gives_wrong_answers(use_cupy, barrier, backwards):
    cupy = use_cupy(edit=replacing(f"__syncthreads();  // {barrier}", ""), backwards=backwards)
    assert "Manhattan distances" in disagreements(CudaBackend(cupy))
    with pytest.raises(gc.BackendError, match="gave wrong answers"):
        gc.nearest([[0]], [[1]], backend="cuda")
    assert "cuda" not in gc.available_backends()


@pytest.mark.parametrize(
    "check",
    [
        "first_query + spread(row) < problem.query_count",
        "first_ref + spread(column) < ref_count",
        "marker < markers; marker += ",
        "query >= query_count",
    ],
)
def test_a_removed_bounds_check_is_a_fault(use_cupy, check):
    removed = {"marker < markers; marker += ": "marker < SLAB; marker += ", "query >= query_count": "false"}
    cupy = use_cupy(edit=replacing(check, removed.get(check, "true")))
    with pytest.raises(KernelFault, match="out of bounds"):
        disagreements(CudaBackend(cupy, byte_filter=ByteFilter(least_points=0)))


def test_the_stand_in_refuses_to_mix_host_and_device(use_cupy):
    on_device = use_cupy().zeros(3)
    for mixing in (lambda: on_device + np.zeros(3), lambda: np.asarray(on_device), lambda: np.zeros(3) * on_device):
        with pytest.raises(TypeError):
            mixing()


def test_auto_takes_a_gpu_that_works_and_says_so_once(use_cupy, caplog):
    cupy = use_cupy()
    with caplog.at_level("INFO", "gpucyto"):
        assert get_backend().name == get_backend().name == "cuda"
    assert caplog.messages == ["Backend: cuda (emulated GPU)."]
    cupy.launches.clear()
    gc.nearest(np.zeros((5, 2)), np.ones((1000, 2)))
    assert cupy.launches == [("nearest", (1, 8))]  # few queries: the references are split across blocks


def test_the_byte_filter_settles_most_queries_itself(use_cupy):
    cupy, points = use_cupy(), cells(3000)
    CudaBackend(cupy, byte_filter=ByteFilter(least_points=0)).kneighbors(
        points[:200], points[200:], 1, Metric.MANHATTAN
    )
    assert [name for name, _ in cupy.launches] == ["nearest", *["collect_candidates", "check_candidates"] * 4]


def test_running_out_of_memory_shrinks_the_chunks(use_cupy):
    backend = CudaBackend(use_cupy(largest_array=45_000))
    assert disagreements(backend) == []
    assert backend.chunk_values == CHUNK_VALUES  # memory may be free again by the next call
    with pytest.raises(MemoryError):
        CudaBackend(use_cupy(largest_array=10)).count_within(cells(9), cells(9), 1, Metric.MANHATTAN)


class CountedNeighbors(NearestNeighbors):
    """scikit-learn's class has the interface of cuML's, and like it promises nothing about ties."""

    searches = 0

    def kneighbors(self, queries):
        CountedNeighbors.searches += 1
        with np.errstate(all="ignore"):
            return super().kneighbors(queries)

    def fit(self, refs):
        with np.errstate(all="ignore"):
            return super().fit(refs)


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
@pytest.mark.parametrize("case", ["cells", "ties", "far from zero", "subnormal squares"])
def test_cuml_candidates_are_ranked_by_the_contract(use_cupy, case, metric):
    use_cupy(cuml=SimpleNamespace(NearestNeighbors=CountedNeighbors))
    points = HARD_CASES[case](np.random.default_rng(0)).astype(np.float32)
    check_primitives(points[:150], points[150:], metric, "cuml")


def test_cuml_is_imported_only_when_asked_for_and_leaves_the_allocator(use_cupy):
    class Cuml:
        imports = 0

        @property
        def NearestNeighbors(self):
            Cuml.imports += 1
            cupy.cuda.set_allocator("RMM's")
            return CountedNeighbors

    cupy = use_cupy(cuml=Cuml())
    points = cells(500)
    on_cuda = gc.fit_spade(points, k=9).labels[0]
    assert Cuml.imports == 0
    CountedNeighbors.searches = 0
    np.testing.assert_array_equal(gc.fit_spade(points, k=9, backend="cuml").labels[0], on_cuda)
    assert CountedNeighbors.searches and cupy.cuda.get_allocator() == "pooled"
    assert isinstance(gc.kneighbors(cupy.asarray(points), points, 5, backend="cuml")[0], cupy.ndarray)


def test_a_cuml_that_fails_is_reported_and_passed_over(use_cupy):
    use_cupy(cuml=SimpleNamespace(NearestNeighbors=None))
    assert get_backend().device == "emulated GPU"
    with pytest.raises(gc.BackendError, match="cuML cannot be used"):
        get_backend("cuml")


def test_a_sample_goes_to_the_card_once_and_only_labels_and_tables_come_back(use_cupy):
    sample = gc.datasets.simulate_sample(20_000, 32)[0]
    tree = gc.fit_spade(gc.datasets.simulate_sample(1000, 32)[0], k=20, backend="numpy")
    cupy = use_cupy()
    get_backend("cuda")
    cupy.traffic.clear()
    cupy.launches.clear()
    tree.predict(sample, backend="cuda")
    print(cupy.traffic, cupy.launches)
    assert cupy.traffic["operations"] + len(cupy.launches) < 50
    assert sample.events.nbytes < cupy.traffic["up"] < sample.events.nbytes + 10_000
    assert 4 * 20_000 < cupy.traffic["down"] < 4 * 20_000 + 50_000
    assert cupy.traffic["waits"] <= 8


def test_kernels_are_compiled_once_and_again_if_their_file_is_damaged(use_cupy):
    for expected in (4, 0, 1):
        cupy = use_cupy()
        get_backend("cuda")
        assert cupy.compilations == expected
        if not expected:
            next(Path(os.environ["CUPY_CACHE_DIR"]).iterdir()).write_bytes(b"cut short")


def test_a_card_with_a_wrong_transform_is_refused(use_cupy):
    use_cupy(edit=lambda source: source.replace("1. / 5", "1. / 6"))
    with pytest.raises(gc.BackendError, match="wrong answers for arcsinh"):
        get_backend("cuda")


def test_a_sample_that_does_not_fit_on_the_card_is_labelled_all_the_same(use_cupy):
    sample = gc.datasets.simulate_sample(4000, 8)[0]
    tree = gc.fit_spade(gc.datasets.simulate_sample(500, 8)[0], k=5, backend="numpy")
    use_cupy(largest_array=100_000)
    pd.testing.assert_frame_equal(*(tree.predict(sample, backend=name).nodes for name in ("cuda", "numpy")))


def test_the_k_nearest_take_one_pass_and_no_launch_is_long(use_cupy, monkeypatch):
    cupy = use_cupy()
    points = cells(300, 10)
    expected = CudaBackend(cupy).kneighbors(points, points, 30, Metric.EUCLIDEAN)
    assert [name for name, _ in cupy.launches] == ["k_nearest"]
    monkeypatch.setattr("gpucyto.engine.cuda.backend.LAUNCH_WORK", 100 * (points.size + HAND_DOWN_WORK * 29**2))
    np.testing.assert_array_equal(CudaBackend(cupy).kneighbors(points, points, 30, Metric.EUCLIDEAN), expected)
    assert len(cupy.launches) == 1 + 3


def test_no_long_list_is_kept_in_order_at_a_large_k(use_cupy):
    cupy = use_cupy()
    points = cells(5000, 6)
    found = CudaBackend(cupy).kneighbors(points[:20], points, 1024, Metric.EUCLIDEAN)
    np.testing.assert_array_equal(found, Backend().kneighbors(points[:20], points, 1024, Metric.EUCLIDEAN))
    assert [name for name, _ in cupy.launches] == ["k_nearest", "keys_up_to"]


def test_every_thread_that_launches_has_taken_the_callers_device(use_cupy, monkeypatch):
    monkeypatch.setenv("GPUCYTO_THREADS", "2")
    cupy = use_cupy()
    samples = gc.datasets.simulate_batch(2, 150, 4).samples
    gc.fit_spade(samples, k=5, align="sample", backend="cuda")
    assert len(cupy.launchers) > 2
    assert cupy.launchers - cupy.streams <= {threading.current_thread()}


@pytest.mark.parametrize("margin", ["score * score * 1.000001f", "* stretches[query]"])
def test_a_pruning_bound_that_is_too_tight_is_caught(use_cupy, margin):
    tighter = {"* stretches[query]": "* stretches[query] * 0.99998f"}.get(margin, "score * score")
    with pytest.raises(AssertionError):
        check_long_walks(use_cupy(edit=replacing(margin, tighter)))


def test_threads_load_a_backend_once_and_may_meet_a_half_imported_cupy(use_cupy, monkeypatch):
    use_cupy()
    with ThreadPoolExecutor(3) as threads:
        assert len({id(backend) for backend in threads.map(get_backend, ["cuda"] * 3)}) == 1
    monkeypatch.setitem(sys.modules, "cupy", ModuleType("cupy"))
    assert array_module(np.zeros(1)) is np
