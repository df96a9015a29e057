import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

import gpucyto as gc
from gpucyto.qfmatch.steps import dbm

from helpers import blobs


@pytest.mark.parametrize("events", [1000, 30_000])
def test_one_gaussian_is_one_cluster(events):
    counts = [gc.dbm_clusters(np.random.default_rng(seed).normal(size=(events, 2))).max() for seed in range(20)]
    assert counts.count(1) >= 19


@pytest.mark.parametrize("seed", range(5))
def test_two_hills_stay_apart_across_their_saddle(seed):
    points, truth = blobs([[0, 0], [4, 0]], [6000, 4000], seed, sd=1)
    labels = gc.dbm_clusters(points)
    assert labels.max() == 2
    assert np.mean(labels == truth + 1) > 0.93


def test_a_rare_population_and_one_stray_event():
    points, truth = blobs([[0, 0], [7, 0], [3, 8], [1e6, 0]], [20_000, 5000, 500, 1], sd=1)
    labels = gc.dbm_clusters(points)
    assert (labels.max(), labels[-1]) == (3, -1)
    assert np.mean(labels[truth == 2] == 3) > 0.8


def test_the_density_and_its_slope_are_the_kernel_estimates():
    places, bandwidths = np.random.default_rng(0).normal(128, 25, (2, 500)), np.array([9.0, 12.0])
    surface = dbm.Surface(dbm._bilinear_weights(places), 500, bandwidths)
    x, y = (np.array([[110], [140]]) - places) / bandwidths[:, None]
    kernels = norm.pdf(x) * norm.pdf(y) / bandwidths.prod()
    density = surface.mean_of((0, 0))
    assert density[110, 140] == pytest.approx(kernels.mean(), rel=0.01)
    assert surface.error_of(density, surface.mean_of((0, 0), (0, 0)))[110, 140] == pytest.approx(
        kernels.std(ddof=1) / 500**0.5, rel=0.01
    )
    assert surface.mean_of((1, 0))[110, 140] == pytest.approx((-x / 9 * kernels).mean(), rel=0.02)


def test_a_gating_sequence():
    events, populations = gc.datasets.simulate_events(30_000, 4)  # CD3, CD20, CD4, CD8
    first = gc.dbm_clusters(events[:, :2])
    t_cells = first == max(set(first) - {-1}, key=lambda label: events[first == label, 0].mean())
    assert adjusted_rand_score(populations[t_cells], gc.dbm_clusters(events[t_cells, 2:])) > 0.85


def test_degenerate_input():
    assert gc.dbm_clusters(np.empty((0, 2))).shape == (0,)
    assert gc.dbm_clusters([[0, 0], [1, 1], [5, 2]]).tolist() == [-1] * 3
    assert set(gc.dbm_clusters(np.ones((100, 2)))) == {1}
    assert gc.dbm_clusters(blobs([[0, 0], [5, 0]], [900, 900])[0] * [1, 0]).max() == 2
    with pytest.raises(gc.InputError, match="two markers"):
        gc.dbm_clusters(np.ones((9, 3)))


@pytest.mark.parametrize("seed", range(4))
def test_clusters_are_connected(seed):
    points = blobs([[3, 1], [0, 1], [0, 4], [1.5, 2]], [2000, 500, 150, 300], seed, sd=0.6)[0]
    places = ((points - points.min(axis=0)) / np.ptp(points, axis=0) * 255).T
    grid = dbm._grid_clusters(dbm.Surface(dbm._bilinear_weights(places), len(points), np.array([10.0, 10.0]))).reshape(
        256, 256
    )
    assert len(np.unique(grid)) == 4
    for cluster in np.unique(grid)[1:]:  # the edge of the background can cut off a few grid points
        pieces = np.bincount(ndimage.label(grid == cluster, np.ones((3, 3)))[0].ravel())[1:]
        assert pieces.max() > 0.97 * pieces.sum()
