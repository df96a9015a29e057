"""Each step of SPADE against a slow, literal version."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import gpucyto as gc
from gpucyto.engine.select import get_backend
from gpucyto.spade.steps import density
from gpucyto.spade.steps.downsample import Downsampled, pool_cells, target_density
from gpucyto.spade.steps.rounds import cluster_in_rounds
from gpucyto.spade.steps.settings import PRESETS, Settings

from helpers import blobs, contract, same_partition


def local_density(points, preset="default", **overrides):
    settings = replace(PRESETS[preset], **{"k": 10} | overrides)
    return density.local_density(np.float32(points), settings, np.random.default_rng(0), get_backend())


@pytest.fixture(scope="module")
def cells():
    return gc.datasets.simulate_events(1500, 12)[0]


def test_the_published_density(cells):
    found, distances = local_density(cells, "paper"), contract(cells, cells)
    assert found.radius == pytest.approx(5 * np.median(np.sort(distances)[:, 1]))
    np.testing.assert_array_equal(found.local, (distances < np.float32(found.radius)).sum(axis=1))


def test_the_default_radius_holds_a_twentieth_and_drops_only_lone_cells(cells):
    points = np.vstack([cells, np.full((1, 12), 50), np.full((2, 12), -50) + [[0], [0.1]]])
    found = local_density(points)
    assert np.median(found.local) / len(points) == pytest.approx(0.05, abs=0.01)
    assert found.alone.tolist() == [1500]


@pytest.mark.parametrize("markers", [2, 12])
def test_counts_against_a_subset_estimate_the_exact_ones(markers):
    points = gc.datasets.simulate_events(40_000, markers)[0] + np.random.default_rng(0).normal(
        0, 0.1, (40_000, markers)
    )
    found = local_density(points)
    exact = gc.count_within(points, points, found.radius)
    assert np.corrcoef(found.local, exact)[0, 1] > 0.95
    assert found.local.mean() == pytest.approx(exact.mean(), rel=0.05)


@pytest.mark.parametrize("markers", [2, 12, 30])
def test_unfinished_counts_rule_out_no_cell_that_would_be_kept(markers):
    points = gc.datasets.simulate_events(60_000, markers)[0]
    screened, whole = (
        density.local_density(points, PRESETS["default"], np.random.default_rng(0), get_backend(), 0.05, wanted)
        for wanted in (1200, np.inf)
    )
    assert (screened.local != whole.local).mean() > 0.4
    np.testing.assert_array_equal(screened.alone, whole.alone)
    target = target_density(whole.local, 1200)
    expected_to_keep = np.minimum(1, target_density(screened.local, 1200) / whole.local).sum()
    assert expected_to_keep == pytest.approx(1200, abs=1200**0.5)
    np.testing.assert_array_equal(*(each.chances * each.local < target for each in (screened, whole)))
    assert np.median(screened.typical) == pytest.approx(np.median(whole.local), rel=0.1, abs=25)  # one reference


def test_duplicates_do_not_make_the_radius_zero(cells):
    assert local_density(np.repeat(cells[:300], 3, axis=0)).radius > 1
    assert local_density(np.zeros((50, 3))).local.tolist() == [50] * 50


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=50), st.floats(0.01, 1))
def test_the_target_density_keeps_the_wanted_number(densities, share):
    densities = np.array(densities, float)
    target = target_density(densities, share * len(densities))
    assert np.minimum(1, target / densities).sum() == pytest.approx(share * len(densities))


@pytest.mark.parametrize(
    ("setting", "kept"),
    [({}, 2000), ({"target_share": 0.3}, 6000), ({"target_number": 500}, 500), ({"target_percentile": 100}, 20_000)],
)
def test_each_kind_of_target(setting, kept):
    events = gc.datasets.simulate_events(20_000, 12)[0]
    assert gc.fit_spade(events, k=10, **setting).diagnostics["kept"].item() == pytest.approx(kept, rel=0.1)


def test_downsampling_evens_out_density():
    points, _ = blobs([[0, 0, 0], [9, 9, 9]], [30_000, 300])
    pool = gc.fit_spade(points, k=5, upsampling="cell").model.tree.references
    assert np.mean(pool[:, 0] > 5) > 5 * 300 / 30_300


def test_the_outlier_percentile_drops_the_sparsest(cells):
    found = gc.fit_spade(cells, k=10, outlier_percentile=10).diagnostics["outliers"].item()
    assert found == pytest.approx(150, abs=25)


def test_the_pool_is_the_lowest_tickets_of_all_samples():
    tickets = np.random.default_rng(0).random((4, 50))
    samples = [
        Downsampled(np.float32(own[:, None]), own, *[np.zeros((0, 1), np.float32), np.empty(0)] * 2) for own in tickets
    ]
    pool = pool_cells(iter(samples), Settings(k=3, pool_size=60)).pool
    np.testing.assert_array_equal(pool[:, 0], np.float32(np.sort(tickets, axis=None)[:60]))


def rounds_by_the_book(cells, k):
    clusters, rounds = [[cell] for cell in range(len(cells))], 0
    while len(clusters) > k:
        owner = {cell: at for at, members in enumerate(clusters) for cell in members}
        joined, merged = set(), []
        for at in sorted(range(len(clusters)), key=lambda at: len(clusters[at])):
            others = sorted(cell for cell in owner if owner[cell] != at)
            median = np.median(cells[clusters[at]], axis=0)
            target = owner[others[contract([median], cells[others]).argmin()]]
            if not joined & {at, target} and len(clusters) - len(merged) > k:
                joined |= {at, target}
                merged.append(clusters[at] + clusters[target])
        clusters, rounds = (
            sorted(merged + [c for at, c in enumerate(clusters) if at not in joined], key=min),
            rounds + 1,
        )
        if rounds == 5:
            singles = [members for members in clusters if len(members) == 1][: len(clusters) - k]
            clusters = [members for members in clusters if members not in singles]
    labels = np.zeros(len(cells), int)
    for number, members in enumerate(clusters, 1):
        labels[members] = number
    return labels


@pytest.mark.parametrize("k", [1, 6, 150])
def test_clustering_in_rounds(cells, k):
    np.testing.assert_array_equal(cluster_in_rounds(cells[:300], k, get_backend()), rounds_by_the_book(cells[:300], k))


def test_the_default_labels_by_the_nearest_centre(cells):
    result = gc.fit_spade(cells, k=25)
    np.testing.assert_array_equal(result.labels[0], contract(cells, result.centers, "euclidean").argmin(axis=1) + 1)


def test_the_published_centres_tree_and_upsampling(cells):
    result = gc.fit_spade(cells, k=25, upsampling="cell", tree="mst")
    tree = result.model.tree
    assert same_partition(tree.reference_nodes, gc.ward_clusters(tree.references, 25))
    means = [tree.references[tree.reference_nodes == node].mean(axis=0) for node in range(1, 26)]
    np.testing.assert_allclose(result.centers, means, atol=1e-5)
    shortest = minimum_spanning_tree(cdist(means, means, "cityblock"))
    assert set(map(frozenset, result.edges - 1)) == set(map(frozenset, zip(*shortest.nonzero(), strict=True)))
    np.testing.assert_array_equal(
        result.labels[0], tree.reference_nodes[contract(cells, tree.references).argmin(axis=1)]
    )


@given(st.integers(1, 60), st.integers(1, 3), st.sampled_from(["default", "paper"]), st.data())
def test_every_node_has_an_event_or_k_is_refused(events, markers, preset, data):
    points = np.random.default_rng(events).integers(0, 4, (events, markers))
    samples, k = np.array_split(points, min(events, 2)), data.draw(st.integers(1, 20))
    if k > len(np.unique(points, axis=0)):
        with pytest.raises(gc.InputError, match="Lower k"):
            gc.fit_spade(samples, k=k, preset=preset)
    else:
        assert set(np.concatenate(gc.fit_spade(samples, k=k, preset=preset).labels)) == set(range(1, k + 1))


def test_the_order_of_samples_changes_nothing_and_the_seed_does(cells):
    samples = np.split(cells, [400, 900])
    forward, backward, other = (
        gc.fit_spade(given, k=15, seed=seed, pool_size=100)
        for given, seed in ((samples, 0), (samples[::-1], 0), (samples, 1))
    )
    np.testing.assert_array_equal(np.concatenate(forward.labels), np.concatenate(backward.labels[::-1]))
    assert not np.array_equal(forward.labels[0], other.labels[0])


@pytest.mark.parametrize(
    "setting",
    [
        {"k": 0},
        {"k": 2.5},
        {"seed": -1},
        {"preset": "fast"},
        {"radius_multiple": 0},
        {"target_share": 1.5},
        {"pool_size": 3},
        {"outlier_percentile": 101},
        {"clustering": "kmeans"},
        {"tree": "oak"},
        {"cofactor": -5},
        {"target_share": 0.1, "target_number": 5},
    ],
)
def test_a_bad_setting_is_named(cells, setting):
    with pytest.raises(gc.InputError, match=next(iter(setting))):
        gc.fit_spade(cells, **{"k": 10} | setting)


def test_the_simulator_is_as_hard_as_real_data():
    events, populations = gc.datasets.simulate_events(20_000, 24)
    nearest = np.median(gc.kneighbors(events[:500], events, 2)[1][:, 1])
    assert 0.25 <= nearest / np.median(gc.pairwise_distances(events[:500])) <= 0.34
    assert np.mean(events == 0) > 0.2
    assert 0 < np.mean(populations == "progenitor") < 0.005


def test_a_rare_population_gets_a_node():
    events, populations = gc.datasets.simulate_events(30_000, 14)
    shares = gc.fit_spade(events, k=100).population_shares([populations])
    assert (shares[["pDC", "progenitor"]].max() > 0.8).all()


def test_cells_are_not_dropped_because_debris_outnumbers_them(cells):
    debris = np.arcsinh(
        np.random.default_rng(0).poisson(0.3, (2000, 12)) * np.random.default_rng(1).random((2000, 12)) / 5
    )
    result = gc.fit_spade(np.vstack([cells, debris]), k=20, upsampling="cell")
    assert result.diagnostics["outliers"].item() == 0
    assert np.mean(result.model.tree.references.max(axis=1) > 2) > 0.9
