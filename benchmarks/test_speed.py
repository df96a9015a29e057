"""The CPU speed targets, each a ratio to the fastest peer in the same run. Needs the peers extra.

pytest benchmarks
"""

import pytest

from gpucyto.benchmark.cases import (
    centers_case,
    many_neighbors_case,
    match_case,
    pairwise_case,
    search_case,
    spade_case,
    ward_case,
)
from gpucyto.benchmark.timing import run_case
from gpucyto.datasets import simulate_events

CPU = ["numba"]


def events(count, markers):
    return simulate_events(count, markers, seed=11)[0]


def check(benchmark, case, ratio, peer):
    pytest.importorskip(peer)
    row = run_case(case)
    benchmark.extra_info.update(row)
    benchmark.pedantic(case.ours["numba"], rounds=3)
    assert row["disagree"] == []
    assert row["ratio"] >= ratio, row["seconds"]


@pytest.mark.parametrize(
    ("job", "markers", "queries", "ratio"),
    [("nearest", 24, 16_000, 15), ("nearest", 32, 16_000, 15), ("nearest", 10, 16_000, 5)]
    + [("count_within", 24, 16_000, 25), ("count_within", 32, 16_000, 25), ("count_within", 10, 16_000, 20)]
    + [
        (job, *size, 2)
        for job in ("nearest", "count_within")
        for size in ((2, 16_000), (4, 16_000), (100, 16_000), (24, 1000))
    ],
)
def test_search(benchmark, job, markers, queries, ratio):
    check(benchmark, search_case(job, events(66_000, markers), queries, 50_000, CPU), ratio, "faiss")


@pytest.mark.parametrize("cells", [20_000, 50_000])
@pytest.mark.parametrize(("markers", "ratio"), [(24, 10), (10, 5)])
def test_ward(benchmark, markers, cells, ratio):
    check(benchmark, ward_case(events(cells, markers), cells, CPU), ratio, "fastcluster")


def test_labelling_by_centres(benchmark):
    check(benchmark, centers_case(events(1_000_000, 32), 200, CPU), 2, "faiss")


def test_pairwise_distances(benchmark):
    points = events(1_000_000, 32)
    check(benchmark, pairwise_case(points, points[:200], CPU), 2, "faiss")


def test_many_neighbours(benchmark):
    points = events(52_000, 32)
    check(benchmark, many_neighbors_case(points[:2000], points[2000:], 1024, CPU), 2, "numpy")


@pytest.mark.xfail(reason="Density and populations cost as much for one file as for a batch.")
@pytest.mark.parametrize("markers", [32, 10])
def test_spade(benchmark, markers):
    check(benchmark, spade_case(events(1_000_000, markers), CPU), 2, "pyFlowSOM")


@pytest.mark.parametrize(("count", "markers", "clusters", "bins"), [(268_000, 2, 5, 256), (2_000_000, 32, 200, 16_384)])
def test_match(benchmark, count, markers, clusters, bins):
    check(benchmark, match_case(events(count, markers), clusters, bins, CPU), 10, "scipy")
