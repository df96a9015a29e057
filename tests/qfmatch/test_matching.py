"""Matching two samples, and a batch."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc

from helpers import blobs, pairs, same_partition

CORNERS = np.array([[0, 0], [5, 0], [0, 5], [5, 5]])


def same(*names):
    return {((name,), (name,)) for name in names}


def test_matches_frequencies_and_shifts():
    a, b = blobs(CORNERS, [1000, 500, 400, 100]), blobs(CORNERS + [0.3, 0], [100, 900, 500, 500], seed=1)
    result = gc.match_clusters(*a, b[0], 3 - b[1])
    assert pairs(result) == {((name,), (3 - name,)) for name in range(4)}
    first = result.table.iloc[0]
    assert (first["percent_a"], first["percent_b"]) == (50, 5)
    expected = (b[0][:100].mean(axis=0) - a[0][:1000].mean(axis=0)) / a[0][:1000].std(axis=0)
    np.testing.assert_allclose(first[["shift_0", "shift_1"]].astype(float), expected, atol=1e-5)
    np.testing.assert_array_equal(result.relabel(), b[1])
    counts = [
        np.bincount(result.bins.index[rows], minlength=len(result.bins)) for rows in (slice(1000), slice(2000, 2100))
    ]
    assert (
        result.scores.loc[0, 3]
        == first["score"]
        == pytest.approx(gc.quadratic_form(*counts, result.bins.centers), abs=1e-6)
    )


@pytest.mark.parametrize("pieces", [2, 3])
def test_a_split_on_either_side(pieces):
    a, (points, labels) = blobs(CORNERS[:2], [900, 900]), blobs(CORNERS[:2], [900, 900], seed=1)
    labels[900:] += points[900:, 1].argsort().argsort() * pieces // 900
    split = tuple(range(1, pieces + 1))
    result = gc.match_clusters(*a, points, labels)
    assert pairs(result) == {((0,), (0,)), ((1,), split)}
    assert result.table["kind"].tolist() == ["match", "split"]
    assert set(result.relabel()[900:]) == {1}
    assert pairs(gc.match_clusters(points, labels, *a)) == {((0,), (0,)), (split, (1,))}


def test_strangers_are_refused_with_a_reason_unless_the_rule_is_dropped():
    a, b = blobs([[0, 0], [5, 0]], [500, 500]), blobs([[0, 0], [6, 3]], [500, 500], seed=1)
    result = gc.match_clusters(*a, *b)
    assert (pairs(result), result.only_in_a, result.only_in_b) == (same(0), (1,), (1,))
    assert result.table["kind"].tolist() == ["match", "missing", "new"]
    assert "Refused to match 1 and 1: 1 differs by 7" in str(result)
    assert set(result.relabel()[500:]) == {2}
    for loosened in ({"preset": "paper"}, {"max_range_share": 1}, {"max_sd": 20}):
        assert pairs(gc.match_clusters(*a, *b, **loosened)) == same(0, 1)


def test_a_stranger_is_not_merged_into_a_drifted_match():
    a, b = blobs([[0, 0], [4, 0]], [1000, 200]), blobs([[1, 0]], [1000], seed=1)
    assert pairs(gc.match_clusters(*a, *b, preset="paper")) == {((0, 1), (0,))}
    result = gc.match_clusters(*a, *b)
    assert (pairs(result), result.refused["step"].tolist()) == (same(0), ["merge"])


def test_a_tight_population_may_move_by_many_sds():
    (a, labels), (b, _) = (
        blobs([[0, 0], [5, 0]], [2000, 100], sd=0.1),
        blobs([[0, 0], [5.6, 0]], [2000, 100], seed=1, sd=0.1),
    )
    assert pairs(gc.match_clusters(a, labels, b, labels)) == same(0, 1)


@pytest.mark.parametrize(
    ("centers", "sizes_a", "sizes_b"),
    [
        ([[1, 2]], [300], [200]),
        (CORNERS, [1, 1, 1, 1], [1, 1, 1, 1]),
        (CORNERS, [20_000] * 4, [3] * 4),
        (CORNERS, [500, 1, 500, 1], [1, 9, 500, 1]),
    ],
)
def test_small_and_uneven_samples_with_a_constant_marker(centers, sizes_a, sizes_b):
    (a, labels_a), (b, labels_b) = blobs(centers, sizes_a), blobs(centers, sizes_b, seed=1)
    a, b = (np.column_stack([each, np.full(len(each), 0.1)]) for each in (a, b))
    result = gc.match_clusters(a, labels_a, b, labels_b)
    assert pairs(result) == same(*range(len(centers)))
    np.testing.assert_allclose(result.table["shift_2"], 0, atol=1e-6)


@given(st.integers(1, 12), st.integers(0, 1000))
def test_a_sample_matches_itself_and_every_cluster_is_accounted_for(clusters, seed):
    rng = np.random.default_rng(seed)
    a, b = (blobs(rng.normal(size=(clusters, 3)) * 3, rng.integers(20, 60, clusters), seed) for _ in range(2))
    assert [(each.a, each.b, each.score) for each in gc.match_clusters(*a, *a).matches] == [
        ((n,), (n,), 0) for n in range(clusters)
    ]
    result, mirrored = gc.match_clusters(*a, *b), gc.match_clusters(*b, *a)
    assert sorted(sum((each.b for each in result.matches), result.only_in_b)) == list(range(clusters))
    assert pairs(result) == {pair[::-1] for pair in pairs(mirrored)}


def test_labels_of_every_kind(tmp_path, files, result):
    points, numbers = blobs(CORNERS[:3], [200, 200, 200])
    names = np.array(["T", "B", ""], object)[numbers]
    table = pd.DataFrame(points, columns=["CD3", "CD20"])
    table.assign(gate=names).to_csv(tmp_path / "a.csv", index=False)
    gc.write_fcs(
        tmp_path / "b.fcs", gc.Sample(np.column_stack([points, numbers - 1]), ("CD3", "CD20", "mine"), ("",) * 3)
    )
    found = gc.match_clusters(tmp_path / "a.csv", "Gate", tmp_path / "b.fcs", "mine")
    assert (found.markers, pairs(found), found.only_in_a, found.only_in_b) == (
        ("CD3", "CD20"),
        {(("B",), (0,))},
        ("T",),
        (1,),
    )
    assert set(found.relabel()) == {"", "B", 1}
    with_nan = gc.match_clusters(table, [None, *names[1:]], table, pd.Series(np.where(numbers == 2, np.nan, numbers)))
    assert pairs(with_nan) == {(("T",), (0,)), (("B",), (1,))}
    nodes = gc.match_clusters(files[2], result, files[0], result, markers=result.markers)
    assert np.mean([each.a[0] in each.b for each in nodes.matches]) > 0.8


def test_bad_labels():
    points, labels = blobs(CORNERS, [5] * 4)
    for wrong, message in [
        (labels[1:], r"20 events, but its labels have the shape \(19,\)"),
        (labels * 0 - 1, "no clusters"),
        ("gate", "no marker"),
    ]:
        with pytest.raises(gc.InputError, match=message):
            gc.match_clusters(points, labels, points, wrong)


def test_where_matched_populations_differ(batch, files):
    result = gc.match_clusters(
        files[0], batch.populations[0], files[1], batch.populations[1], markers=gc.datasets.LINEAGE
    )
    assert same("B", "CD4 T", "CD8 T", "NK", "monocyte") <= pairs(result)
    ranked = result.differences("B")
    assert ranked[ranked["second"] == ""]["first"].tolist()[:2] == ["pS6", "pErk"]
    assert set(ranked[ranked["second"] != ""].iloc[0][:2]) & {"pS6"}
    pd.testing.assert_frame_equal(gc.rank_differences(*result.populations("B")), ranked)


@pytest.fixture(scope="module")
def class_of_six():
    """Each sample drifts, lacks one population, and numbers its clusters in its own way. The last splits one."""
    rng, samples, truths, labels = np.random.default_rng(0), [], [], []
    for at in range(6):
        points, truth = blobs(
            CORNERS + rng.normal(0, 0.02 if at in (1, 5) else 0.2, 2),
            np.where(np.arange(4) == at % 4, 0, [900, 600, 300, 100]),
            at,
        )
        samples, truths, labels = [*samples, points], [*truths, truth], [*labels, rng.permutation(4)[truth]]
    labels[5] = np.where((truths[5] == 0) & (samples[5][:, 0] > np.median(samples[5][:900, 0])), 9, labels[5])
    return samples, labels, truths


def test_a_template_gives_each_population_one_identity_in_any_order(class_of_six):
    samples, labels, truths = class_of_six
    template, backward = gc.match_samples(samples, labels), gc.match_samples(samples[::-1], labels[::-1])
    np.testing.assert_array_equal(np.concatenate(template.labels), np.concatenate(truths) + 1)
    np.testing.assert_array_equal(np.concatenate(backward.labels[::-1]), np.concatenate(template.labels))
    expected = [100 * np.bincount(truth, minlength=4) / len(truth) for truth in truths]
    np.testing.assert_allclose(template.frequencies.T, expected)
    np.testing.assert_allclose(template.means, CORNERS, atol=0.3)
    assert len(template.members) == 19


def test_a_reference_lends_its_names_and_new_populations_share_one(class_of_six):
    samples, labels, truths = class_of_six
    names = np.array(["T", "B", "NK", "DC"], object)
    template = gc.match_samples(samples, [labels[0], names[truths[1]], *labels[2:]], reference=1)
    expected = np.where(np.concatenate(truths) == 1, "new 1", names[np.concatenate(truths)])
    np.testing.assert_array_equal(np.concatenate(template.labels), expected)


def test_templates_of_two_classes_match(class_of_six):
    samples, labels, _ = class_of_six
    lacking = [blobs(CORNERS[1:] + 0.2, [100, 300, 900], seed) for seed in range(3)]
    result = gc.match_templates(gc.match_samples(samples, labels), gc.match_samples(*zip(*lacking, strict=True)))
    assert (pairs(result), result.only_in_a) == (
        {((2,), (0,)), ((3,), (1,)), ((4,), (2,))},
        (1,),
    )  # labels they agree on


def test_unlabelled_samples_are_clustered_first(class_of_six):
    samples, _, truths = class_of_six
    found, truth = np.concatenate(gc.match_samples(samples).labels), np.concatenate(truths)
    assert np.mean(found > 0) > 0.9
    assert same_partition(found[found > 0], truth[found > 0])
    a, b = (blobs(np.eye(3) * 5, [300] * 3, seed)[0] for seed in (0, 1))
    assert len(gc.match_clusters(a, None, b, None, k=3).matches) == 3


def test_spade_labels_go_to_samples_by_name(class_of_six):
    samples = dict(zip("abc", (each[:1000] for each in class_of_six[0]), strict=False))
    result = gc.fit_spade(samples, k=4)
    template = gc.match_samples(dict(reversed(samples.items())), result)
    assert same_partition(np.concatenate(template.labels[::-1]), np.concatenate(result.labels))
    with pytest.raises(gc.InputError, match='no sample "d"'):
        gc.match_samples({"a": samples["a"], "d": samples["b"]}, result)


def test_clusters_that_share_their_bins_still_find_themselves():
    points, labels = blobs([[0, 0], [0.5, 0.5], [0.501, 0.5]], [5000, 1, 1], sd=np.repeat([1, 0], [5000, 2])[:, None])
    assert pairs(gc.match_clusters(points, labels, points, labels, bins=8)) == same(0, 1, 2)


def test_replicates_without_labels_lack_no_large_population():
    events, _ = gc.datasets.simulate_events(20_000, 14)
    frequencies = gc.match_samples([events[start::4] for start in range(4)]).frequencies
    assert len(frequencies) >= 5
    assert (frequencies[frequencies.mean(axis=1) > 3] > 0).all(axis=None)
