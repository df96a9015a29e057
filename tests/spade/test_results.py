"""Statistics, fold changes, groups, the layout, saved trees and the supplement's checks."""

import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import gpucyto as gc

DATA = Path(__file__).parents[1] / "data"


def by_pandas(sample, labels, marker):
    raw = pd.Series(sample.events[:, sample.markers.index(marker)], dtype=float).groupby(labels)
    scaled = np.arcsinh(raw.obj / 5).groupby(labels)
    statistics = {
        "median": scaled.median(),
        "raw_median": raw.median(),
        "mean": scaled.mean(),
        "cv": 100 * scaled.std() / scaled.mean().abs(),
    }
    return (
        pd.DataFrame(statistics)
        .add_suffix(f"_{marker}")
        .assign(count=raw.size(), percent=100 * raw.size() / len(labels))
    )


@pytest.mark.parametrize("marker", ["CD3", "pS6"])
def test_statistics_of_nodes_and_groups(batch, result, marker):
    labels = result.labels[1]
    for table, keys in ((result.nodes, labels), (result.group_statistics, result.groups.loc[labels].to_numpy())):
        expected = by_pandas(batch.samples[1], keys, marker)
        found = (
            table[table["sample"] == result.samples[1]]
            .set_index(table.columns[1])
            .loc[expected.index, expected.columns]
        )
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    assert result.counts.sum().tolist() == [3000] * 4


def test_an_empty_node_is_nan(batch, result):
    few = result.predict(
        {
            "few": gc.Sample(
                batch.samples[0].events[:20],
                batch.samples[0].channels,
                batch.samples[0].markers,
                batch.samples[0].keywords,
            ),
            "all": batch.samples[0],
        }
    )
    empty = few.nodes["count"] == 0
    assert empty.any()
    assert few.nodes[empty].filter(like="_").isna().all(axis=None)
    folds = few.fold_changes({"few": "all"})[empty[:40]]
    assert folds.filter(like="fold_").isna().all(axis=None)
    assert (folds["log2_frequency_ratio"].dropna() <= 0).all()


def test_fold_changes_find_the_stimulus_in_b_cells(batch, result):
    folds = result.fold_changes()
    assert folds.groupby("sample")["reference"].first().to_dict() == {
        f"donor{n}_stimulated": f"donor{n}_reference" for n in (1, 2)
    }
    own = folds[40:].set_index("node")
    medians = result.by_node("median_pS6").where(result.counts >= 10)
    np.testing.assert_array_equal(own["fold_pS6"], medians["donor2_stimulated"] - medians["donor2_reference"])
    counts = result.counts[["donor2_stimulated", "donor2_reference"]]
    shares = counts.clip(lower=0.5) / counts.sum()  # no events count as half of one
    ratios = np.log2(shares["donor2_stimulated"] / shares["donor2_reference"]).where(counts.max(axis=1) >= 10)
    np.testing.assert_allclose(own["log2_frequency_ratio"], ratios)
    is_b = result.population_shares(batch.populations)["B"] > 0.8
    assert own["fold_pS6"][is_b].median() > 2 > 0.5 > own["fold_pS6"][~is_b].abs().median()


def test_suggested_groups_are_connected_and_follow_the_lineages(batch, result):
    groups = result.suggest_groups(5)
    assert groups.nunique() == 5
    assert sum(groups[parent] != groups[child] for parent, child in result.edges) == 4
    assert adjusted_rand_score(batch.populations[0], groups.loc[result.labels[0]]) > 0.7


def test_fold_changes_vary_less_within_groups_than_by_chance(batch, files):
    result = gc.fit_spade(files, markers=gc.datasets.LINEAGE, k=100, design=batch.design, groups=5)
    folds = result.fold_changes()[["sample", "node", "fold_pS6"]]
    test = gc.group_permutation_test(folds, result.groups, permutations=199)
    large = result.groups[result.groups.map(result.groups.value_counts()) > 3]
    assert test.within == pytest.approx(
        folds.groupby(["sample", folds["node"].map(large)])["fold_pS6"].std().mean(), rel=1e-5
    )
    assert test.p_value < 0.02
    noise = folds.assign(fold_pS6=np.random.default_rng(0).normal(size=len(folds)))
    assert gc.group_permutation_test(noise, result.groups, permutations=199).p_value > 0.05


def test_robustness_falls_with_noise_and_with_fewer_markers(files, result):
    noise = gc.noise_robustness(files, [0.05, 2], markers=gc.datasets.LINEAGE, k=30)
    markers = gc.marker_robustness(files, [gc.datasets.LINEAGE[:-1], ["CD45"]], markers=gc.datasets.LINEAGE, k=30)
    for table in (noise, markers):
        assert (table.iloc[0] > table.iloc[1] + 0.1).all()
    other = gc.fit_spade(files, markers=gc.datasets.LINEAGE, k=12)
    agreement = adjusted_rand_score(np.concatenate(result.labels), np.concatenate(other.labels))
    assert gc.compare_trees(result, other)["node_agreement"] == pytest.approx(agreement)
    assert list(gc.compare_trees(result, result).values()) == pytest.approx([1, 1, 1])


