"""Quality flags, and the figures of samples."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection

import gpucyto as gc

from helpers import cli


def changed(sample, name, change):
    return gc.Sample(change(sample.events), sample.channels, sample.markers, sample.keywords, name)


@pytest.fixture(scope="module")
def odd(batch):
    first = batch.samples[0]
    strange = lambda events: np.where(np.arange(len(events))[:, None] % 5, events, 300)  # noqa: E731
    changes = {
        "dim": lambda e: e / 4,
        "bright": lambda e: e * 3,
        "few events": lambda e: e[:150],
        "far from the tree": strange,
    }
    return [changed(first, name, change) for name, change in changes.items()]


def test_later_samples_are_judged_by_the_trees_own(result, odd, tmp_path):
    assert (result.diagnostics["flags"] == "").all()
    result.save(tmp_path / "tree.npz")
    for sample in odd:
        assert sample.name in gc.apply_tree(tmp_path / "tree.npz", sample).diagnostics["flags"].item()
    assert result.predict(odd[0]).diagnostics["brightness"].item() == pytest.approx(-np.log(4), abs=0.3)


def test_a_dim_file_is_flagged_in_its_own_run_and_last_in_the_output(files, odd, tmp_path):
    gc.write_fcs(tmp_path / "weak.fcs", odd[0])
    done = cli(
        "spade", *files, tmp_path / "weak.fcs", "--markers", "CD3,CD4,CD8,CD20", "--k", 10, "--out", tmp_path / "run"
    )
    assert done.stdout.endswith("Flagged, 1 of 5 samples:\n  weak: dim\n")
    assert pd.read_csv(tmp_path / "run" / "samples.csv")["flags"].fillna("").tolist() == [""] * 4 + ["dim"]


def test_distributions_are_each_samples_percentiles(batch, result):
    row = result.distributions.set_index(["sample", "marker"]).loc["donor1_stimulated", "pS6"]
    values = np.arcsinh(batch.samples[1].events[:, batch.samples[1].markers.index("pS6")] / 5)
    np.testing.assert_allclose(
        row, np.percentile(values, [int(name[1:]) for name in row.index], method="lower"), rtol=1e-5
    )
    [curves] = [
        each for each in gc.plot_distributions(result, ["pS6"]).flat[0].collections if isinstance(each, LineCollection)
    ]
    np.testing.assert_allclose(curves.get_segments()[1][:, 0], row)


def test_the_mds_plot_has_a_colour_for_each_condition_and_names_that_do_not_collide():
    points = np.random.default_rng(0).normal(size=(30, 2)) * 0.05 + np.repeat([[0, 0], [1, 0.5]], 15, axis=0)
    names = [f"patient {number} stimulated" for number in range(30)]
    distances = pd.DataFrame(gc.pairwise_distances(points, metric="euclidean"), names, names)
    ax = gc.plot_mds(distances, pd.Series(np.repeat(["_a", "b"], 15), names, name="arm"))
    ax.figure.draw_without_rendering()
    assert [each.get_text() for each in ax.get_legend().get_texts()] == ["_a", "b"]
    boxes = [name.get_window_extent() for name in ax.texts]
    assert len(boxes) >= 10
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
