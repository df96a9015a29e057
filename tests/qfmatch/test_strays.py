"""One stray event changes no distance, range or match. A rare population far out is not stray."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc

from helpers import blobs, pairs

CORNERS = np.array([[0, 0], [5, 0], [0, 5], [5, 5]], float)


@given(st.floats(30, 1e6), st.sampled_from([-1, 1]), st.sampled_from([0, 1, slice(None)]))
def test_a_stray_hardly_moves_the_distance(size, sign, markers):
    a, b = np.random.default_rng(0).normal(size=(2, 2000, 2))
    b[:, 0] += 1
    before = gc.qf_distance(a, b)
    b[7, markers] = sign * size
    assert gc.qf_distance(a, b, transform="none") == pytest.approx(before, rel=0.03)


def test_bins_still_hold_a_stray():
    points = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    points[0] = [100, -100]
    bins = gc.adaptive_bins(points, transform="none")
    assert (bins.low[bins.index] <= points).all()
    assert (points <= bins.high[bins.index]).all()
    np.testing.assert_array_equal(bins.locate(points), bins.index)
    assert np.abs(bins.centers).max() < 4


def test_a_stray_hardly_moves_the_distances_of_a_batch():
    samples = [blobs(CORNERS + step / 4, [500] * 4, step)[0] for step in range(3)]
    before = gc.sample_distances(samples)
    samples[1][0] = 1000
    np.testing.assert_allclose(gc.sample_distances(samples, transform="none"), before, rtol=0.03)


@pytest.mark.parametrize("label", [0, -1, 9])
def test_a_stray_of_any_label_lets_no_unrelated_populations_match(label):
    points, labels = blobs(CORNERS, [500, 500, 500, 0])
    b = blobs(CORNERS, [500, 500, 0, 500], seed=1)
    points[0] = 1000
    labels[0] = label
    result = gc.match_clusters(points, labels, *b, transform="none")
    assert pairs(result) == {((0,), (0,)), ((1,), (1,))}
    assert max(map(abs, result.match_of(0).shifts.values())) < 0.2
    template = gc.match_samples([points, b[0]], [labels, b[1]], transform="none")
    assert len(template.frequencies) == 4 + (label == 9)


def test_a_rare_population_far_out_stays_where_it_is():
    centers = [[0, 0], [40, 0]]
    samples, labels = zip(*(blobs(centers, [20_000, 5], seed) for seed in (0, 1)), strict=True)
    np.testing.assert_allclose(gc.match_samples(samples, labels, transform="none").means, centers, atol=0.3)
