"""Tests between conditions: against SciPy, on studies with no effect, and on planted ones."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpucyto as gc
from gpucyto.stats.contrast import Question, make_contrast
from gpucyto.stats.differences import marker_table, share_table

from helpers import cli

TESTS = 4000  # independent populations, so that a rate of 5% is known to within 0.35%
PAIRED = {"by": "condition", "reference": "reference", "paired_by": "donor"}


def contrast_of(per_side, paired):
    design = pd.DataFrame({"condition": np.repeat(["a", "b"], per_side), "donor": np.tile(np.arange(per_side), 2)})
    return make_contrast(
        design.astype(str), Question("condition", "a", subject="donor" if paired else "none"), pd.Series(), {}
    )


def abundances(share, sizes, paired, spread, ratio=1):
    """Donors and samples vary in their true shares, and counting adds its own noise."""
    rng = np.random.default_rng(0)
    per_side = len(sizes) // 2
    logs = rng.normal(0, spread, (TESTS, len(sizes))) + paired * np.tile(rng.normal(0, spread, (TESTS, per_side)), 2)
    counts = rng.binomial(sizes, np.minimum(share * np.exp(logs) * np.repeat([1, ratio], per_side), 1))
    events = np.broadcast_to(sizes, counts.shape)
    return share_table(counts.T, events.T, pd.DataFrame({"group": range(TESTS)}), contrast_of(per_side, paired))


SIZES = {
    "equal": [20_000] * 12,
    "unequal": [2000, 50_000, 8000, 100_000, 3000, 20_000, 90_000, 2500, 30_000, 5000, 60_000, 10_000],
    "small on one side": [1000] * 6 + [50_000] * 6,
    "many": [2000] * 100 + [50_000] * 100,
}


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(("share", "least"), [(0.1, 0.035), (0.005, 0.02), (0.001, 0.02)])
def test_with_no_effect_one_p_in_twenty_is_under_five_percent(share, least, sizes, paired):
    """Where counting is nearly all of the noise, the test is somewhat conservative."""
    assert least < (abundances(share, SIZES[sizes], paired, spread=0.4)["p"] < 0.05).mean() < 0.065


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("share", [0.0003, 0.00005])
def test_a_population_that_small_files_lack_by_chance_is_no_finding(share, sizes, paired):
    """A whole condition may have no such cell, or one or two. No test on so few counts can reach 5% exactly."""
    assert (abundances(share, SIZES[sizes], paired, spread=0.4)["p"] < 0.05).mean() < 0.065


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("share", [0.05, 0.002])
def test_a_planted_change_in_abundance_is_found_and_measured(share, paired):
    table = abundances(share, SIZES["equal"], paired, spread=0.25, ratio=2)
    assert (table["q"] < 0.05).mean() > 0.85
    assert table["effect"].median() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("paired", [False, True])
def test_markers_with_missing_medians_keep_their_error_rate(paired):
    rng = np.random.default_rng(0)
    medians = rng.normal(size=(16, TESTS, 1)) * rng.uniform(0.5, 2, (TESTS, 1))
    medians[rng.random(medians.shape) < 0.15] = np.nan
    counts = np.full((16, TESTS), 500)
    table = marker_table(medians, counts, pd.RangeIndex(TESTS, name="node"), ["pS6"], contrast_of(8, paired))
    assert (table["p"].dropna() < 0.05).mean() == pytest.approx(0.05, abs=0.012)
    np.testing.assert_allclose(table["q"].dropna(), stats.false_discovery_control(table["p"].dropna()))
    np.testing.assert_array_equal(table["p"].isna(), table[["n_reference", "n_condition"]].min(axis=1) < 3)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    batch = gc.datasets.simulate_batch(8, 1500, 18)
    out = tmp_path_factory.mktemp("study")
    return batch, gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=30, design=batch.design, out=out), out


def test_the_stimulus_is_found_in_populations_and_nodes(study):
    batch, result, _ = study
    found = result.compare(**PAIRED)
    top = found.markers.loc[found.markers["effect"].idxmax()]
    assert "CD20+" in top["group"] and top["marker"] == "pS6" and top["q"] < 0.01
    assert set(found.markers["marker"]) == set(gc.datasets.SIGNALLING)
    medians = result.level_statistics.query("group == @top.group")["median_pS6"].to_numpy()
    assert top["effect"] == pytest.approx(np.mean(medians[1::2] - medians[::2]), rel=0.01)  # but for the weights

    nodes = result.compare(**PAIRED, by_node=True, markers=["ps6"]).markers.set_index("node")
    enough = result.counts >= 10
    np.testing.assert_array_equal(
        nodes["n_condition"], (enough.iloc[:, ::2].to_numpy() & enough.iloc[:, 1::2].to_numpy()).sum(axis=1)
    )
    is_b = result.population_shares(batch.populations)["B"] > 0.8
    assert nodes["effect"][is_b].min() > 2


def test_the_command_needs_no_events_and_gives_what_python_does(study, tmp_path):
    _, result, folder = study
    shutil.copytree(folder, tmp_path / "run", ignore=shutil.ignore_patterns("labels"))
    options = ["--by", "Condition", "--reference", "REFERENCE", "--paired-by", "donor", "--out", tmp_path / "out"]
    assert "4 subjects by donor, each compared with itself" in cli("compare", tmp_path / "run", *options).stdout
    for name in ("abundance", "markers"):
        expected = getattr(result.compare(**PAIRED), name).replace("", np.nan)
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / "out" / f"{name}.csv"), expected, check_dtype=False, rtol=1e-3
        )
    assert {"abundance.png", "markers.png", "tree_abundance.png", "tree_marker.png", "report.html"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }


@pytest.mark.parametrize("header", ["file", "file_name", "Filename"])
def test_a_design_needs_only_its_files(study, header):
    batch, result, _ = study
    design = pd.DataFrame({header: batch.design["file"] + ".fcs", "Group": ["x", "Y", "X", "y"] * 2})
    expected = result.compare("condition", reference="reference", subject="none").abundance.assign(condition="Y")
    pd.testing.assert_frame_equal(result.compare("group", reference="x", design=design).abundance, expected)


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({}, {"by": "arm"}, 'no column "arm"'),
        ({}, {"reference": "rest"}, "They have reference, stimulated"),
        ({"condition": ["reference"] * 2 + ["b"] * 6}, {"paired_by": None}, "at least 3 subjects .* reference has 1"),
        ({}, {"trend": True, "reference": None}, 'needs numbers, but condition has "reference"'),
        ({"cells": ["1,000"] * 8}, {"totals": "cells"}, "no thousands mark"),
        ({"donor": list("abcdefgh")}, {}, "0 of donor are in both"),
        ({"Batch": [1, 2, 1, 2, 3, 2, 3, 2]}, {}, "wholly confounded with Batch"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_explained(study, columns, options, cause):
    batch, result, _ = study
    with pytest.raises(gc.InputError, match=cause):
        result.compare(**PAIRED | options, design=batch.design.assign(**columns))


def test_replicates_of_a_subject_count_once_and_a_lone_sample_is_named(study):
    batch, result, _ = study
    design = batch.design.assign(donor=list("aaaabbcc"), batch=list("11112222"))
    assert result.compare(**PAIRED, design=design).markers["n_condition"].max() == 3
    with pytest.warns(gc.GpucytoWarning, match="no partner by donor: donor4_reference, donor4_stimulated"):
        result.compare(**PAIRED, design=batch.design.assign(donor=list("aabbccde")))


def test_a_fold_change_needs_events_and_a_ratio_stays_finite(study):
    batch, result, _ = study
    first = batch.samples[0]
    no_b = gc.Sample(first.events[batch.populations[0] != "B"], first.channels, first.markers, first.keywords, "no B")
    later = result.predict([first, no_b], design={"no B": first.name})
    folds = later.fold_changes().set_index("node")
    np.testing.assert_array_equal(folds[["reference_count", "count"]], later.counts)
    np.testing.assert_array_equal(folds["fold_pS6"].notna(), later.counts.min(axis=1) >= 10)
    lost = folds.query("count == 0 and reference_count >= 10")
    assert len(lost) and np.isfinite(lost["log2_frequency_ratio"]).all() and (lost["log2_frequency_ratio"] < -4).all()


def test_apply_reuses_the_design_for_the_samples_that_it_names(study):
    batch, result, folder = study
    for tree in (result, folder):
        later = gc.apply_tree(tree, {"new": batch.samples[0], **{each.name: each for each in batch.samples[1:4]}})
        assert later.design["condition"].tolist() == ["", "stimulated", "reference", "stimulated"]
        assert later.design["reference"].tolist() == ["", "", "", "donor2_reference"]


def test_anndata_holds_all_that_figures_and_tests_need(study, tmp_path):
    batch, result, _ = study
    obs = batch.design.loc[np.repeat(range(8), 1500)].reset_index(drop=True).rename(index=str)
    var = pd.DataFrame({"marker_class": ["type"] * 14 + ["state"] * 3 + ["none"]}, batch.samples[0].markers[1:])
    adata = anndata.AnnData(np.vstack([each.events[:, 1:] for each in batch.samples]), obs, var)
    gc.tl.spade(adata, sample_key="file", k=30)
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = anndata.read_h5ad(tmp_path / "a.h5ad")
    found = gc.compare(adata, **PAIRED)
    pd.testing.assert_frame_equal(found.abundance, result.compare(**PAIRED).abundance)
    assert set(found.markers["marker"]) == {"pS6", "pErk", "pSTAT3"}
    np.testing.assert_array_equal(gc.load_run(adata).labels[3], result.labels[3])
    assert gc.plot_tree(adata, "pS6").get_title() == "pS6"

    adata.obsm["X_aligned"] = np.arcsinh(adata.X[:, :4] / 5)
    gc.tl.spade(adata, sample_key="file", k=10, use_rep="X_aligned", key_added="aligned")
    on_rep = gc.load_run(adata, key="aligned")
    np.testing.assert_array_equal(on_rep.labels[0], gc.fit_spade(np.split(adata.obsm["X_aligned"], 8), k=10).labels[0])
    assert on_rep.compare(**PAIRED).markers.nlargest(1, "effect")["marker"].item() == "pS6"
