"""Binning and the QF distance, against the paper's own formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

import gpucyto as gc

TIED = arrays(np.float32, st.tuples(st.integers(1, 80), st.integers(1, 3)), elements=st.integers(0, 5).map(float))


def bins_by_the_book(points, levels):
    if not levels:
        return [points]
    values = points[:, points.var(axis=0).argmax()]
    return [
        part
        for side in (values <= np.median(values), values > np.median(values))
        for part in bins_by_the_book(points[side], levels - 1)
    ]


def qf_by_the_book(h, f, centers):
    distances = cdist(centers, centers)
    difference = h / h.sum() - f / f.sum()
    return np.sqrt(difference @ (1 - distances / distances.max()) @ difference)


def test_the_distance_is_equations_1_4_and_5(backend):
    rng = np.random.default_rng(0)
    a, b = np.float32(rng.normal(size=(640, 3))), np.float32(rng.normal(0.4, 1.5, (384, 3)))
    parts = bins_by_the_book(np.column_stack([np.vstack([a, b]), np.arange(1024) // 640 * 1e-9]), 5)
    h, f = np.array([[np.sum(part[:, 3] == 0), np.sum(part[:, 3] > 0)] for part in parts]).T
    centers = np.array([part[:, :3].mean(axis=0) for part in parts])
    assert gc.qf_distance(a, b, bins=32, backend=backend) == pytest.approx(qf_by_the_book(h, f, centers), abs=1e-6)
    assert gc.quadratic_form(h, f, centers, backend=backend) == pytest.approx(qf_by_the_book(h, f, centers), abs=1e-6)
    chi_square = ((h / 640 - f / 384) ** 2 / (h / 640 + f / 384)).sum()
    assert gc.chi_square_distance(a, b, bins=32, backend=backend) == pytest.approx(chi_square)


@pytest.mark.parametrize(
    ("markers", "share", "shift", "published"),
    [(2, 0.1, 5, 0.083), (2, 1, 1, 0.249), (20, 1, 5, 0.7503), (20, 1, 10, 1.0307)],
)
def test_table_1(markers, share, shift, published):
    a, b = np.random.default_rng(0).normal(size=(2, 10_000, markers))
    b[: int(share * 10_000), 0] += shift
    assert gc.qf_distance(a, b) == pytest.approx(published, rel=0.05)


@given(TIED, st.integers(1, 40))
def test_bins_split_by_value(points, count):
    bins, plain = gc.adaptive_bins(points, bins=count), gc.adaptive_bins(points[::-1], bins=count, backend="numpy")
    assert 1 <= len(bins) <= count
    assert bins.counts.min() > 0
    np.testing.assert_array_equal(bins.index, plain.index[::-1])
    np.testing.assert_array_equal(bins.locate(points), bins.index)
    np.testing.assert_array_equal(np.bincount(bins.index), bins.counts)
    assert (bins.low[bins.index] <= points).all()
    assert (points <= bins.high[bins.index]).all()
    assert gc.qf_distance(points, points[::-1], bins=count) == 0


def test_the_number_of_bins():
    points = np.random.default_rng(0).normal(size=(20_000, 2))
    assert len(gc.adaptive_bins(points)) == 1024
    assert len(gc.adaptive_bins(points, bins=300)) == 300
    assert set(gc.adaptive_bins(points, events_per_bin=100).counts) == {78, 79}


def test_the_distance_is_a_metric_that_ignores_scale():
    rng = np.random.default_rng(0)
    counts, centers = rng.poisson(3, (6, 50)), rng.normal(size=(50, 4))
    distances = gc.quadratic_form(counts, counts, centers)
    assert (distances[:, :, None] <= distances[:, None, :] + distances[None] + 1e-9).all()
    np.testing.assert_allclose(distances, distances.T)
    np.testing.assert_allclose(gc.quadratic_form(counts, 7 * counts[2], centers * 1e30), distances[:, 2], atol=1e-6)
    assert gc.quadratic_form([1, 0], [0, 1], [0, 5]) == pytest.approx(2**0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gc.qf_distance(np.ones((3, 2)), np.ones((3, 3))), "same number of markers"),
        (lambda: gc.qf_distance(np.ones((0, 2)), np.ones((3, 2))), "has no events"),
        (lambda: gc.qf_distance([[np.nan]], [[1]]), "no finite value"),
        (lambda: gc.qf_distance([[0]], [[1]], bins=4, events_per_bin=4), "not both"),
        (lambda: gc.qf_distance([[0]], [[1]], bins=10**9), "bins must be"),
        (lambda: gc.quadratic_form([1, 2], [1], [[0], [1]]), "f needs a value for each"),
        (lambda: gc.quadratic_form([1, -2], [1, 1], [[0], [1]]), "not negative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gc.InputError, match=message):
        call()


def test_an_outlying_sample_stands_out(batch):
    samples = {each.name: np.arcsinh(each.events[:, 1:11] / 5) for each in batch.samples}
    samples["odd"] = samples["donor1_reference"] + np.float32([2] + [0] * 9)
    table = gc.sample_distances(samples)
    assert table.mean().idxmax() == "odd"
    assert table.loc["odd", "donor1_reference"] == pytest.approx(
        gc.qf_distance(samples["odd"], samples["donor1_reference"]), rel=0.1
    )
    np.testing.assert_allclose(
        gc.sample_distances(dict(reversed(samples.items()))).loc[table.index, table.columns], table, atol=1e-7
    )


def test_distances_between_the_samples_of_a_tree(result):
    counts = result.counts.to_numpy().T
    assert gc.sample_distances(result).iloc[0, 3] == pytest.approx(
        qf_by_the_book(counts[0], counts[3], result.centers), abs=1e-6
    )


@pytest.mark.parametrize("order", ["random", "sorted", "periodic"])
def test_compiled_binning_is_the_definition_on_long_runs(order):
    points = gc.datasets.simulate_events(256 * 117, 3)[0]
    if order != "random":
        points = points[points[:, 0].argsort()]
    if order == "periodic":  # an evenly spaced sample sees only the lowest values
        points = points.reshape(117, 256, 3).transpose(1, 0, 2).reshape(-1, 3)
    ours, plain = (gc.adaptive_bins(points, bins=500, backend=name) for name in ("auto", "numpy"))
    for part in ("index", "low", "high", "centers"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(plain, part))
