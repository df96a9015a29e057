"""What only the CUDA backend has: device arrays, chunks, tiles and the byte filter. Runs on a GPU too."""

import numpy as np
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.engine.backend import Backend, Metric
from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.source import TILES
from gpucyto.engine.select import get_backend
from gpucyto.engine.selftest import disagreements

from engine.test_contract import HARD_CASES, cells
from helpers import contract

BACKENDS = ("cuda", "emulated")


@pytest.fixture
def cupy(backend):
    return get_backend(backend).xp


@pytest.mark.parametrize("asked", ["cuda", "numpy"])
def test_device_arrays_give_device_arrays(cupy, asked):
    points = cells(200, 5)
    queries, truth = cupy.asarray(points[:50]), contract(points[:50], points)
    answers = {
        "pairwise": (gc.pairwise_distances(queries, points, backend=asked), truth),
        "count": (gc.count_within(queries, cupy.asarray(points), 2, backend=asked), (truth < 2).sum(axis=1)),
        "nearest": (gc.nearest(queries, points, backend=asked)[0], truth.argmin(axis=1)),
        "ward": (gc.ward_clusters(queries, 3, backend=asked), gc.ward_clusters(points[:50], 3, backend="numpy")),
    }
    for answer, expected in answers.values():
        assert isinstance(answer, cupy.ndarray)
        np.testing.assert_array_equal(answer.get(), expected)
    with pytest.raises(gc.InputError, match=r"\[0, 1\]"):
        gc.nearest(cupy.asarray([[0, np.nan]]), [[0, 0]], backend=asked)


def test_small_chunks_change_nothing(cupy):
    chunked = CudaBackend(cupy, chunk_values=5000, byte_filter=ByteFilter(capacity=40, least_points=0))
    assert disagreements(chunked) == []
    points = cells(300, 35)
    on_device = chunked.kneighbors(cupy.asarray(points[:9]), cupy.asarray(points), 20, Metric.MANHATTAN)
    np.testing.assert_array_equal(
        [each.get() for each in on_device], Backend().kneighbors(points[:9], points, 20, Metric.MANHATTAN)
    )


@pytest.mark.parametrize("tile", TILES[1:], ids=str)
def test_every_candidate_tile_agrees(cupy, tile):
    assert disagreements(CudaBackend(cupy, tile, byte_filter=ByteFilter(least_points=0))) == []


@pytest.mark.parametrize("capacity", [2, 256])
@pytest.mark.parametrize("case", HARD_CASES)
def test_the_byte_filter_changes_nothing(cupy, case, capacity):
    points = HARD_CASES[case](np.random.default_rng(0)).astype(np.float32)
    filtered = CudaBackend(cupy, byte_filter=ByteFilter(capacity=capacity, least_markers=1, least_points=0))
    for refs in (points[140:], points[140:145]):
        truth, (indices, distances) = (
            contract(points[:140], refs),
            filtered.kneighbors(points[:140], refs, 1, Metric.MANHATTAN),
        )
        np.testing.assert_array_equal(indices[:, 0], truth.argmin(axis=1))
        np.testing.assert_array_equal(distances[:, 0], truth.min(axis=1))


@pytest.mark.parametrize("order", ["random", "all tied", "sample far", "sample near"])
def test_many_neighbours_whatever_the_sample_of_references_shows(cupy, order):
    refs = cells(900, 4) * (order != "all tied")
    refs[::4] += 50 * (order == "sample far")
    refs[np.arange(900) % 4 > 0] += 50 * (order == "sample near")
    for metric in (Metric.MANHATTAN, Metric.EUCLIDEAN):
        found, defined = (each.kneighbors(cells(20, 4), refs, 64, metric) for each in (CudaBackend(cupy), Backend()))
        np.testing.assert_array_equal(found, defined)


def test_a_launch_refuses_the_wrong_kind_of_array(cupy):
    kernels, points = CudaBackend(cupy).kernels(Metric.MANHATTAN), cupy.zeros((4, 2), np.float32)
    for counts in (np.zeros(4, np.uint32), cupy.zeros(4, np.int64), cupy.zeros(8, np.uint32)[::2]):
        with pytest.raises(TypeError, match="counts must be a contiguous device array of uint32"):
            kernels.reduce("count_below", kernels.queries(points), kernels.refs(points), 1, counts)


def check_long_walks(cupy):
    """Two blocks share twelve tiles, so each prunes by what the other found, among many exact ties."""
    rng = np.random.default_rng(0)
    distinct = cells(500, 6)
    queries = distinct[:100]
    refs = distinct[rng.integers(100, 500, 1500)]
    engine = CudaBackend(cupy, byte_filter=None)
    with pytest.MonkeyPatch.context() as patch:
        for metric in (Metric.MANHATTAN, Metric.EUCLIDEAN):
            patch.setattr(engine.kernels(metric), "_blocks", 2)
            for k in (1, 2, 30):
                np.testing.assert_array_equal(
                    *(each.kneighbors(queries, refs, k, metric) for each in (engine, Backend()))
                )
        for own, others in ((50, [1, 1, 90]), (3, [3]), (7, [5]), (11, [3]), (13, [7])):
            sizes = np.append(np.full(100, own), rng.choice(others, 1500)).astype(np.float32)
            problem = (np.vstack([queries, refs]), sizes, np.arange(100))
            np.testing.assert_array_equal(engine.ward_partners(*problem), Backend().ward_partners(*problem))


def test_pruning_changes_nothing_when_a_block_walks_many_tiles(cupy):
    check_long_walks(cupy)


@pytest.mark.parametrize("options", [{}, {"gate": "CD3 < 150"}, {"align": "sample", "cell_types": "human"}], ids=str)
def test_raw_gated_and_aligned_samples_give_the_cpus_tables(cupy, options):
    events = 5 * np.sinh(gc.datasets.simulate_events(2000, markers=8)[0])
    table = pd.DataFrame(events, columns=gc.datasets.LINEAGE[:8])
    samples = {"a": table[::2], "b": table[1::2] * np.float32([1.8, 0.5] * 4)}
    expected = gc.fit_spade(samples, k=12, backend="numpy", **options)
    found = expected.predict(samples, backend="cuda")
    assert "align" not in options or expected.alignment.abs().max(axis=None) > 0.1
    np.testing.assert_array_equal(np.concatenate(found.labels), np.concatenate(expected.labels))
    for name in ("nodes", "level_statistics"):
        ours, theirs = (getattr(run, name) for run in (found, expected))
        pd.testing.assert_frame_equal(ours.filter(like="median"), theirs.filter(like="median"), check_exact=True)
        pd.testing.assert_frame_equal(ours, theirs)
