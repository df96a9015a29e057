"""Many samples, many clusters, small populations, and runs that are interrupted."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gpucyto as gc
from gpucyto.plotting.batches import BATCH_PAGE
from gpucyto.plotting.matches import PAIR_PAGE, SCORES_PAGE
from gpucyto.qfmatch import clusters
from gpucyto.qfmatch.steps import template as template_steps
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.study import labelling

from helpers import blobs, folder_contents, same_partition

CORNERS = np.array([[0, 0], [5, 0], [0, 5], [5, 5]], float)


def replicates(samples, size, seed=0):
    events, populations = gc.datasets.simulate_events(samples * size, 12, seed=seed)
    return np.split(events, samples), np.split(populations, samples)


def test_small_clusters_make_no_copies_of_their_population():
    samples, truths = replicates(120, 400)
    rng = np.random.default_rng(0)
    codes = [np.unique(truth, return_inverse=True)[1] for truth in truths]
    hidden = [rng.permutation(9)[own] for own in codes]
    template = gc.match_samples(samples, hidden, bins=1024)
    assert template.frequencies.index.tolist() == list(range(1, 10))
    table = pd.crosstab(np.concatenate(truths), np.concatenate(template.labels))
    assert (table.max(axis=1) / table.sum(axis=1)).min() > 0.95

    backward = gc.match_samples(samples[::-1], hidden[::-1], bins=1024, backend="numpy")
    np.testing.assert_array_equal(backward.labels[::-1], template.labels)


def test_a_rare_population_of_few_samples_keeps_its_own_identity():
    made = [blobs(CORNERS, [200, 200, 3, 3 if seed < 3 else 0], seed) for seed in range(30)]
    samples, labels = zip(*made, strict=True)
    np.testing.assert_array_equal(np.concatenate(gc.match_samples(samples, labels).labels), np.concatenate(labels))


@pytest.mark.parametrize(
    ("names", "expected"), [(["T", "B", "NK", "B"], ["T", "B", "NK", "new 1"]), ([7, 3, 5, 3], [7, 3, 5, 8])]
)
def test_one_mislabelled_cluster_costs_no_other_its_name(names, expected):
    made = [blobs(CORNERS, [400, 300, 200, 0], seed) for seed in range(3)] + [blobs(CORNERS, [400, 0, 200, 50])]
    template = gc.match_samples([points for points, _ in made], [np.array(names, object)[own] for _, own in made])
    assert template.frequencies.index.tolist() == expected


@pytest.mark.parametrize("reference", [None, 0, 1])
def test_a_sample_that_is_all_background(reference):
    points, labels = blobs(CORNERS, [50] * 4)
    template = gc.match_samples([points] * 3, [labels, labels * 0 - 1, labels], reference=reference)
    assert template.frequencies.sum().tolist() == [100, 0, 100]
    assert len(template.frequencies) == 4


@pytest.mark.parametrize("reference", [None, 2])
def test_scoring_in_groups_changes_nothing(reference, monkeypatch):
    sizes = [np.where(np.arange(4) == seed % 5, 0, 100) for seed in range(14)]
    samples, labels = zip(*(blobs(CORNERS, own, seed) for seed, own in enumerate(sizes)), strict=True)
    whole = gc.match_samples(samples, labels, reference=reference)
    monkeypatch.setattr(template_steps, "GROUP_CLUSTERS", 1)
    grouped = gc.match_samples(samples, labels, reference=reference)
    assert same_partition(np.concatenate(grouped.labels), np.concatenate(labels))
    pd.testing.assert_frame_equal(grouped.members, whole.members, atol=1e-6)


def test_the_work_on_scores_is_linear_in_the_samples(monkeypatch):
    sizes = []
    of = QuadraticForm.of
    monkeypatch.setattr(QuadraticForm, "of", lambda counts, *rest: sizes.append(len(counts)) or of(counts, *rest))
    work = []
    for count in (130, 390):
        sizes.clear()
        gc.match_samples(*zip(*(blobs(CORNERS, [40] * 4, seed) for seed in range(count)), strict=True), bins=64)
        work.append(np.square(sizes).sum())
    assert work[1] < 3.3 * work[0]


@pytest.fixture(scope="module")
def fine():
    """A pair with so many clusters that their histograms are sparse."""
    centers = np.random.default_rng(0).uniform(0, 100, (600, 3))
    sizes = np.arange(600) // 100 + 10
    a, b = blobs(centers, sizes, sd=0.1), blobs(centers, sizes, seed=1, sd=0.1)
    return a, b, gc.match_clusters(*a, *b, bins=700, transform="none")


def test_sparse_scores_are_the_papers_formula(fine):
    (_, labels), _, result = fine
    a, b = (
        pd.crosstab(labels, bins).reindex(columns=range(700), fill_value=0) for bins in np.split(result.bins.index, 2)
    )
    distances = cdist(result.bins.centers, result.bins.centers)
    for row, column in [(0, 0), (3, 599), (598, 17)]:
        difference = a.loc[row] / a.loc[row].sum() - b.loc[column] / b.loc[column].sum()
        expected = np.sqrt(difference @ (1 - distances / distances.max()) @ difference)
        assert result.scores.loc[row, column] == pytest.approx(expected, abs=1e-5)


def test_figures_of_many_clusters_draw_the_largest(fine):
    a, b, result = fine
    ax = gc.plot_scores(result, ax=SCORES_PAGE.for_file())
    assert ax.images[0].get_array().shape == (50, 50)
    assert ax.get_ylabel() == "a (50 of 600)"
    assert min(int(label.get_text()) for label in ax.get_yticklabels()) >= 500
    assert all(len(ax.lines) <= 20 for ax in gc.plot_match(result, axes=PAIR_PAGE.for_file()))
    template = gc.match_samples([a[0], b[0]], [a[1], b[1]], transform="none")
    assert gc.plot_frequencies(template, ax=BATCH_PAGE.for_file()).images[0].get_array().shape == (50, 2)


@pytest.mark.parametrize("task", [clusters.Summarise, labelling.Label])
@pytest.mark.parametrize("as_classes", [False, True])
def test_an_interrupted_match_goes_on_to_the_same_output(task, as_classes, tmp_path, monkeypatch):
    files = [tmp_path / f"{seed}.csv" for seed in range(6)]
    for seed, file in enumerate(files):
        points, labels = blobs(CORNERS, [100] * 4, seed)
        pd.DataFrame(points, columns=["CD3", "CD20"]).assign(gate=np.array(list("TBNM"))[labels]).to_csv(
            file, index=False
        )

    def run(out):
        if as_classes:
            return gc.match_classes(files[:3], files[3:], "gate", out=tmp_path / out)
        return gc.match_samples(files, "gate", out=tmp_path / out)

    run("whole")
    work = task.__call__
    done = []
    broken = [files[5].stem]

    def counted(self, sample, extra):
        if sample.sample.source.name in broken:
            raise OSError("interrupted")
        done.append(sample.sample.source.name)
        return work(self, sample, extra)

    monkeypatch.setattr(task, "__call__", counted)
    with pytest.raises(OSError, match="interrupted"):
        run("resumed")
    broken.clear()
    done.clear()
    run("resumed")
    assert files[5].stem in done
    assert len(done) < len(files) * (1 + (as_classes and task is clusters.Summarise))  # each class, and then both
    assert folder_contents(tmp_path / "resumed") == folder_contents(tmp_path / "whole")