def test_a_saved_tree_labels_as_the_run_did_and_notices_strangers(batch, files, result, tmp_path):
    result.save(tmp_path / "tree")
    model, sample = gc.load_tree(tmp_path / "tree"), batch.samples[0]
    strange = gc.Sample(sample.events[:, ::-1] * 30, sample.channels, sample.markers, sample.keywords)
    later = model.predict([files[0], strange])
    np.testing.assert_array_equal(later.labels[0], result.labels[0])
    np.testing.assert_array_equal(model.positions, result.model.positions)
    known, unknown = later.diagnostics["far_percent"]
    assert known < 1 < 90 < unknown


def test_a_version_1_tree_opens_whole():
    model = gc.load_tree(DATA / "run_v1" / "tree.npz")
    assert (model.recipe.markers, model.tree.k, model.settings.seed) == (("CD3", "CD4"), 3, 4)
    assert model.tree.edges.tolist() == [[1, 2], [1, 3]]
    events = np.float32([[3000, 3300], [3000, 900], [0, 0]])  # spilled: FITC adds 30% to PE
    sample = gc.Sample(events, ("FITC-A", "PE-A"), ("", ""))
    later = model.predict(sample)
    np.testing.assert_allclose(later.centers[later.labels[0] - 1], [[3.7, 3.5], [3.7, 0], [0, 0]], atol=0.2)


@pytest.mark.filterwarnings("ignore:sample1 looks as if it is already compensated")
def test_a_version_1_tree_gives_the_labels_that_it_gave():
    table = pd.read_csv(DATA / "run_v1_labels.csv")
    sample = gc.Sample(table[["FITC-A", "PE-A"]].to_numpy(), ("FITC-A", "PE-A"), ("", ""))
    np.testing.assert_array_equal(gc.apply_tree(DATA / "run_v1", sample).labels[0], table["node"])


@pytest.mark.parametrize(
    ("options", "checksum"),
    [
        ({}, 2323380085),
        ({"preset": "paper"}, 3869289320),  # this and the next are what 0.1.0 gave
        ({"upsampling": "cell", "tree": "mst", "target_share": 0.1, "pool_size": 50_000}, 1084174288),
    ],
)
def test_every_machine_gives_these_labels_and_edges(options, checksum):
    """The events come from integer arithmetic alone, since NumPy's samplers may change between versions."""
    scrambled = np.random.PCG64(0).random_raw((3, 6000, 8)) % 64
    kinds = (np.arange(6000)[:, None] % 7 + 1) >> (np.arange(8) % 3) & 1
    counts = scrambled[0] / 16 + kinds * (scrambled[1] + scrambled[2])
    samples = [gc.Sample(half, tuple("ABCDEFGH"), ("",) * 8) for half in np.split(counts, 2)]
    result = gc.fit_spade(samples, k=30, cofactor=5, **options)
    assert zlib.crc32(np.concatenate([*result.labels, result.edges.ravel()]).astype("<i4").tobytes()) == checksum


def test_populations_by_default_with_their_counts_and_stability(batch, files):
    result = gc.fit_spade(files, markers=gc.datasets.LINEAGE, k=60)
    names = [result.groups.loc[labels] for labels in result.labels]
    assert adjusted_rand_score(np.concatenate(batch.populations), np.concatenate(names)) > 0.85
    expected = pd.DataFrame({sample: own.value_counts() for sample, own in zip(result.samples, names, strict=True)})
    np.testing.assert_array_equal(result.group_counts, expected.loc[result.populations.index].fillna(0))
    np.testing.assert_array_equal(result.populations["events"], result.group_counts.sum(axis=1))
    assert result.populations["percent"].sum() == pytest.approx(100)
    assert (
        result.populations["stability"].median()
        > 0.8
        > result.describe_groups(result.suggest_groups(40))["stability"].median()
    )
    assert gc.fit_spade(files, k=5, groups=None).group_statistics is None


def test_a_saved_tree_keeps_the_groups_that_it_was_fitted_with(files, tmp_path):
    for groups in ("auto", 3, {2: "NA", 5: "=x"}):
        result = gc.fit_spade(files[0], k=10, groups=groups)
        result.save(tmp_path / "tree.npz")
        later = gc.apply_tree(tmp_path / "tree.npz", files[0])
        pd.testing.assert_frame_equal(later.populations, result.populations)
        pd.testing.assert_series_equal(later.suggest_groups(4), result.suggest_groups(4))


def test_damaged_and_later_trees_are_refused(result, tmp_path):
    result.save(tmp_path / "good.npz")
    good = dict(np.load(tmp_path / "good.npz"))
    later = np.array(json.dumps(json.loads(good["about"].item()) | {"format": 99}))
    for change, cause in [
        ({"about": later}, "later gpucyto"),
        ({"references": np.array([print])}, "damaged"),
        ({"edge_ranks": good["edge_ranks"] * 0}, "damaged"),
        ({"edges": good["edges"] + 1}, "damaged"),
    ]:
        np.savez(tmp_path / "bad.npz", **good | change)
        with pytest.raises(gc.InputError, match=cause):
            gc.load_tree(tmp_path / "bad.npz")
    (tmp_path / "bad.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:999])
    with pytest.raises(gc.InputError, match="damaged"):
        gc.load_tree(tmp_path / "bad.npz")
