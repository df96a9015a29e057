"""The CPU execution of the kernels catches broken ones, and the backend survives what a GPU can do to it."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

import gpucyto as gc
from gpucyto.engine.backend import Metric
from gpucyto.engine.cuda.backend import CHUNK_VALUES, CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.source import Tile, kernel_source
from gpucyto.engine.select import get_backend
from gpucyto.engine.selftest import disagreements

from emulator import KernelFault
from engine.test_contract import HARD_CASES, cells, check_primitives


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
    assert cupy.launches == [("next_nearest", (1, 8))]  # few queries: the references are split across blocks


def test_the_byte_filter_settles_most_queries_itself(use_cupy):
    cupy, points = use_cupy(), cells(3000)
    CudaBackend(cupy, byte_filter=ByteFilter(least_points=0)).kneighbors(
        points[:200], points[200:], 1, Metric.MANHATTAN
    )
    assert [name for name, _ in cupy.launches] == ["next_nearest", *["collect_candidates", "check_candidates"] * 4]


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


def test_cuml_serves_neighbours_and_the_radius_and_on_request_upsampling(use_cupy):
    cupy, points = use_cupy(cuml=SimpleNamespace(NearestNeighbors=CountedNeighbors)), cells(500)
    assert gc.available_backends()[:2] == ["cuda", "cuml"]
    cupy.launches.clear()
    assert isinstance(gc.kneighbors(cupy.asarray(points), points, 5, backend="cuda")[0], cupy.ndarray)
    assert cupy.launches == []

    searches = {}
    for name in ("numpy", "cuda", "cuml"):
        CountedNeighbors.searches = 0
        labels = gc.fit_spade(points, k=9, backend=name).labels[0]
        searches[name] = CountedNeighbors.searches, labels.tolist()
    assert 0 == searches["numpy"][0] < searches["cuda"][0] < searches["cuml"][0]
    assert searches["numpy"][1] == searches["cuda"][1] == searches["cuml"][1]


def test_a_cuml_that_fails_is_reported_and_passed_over(use_cupy):
    use_cupy(cuml=SimpleNamespace(NearestNeighbors=None))
    with pytest.warns(gc.GpucytoWarning, match="cuML is installed but not used"):
        assert get_backend("cuda").device == "emulated GPU"
    with pytest.raises(gc.BackendError, match="cuml"):
        get_backend("cuml")
