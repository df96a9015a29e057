"""Drift is found, taken out and reported, and nothing else is taken for it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc

from helpers import blobs, pairs

# Four lineages. The last marker is one that all cells carry.
LINEAGES = np.array([[0, 0, 5], [5, 0, 5], [0, 5, 5], [5, 5, 5]], float)
SIZES = [600, 500, 400, 300]
SAME = {((name,), (name,)) for name in range(4)}


def test_a_dimmer_marker_refuses_nothing_and_is_reported(tmp_path):
    a = blobs(LINEAGES, SIZES)
    b = blobs(LINEAGES + [0, 0, -1.5], SIZES, seed=1)
    result = gc.match_clusters(*a, *b, out=tmp_path, figures="none")
    assert pairs(result) == SAME
    np.testing.assert_allclose(result.drift, [0, 0, -1.5], atol=0.05)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "drift.csv", index_col="sample").loc["b"], result.drift)
    assert "Drift taken out of b: -1." in str(result)
    np.testing.assert_allclose(result.table["shift_2"], -1.5 / 0.3, rtol=0.1)
    np.testing.assert_allclose(result.table["net_shift_2"], 0, atol=0.25)
    assert result.table["score"].max() < 0.05


def test_the_paper_preset_leaves_drift_in():
    a = blobs(LINEAGES, SIZES)
    b = blobs(LINEAGES + [0, 0, -1.5], SIZES, seed=1)
    result = gc.match_clusters(*a, *b, preset="paper")
    assert not result.drift.any()
    assert result.table["score"].min() > 0.3
    assert not gc.match_samples([a[0], b[0]], [a[1], b[1]], preset="paper").drift.any(axis=None)


@given(st.lists(st.floats(-1, 1), min_size=3, max_size=3), st.integers(0, 100))
def test_any_drift_is_recovered_from_either_side(drift, seed):
    a = blobs(LINEAGES, SIZES, seed)
    b = blobs(LINEAGES + drift, SIZES[::-1], seed + 1)
    result = gc.match_clusters(*a, *b, bins=64)
    assert pairs(result) == SAME
    np.testing.assert_allclose(result.drift, drift, atol=0.1)
    np.testing.assert_allclose(gc.match_clusters(*b, *a, bins=64).drift, -result.drift, atol=1e-12)


@pytest.mark.parametrize("shifted", [[0], [0, 1]])
def test_a_shift_in_some_populations_is_not_drift(shifted):
    centers = LINEAGES.copy()
    centers[shifted, 2] += 0.6
    result = gc.match_clusters(*blobs(LINEAGES, SIZES), *blobs(centers, SIZES, seed=1))
    assert not result.drift.any()
    assert result.match_of(0).net_shifts["2"] == pytest.approx(2, abs=0.25)


def test_a_missing_and_a_new_population_are_still_found_under_drift():
    a = blobs(LINEAGES, [600, 500, 400, 0])
    b = blobs(LINEAGES + [0, 0, -1], [600, 500, 0, 300], seed=1)
    result = gc.match_clusters(*a, *b)
    assert (result.only_in_a, result.only_in_b) == ((2,), (3,))
    np.testing.assert_allclose(result.drift, [0, 0, -1], atol=0.05)


def test_the_subsets_of_another_lineage_are_not_drift():
    subsets = np.array([[0, 0], [2, 0], [0, 2]])
    helpers = blobs(np.hstack([subsets, [[4, 0]] * 3]), [300] * 3)
    killers = blobs(np.hstack([subsets, [[0, 4]] * 3]), [300] * 3, seed=1)
    assert not gc.match_clusters(*helpers, *killers).matches


@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_a_drift_of_nearly_half_the_gap_between_subsets(seed):
    grid = np.array([[x, y] for x in (0, 1.5, 3) for y in (0, 1.5)]) + np.linspace(0, 0.5, 6)[:, None] ** 0.5
    result = gc.match_clusters(*blobs(grid, [300] * 6, seed), *blobs(grid + [0.7, 0], [300] * 6, seed + 1))
    assert pairs(result) == {((name,), (name,)) for name in range(6)}


@pytest.mark.parametrize("drift", [1.3, 2])
def test_a_drift_as_large_as_the_gap_between_subsets_is_mostly_undone(drift):
    """Subsets on a regular grid are the hardest case, since a neighbour fits almost as well."""
    grid = np.array([[x, y] for x in (0, 1.5, 3) for y in (0, 1.5)]) + np.linspace(0, 0.5, 6)[:, None] ** 0.5
    results = [
        gc.match_clusters(*blobs(grid, [300] * 6, seed), *blobs(grid + [drift, 0], [300] * 6, seed + 1))
        for seed in range(0, 40, 2)
    ]
    assert sum(pairs(result) == {((name,), (name,)) for name in range(6)} for result in results) >= 16


@pytest.mark.parametrize("moved", [slice(None), 0])
def test_half_of_a_population_that_moved_is_not_new(moved):
    """The lower half lands on the first sample's population, so alone it scores better than the whole."""
    centers = LINEAGES.copy()
    centers[moved, 2] += 0.25
    points, labels = blobs(centers, SIZES, seed=1)
    labels[(labels == 0) & (points[:, 2] > 5.25)] = 9
    a = blobs(LINEAGES, SIZES)
    assert gc.match_clusters(*a, points, labels, preset="paper").only_in_b == (9,)
    assert gc.match_clusters(*a, points, labels).match_of(0).b == (0, 9)


@pytest.fixture(scope="module")
def drifting():
    drifts = np.array([[0, 0, 0], [0.5, 0, -1.5], [0, 0.4, 1.5], [-0.5, 0, 0], [0, -0.4, 0.8]])
    samples, labels = zip(*(blobs(LINEAGES + drift, SIZES, seed) for seed, drift in enumerate(drifts)), strict=True)
    return samples, labels, drifts


@pytest.mark.parametrize("reference", [None, 1])
def test_a_template_reports_each_samples_drift(drifting, reference, tmp_path):
    samples, labels, drifts = drifting
    template = gc.match_samples(samples, labels, reference=reference, out=tmp_path, figures="none")
    origin = np.median(drifts, axis=0) if reference is None else drifts[reference]
    np.testing.assert_array_equal(template.labels, labels)
    np.testing.assert_allclose(template.drift, drifts - origin, atol=0.06)
    np.testing.assert_allclose(template.means, LINEAGES + origin, atol=0.06)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "drift.csv", index_col="sample"), template.drift)
    assert "Most drift taken out of sample" in str(template)


def test_drift_between_two_classes(drifting):
    samples, labels, _ = drifting
    result = gc.match_classes(samples, [each + [0, 0, 2] for each in samples], labels * 2)
    assert pairs(result) == SAME
    np.testing.assert_allclose(result.drift, [0, 0, 2], atol=0.02)


def test_samples_that_dbm_clusters_match_under_drift():
    row = np.array([[0, 5], [3, 5], [6, 5]])
    result = gc.match_clusters(blobs(row, [1500] * 3)[0], None, blobs(row + [0, -2], [1500] * 3, seed=1)[0], None)
    assert len(result.matches) == 3
    np.testing.assert_allclose(result.drift, [0, -2], atol=0.05)
