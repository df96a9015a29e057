"""The steps that find populations and join nodes, against slow literal versions and SciPy."""

from dataclasses import fields, replace
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import gpucyto as gc
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.populations.clusters import commonest, nearest_center
from gpucyto.populations.consensus import _first_guess
from gpucyto.populations.contacts import NEIGHBOURS, count_contacts, link_cells
from gpucyto.populations.grouping import GROUP_COST, merge_greedily
from gpucyto.populations.names import MarkerLevels, name_populations
from gpucyto.populations.partitions import Pooled
from gpucyto.populations.pieces import cut_tree, population_stability, rank_edges
from gpucyto.spade.steps import density
from gpucyto.spade.steps.centers import fill_empty_nodes, refine_centers
from gpucyto.spade.steps.downsample import UNIFORM_CELLS, downsample, pool_cells
from gpucyto.spade.steps.settings import PRESETS, Settings
from gpucyto.spade.steps.spanning import cheapest_tree, contact_tree
from gpucyto.spade.steps.tree import Tree, fit_tree

from helpers import same_partition

ENGINE = get_backend()
COMBINATIONS = [{"upsampling": u, "tree": t} for u, t in product(("center", "cell"), ("contacts", "mst"))]


def pool(files, settings, engine=ENGINE):
    total = sum(map(len, files))
    return pool_cells((downsample(file, settings, engine, total) for file in files), settings)


def fit(files, k, seed=0, preset="default", engine=ENGINE, **overrides):
    settings = replace(PRESETS[preset], k=k, seed=seed, **overrides)
    return fit_tree(pool(files, settings, engine), settings, engine)


def simulated(events, markers=14, seed=0):
    return gc.datasets.simulate_events(events, markers, seed=seed)


def blobs(sizes, markers=6, seed=0):
    """Blob i is bright in marker i."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(0, 0.4, (len(truth), markers))
    return (noise + 4 * np.eye(markers)[truth]).astype(np.float32), truth


def populations_of(tree, points):
    return tree.populations()[tree.upsample(points, ENGINE)[0] - 1]


def assert_same_tree(first, second):
    for field in fields(Tree):
        np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name), field.name)


def assert_sound(tree, points, k):
    assert set(tree.upsample(points, ENGINE)[0]) == set(range(1, k + 1))
    assert list(tree.edges[:, 1]) == list(range(2, k + 1))
    assert (tree.edges[:, 0] < tree.edges[:, 1]).all()
    assert sorted(tree.edge_ranks) == list(range(k - 1))
    assert ((tree.support >= 0) & (tree.support <= 1)).all()
    for count in {1, tree.population_count, k}:
        populations = tree.populations(count)
        names = [path[-1] for path in tree.paths(count, [f"m{at}" for at in range(points.shape[1])])]
        assert len(set(names)) == len(set(populations)) == count
        stability = tree.stability(populations)
        assert ((stability > 0) & (stability <= 1)).all()


def test_density_is_counted_only_for_what_the_pool_needs(monkeypatch):
    counted = []
    local_density = density.local_density
    monkeypatch.setattr(
        "gpucyto.spade.steps.downsample.local_density",
        lambda cells, *rest: counted.append(len(cells)) or local_density(cells, *rest),
    )
    points, _ = blobs([200_000, 200], markers=4)
    pooled = pool(np.array_split(points[::-1], 2), Settings(k=10, pool_size=500))
    assert sum(counted) <= 50 * 500 + 2
    assert 400 < len(pooled.pool) <= 500
    assert 0.98 * UNIFORM_CELLS < len(pooled.uniform) <= UNIFORM_CELLS
    assert np.mean(pooled.uniform[:, 1] > 2) == pytest.approx(0.001, abs=0.0005)


def test_a_rare_population_is_enriched_more_than_tenfold_and_keeps_its_own_population():
    points, truth = blobs([250_000, 150_000, 60])
    settings = Settings(k=40, pool_size=6000)
    pooled = pool([points], settings)
    assert np.mean(pooled.pool[:, 2] > 2) > 15 * np.mean(truth == 2)
    assert same_partition(populations_of(fit_tree(pooled, settings, ENGINE), points), truth)


def test_contacts_count_the_links():
    points, _ = simulated(300)
    graph = link_cells(Pooled(points[:50], points), np.random.default_rng(0), ENGINE)
    clusters = np.arange(len(graph.cells)) % 7
    expected = np.zeros((7, 7), int)
    for cell, row in enumerate(cdist(points, points).argsort(axis=1)):
        for other in row[1 : NEIGHBOURS + 1]:
            expected[clusters[cell], clusters[other]] += 1
            expected[clusters[other], clusters[cell]] += 1
    np.testing.assert_array_equal(count_contacts(graph, clusters, 7), expected)


@pytest.mark.parametrize("seed", range(5))
def test_merging_matches_a_literal_version(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(5, 60, 14).astype(float)
    means = rng.random((14, 2)) * 2.5
    distances = cdist(means, means, "minkowski", p=4)
    gaps = distances**4 * np.outer(sizes, sizes) / 2
    contacts = 5 / (0.2 + distances)

    def spread(group):
        return gaps[np.ix_(group, group)].sum() / sizes[group].sum()

    def score(pair):
        a, b = pair
        return (contacts[np.ix_(a, b)].sum() + GROUP_COST) / (spread(a + b) - spread(a) - spread(b))

    def cost(groups):
        between = sum(contacts[np.ix_(a, b)].sum() for a, b in combinations(groups, 2))
        return sum(map(spread, groups)) + between + GROUP_COST * len(groups)

    stages = [[[cluster] for cluster in range(14)]]
    while len(stages[-1]) > 1:
        a, b = max(combinations(stages[-1], 2), key=score)
        stages.append([group for group in stages[-1] if group not in (a, b)] + [a + b])
    cheapest = min(stages, key=cost)
    assert 1 < len(cheapest) < 14
    expected = [next(at for at, group in enumerate(cheapest) if cluster in group) for cluster in range(14)]
    assert same_partition(merge_greedily(contacts, gaps, sizes), expected)


def test_a_group_that_the_typical_grouping_lacks_is_still_proposed():
    groupings = np.tile(np.repeat([0, 1], 500), (5, 1))
    groupings[1:4, :10] = 2
    for repeat in range(1, 4):
        groupings[repeat, 100 * repeat : 100 * repeat + 30] = 1
    assert same_partition(_first_guess(groupings, np.ones(1000)), np.repeat([2, 0, 1], [10, 490, 500]))


def test_refining_moves_the_nodes_borders_to_those_of_the_populations():
    cells = np.random.default_rng(0).random((6000, 3)).astype(np.float32)
    populations = (cells[:, 0] > 0.4).astype(int)

    def misplaced(centers):
        nodes = nearest_center(cells, centers, ENGINE)[0]
        return np.mean(commonest(nodes, populations, 12)[nodes] != populations)

    assert misplaced(refine_centers(cells[:12], cells, populations, ENGINE)) < misplaced(cells[:12]) / 3


def test_empty_nodes_are_filled_or_refused():
    cells = np.repeat(np.arange(5, dtype=np.float32), 50)[:, None]
    assert sorted(fill_empty_nodes(np.full((5, 1), 9, np.float32), cells, ENGINE).ravel())[:4] == [0, 1, 2, 3]
    with pytest.raises(InputError, match="too close"):
        fill_empty_nodes(np.zeros((5, 1), np.float32), cells * np.float32(1e-30), ENGINE)


def test_the_cheapest_tree_is_scipys():
    points = np.random.default_rng(0).random((40, 3))
    costs = cdist(points, points)
    parents = cheapest_tree(costs, 0)
    assert costs[np.arange(1, 40), parents[1:]].sum() == pytest.approx(minimum_spanning_tree(costs).sum())


def test_a_lineage_that_touches_only_along_its_length_is_a_chain():
    angles = np.linspace(0, 6.2, 60)
    centers = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    contacts = 9 * (np.eye(60, k=1, dtype=np.int32) + np.eye(60, k=-1, dtype=np.int32))
    assert list(contact_tree(centers, contacts, np.zeros((1, 60), int), 0, ENGINE)) == list(range(-1, 59))


@given(st.integers(1, 25), st.integers(0, 10_000))
def test_cuts_are_connected_and_nest_and_one_is_the_vote(k, seed):
    rng = np.random.default_rng(seed)
    edges = np.array([(rng.integers(child), child) for child in range(1, k)], int).reshape(-1, 2)
    voted = cut_tree(edges, rng.permutation(k - 1), int(rng.integers(k)) + 1)
    ranks, automatic = rank_edges(edges, rng.integers(0, 3, (k, 2)), rng.integers(8, 50, k), voted)
    cuts = [cut_tree(edges, ranks, count) for count in range(1, k + 1)]
    assert same_partition(cuts[automatic - 1], voted)
    for count, cut in enumerate(cuts, 1):
        assert cut.max() + 1 == count == (cut[edges[:, 0]] != cut[edges[:, 1]]).sum() + 1
        assert len(set(zip(cut, cuts[max(count - 2, 0)], strict=True))) == count


def test_stability_is_the_mean_best_jaccard_index():
    groups = np.array([[0, 0, 1], [0, 0, 0]])
    stability = population_stability(np.array([0, 0, 1]), groups, np.array([30, 30, 40]))
    assert stability == pytest.approx([(1 + 0.6) / 2, (1 + 0.4) / 2])


@pytest.mark.parametrize("overrides", COMBINATIONS)
def test_distinct_populations_are_found_and_crumbs_are_not(overrides):
    points, truth = blobs([4000, 2000, 1000, 40, 3])
    tree = fit([points], 30, **overrides)
    assert_sound(tree, points, 30)
    assert tree.population_count == 4
    assert same_partition(populations_of(tree, points)[truth < 4], truth[truth < 4])
    assert tree.stability(tree.populations()).min() > 0.9


@pytest.mark.parametrize("markers", [2, 5, 30])
def test_one_normal_cloud_is_one_population(markers):
    points = np.random.default_rng(0).normal(size=(5000, markers)).astype(np.float32)
    assert fit([points], 30).population_count == 1


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (600, 800)])
def test_names_tell_the_lineages_on_any_scale(scale, offset):
    points, truth = simulated(8000)
    points = points * np.float32(scale) + np.float32(offset)
    tree = fit([points], 60)
    names = np.array([path[-1] for path in tree.paths(None, gc.datasets.LINEAGE)])[tree.upsample(points, ENGINE)[0] - 1]
    for lineage, marker in (("CD4 T", "CD4+"), ("CD8 T", "CD8+"), ("B", "CD20+"), ("NK", "CD56+")):
        assert np.mean([marker in name.split() for name in names[truth == lineage]]) > 0.9


def test_names_have_levels_and_are_ascii_and_unique():
    centers = np.array([[0, 4], [3, 4], [6, 4], [3, 4], [0, 0]], np.float32)
    levels = MarkerLevels(0.0, np.array([1.5, 1.5]), (centers > 1.5).astype(np.float32))
    names = name_populations(np.arange(5), ["CD45RA", "TCR γδ"], centers, np.array([50, 40, 30, 5, 90]), levels)
    assert names == ["TCR_gd+ CD45RA-", "CD45RA+ TCR_gd+", "CD45RA++ TCR_gd+", "CD45RA+ TCR_gd+ #2", "TCR_gd-"]


@pytest.mark.parametrize("overrides", COMBINATIONS)
def test_one_marker_gives_a_chain(overrides):
    tree = fit([simulated(3000, 1)[0]], 40, **overrides)
    assert np.bincount(tree.edges.ravel()).max() == 2


def test_few_own_events_are_far_and_strange_ones_are():
    points, _ = simulated(6000)
    tree = fit([points], 50)
    assert np.mean(tree.upsample(points, ENGINE)[1] > tree.far_distance) <= 0.01
    assert np.mean(tree.upsample(points[:, ::-1].copy(), ENGINE)[1] > tree.far_distance) > 0.9


def test_the_backend_and_the_order_of_files_change_no_bit():
    files = [simulated(size, 8, size)[0] for size in (400, 700, 500)]
    near_copy = files[0].copy()
    near_copy[1::6] += 1  # rows that do not seed the file's generator
    files.append(near_copy)
    assert_same_tree(fit(files, 20), fit(files[::-1], 20, engine=get_backend("numpy")))


def test_mostly_identical_events_share_one_node_and_one_population():
    points = np.vstack([np.zeros((6000, 14), np.float32), simulated(2000)[0]])
    tree = fit([points], 20)
    assert_sound(tree, points, 20)
    populations = populations_of(tree, points)
    assert np.mean(populations[6000:] == populations[0]) < 0.01


@pytest.mark.parametrize("value", [100, 1e30])
def test_one_stray_event_changes_no_population(value):
    points, truth = blobs([2000, 1000, 500])
    points[0] = value
    assert same_partition(populations_of(fit([points], 20), points)[1:], truth[1:])


@given(
    st.integers(1, 150),
    st.integers(1, 5),
    st.sampled_from([1, 2, 5, 1000]),
    st.sampled_from([1e-12, 1, 1e12]),
    st.floats(0, 1),
    st.sampled_from(COMBINATIONS),
    st.integers(0, 1000),
)
def test_any_small_table_gives_a_sound_tree(events, markers, levels, scale, share, overrides, seed):
    points = (np.random.default_rng(seed).integers(0, levels, (events, markers)) * scale).astype(np.float32)
    k = max(round(share * len(np.unique(points, axis=0))), 1)
    assert_sound(fit([points], k, seed, **overrides), points, k)
