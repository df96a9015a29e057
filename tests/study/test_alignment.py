"""Drift is removed, and what truly differs stays."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpucyto as gc

from helpers import SHARED, cli, needs_real_data

TWO = pd.DataFrame({"file": ["a", "b"], "Batch ID": [1, 2]})
GAINS = np.array([1.8, 0.5, 1.5, 0.6, 2, 0.7, 1.6, 0.55], np.float32)


@pytest.fixture(scope="module")
def quarters():
    events, names = gc.datasets.simulate_events(24_000, markers=8)
    events = pd.DataFrame(5 * np.sinh(events), columns=gc.datasets.LINEAGE[:8])
    return [events[at::4].reset_index(drop=True) for at in range(4)], [np.asarray(names)[at::4] for at in range(4)]


def gap(first, second):
    """Between the sorted values of each marker."""
    return np.abs(np.sort(first, axis=0) - np.sort(second, axis=0)).mean()


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_any_gains_are_removed_and_the_order_of_cells_stays(quarters, seed):
    a, b = quarters[0][:2]
    b = b * np.exp(np.random.default_rng(seed).choice([-0.5, 0.5], 8)).astype(np.float32)
    after = gc.align_samples({"a": a, "b": b}, design=TWO, cofactor=5)
    assert gap(*after) < 0.35 * gap(np.arcsinh(a / 5), np.arcsinh(b / 5))
    assert (np.diff(np.take_along_axis(after[1].to_numpy(), b.to_numpy().argsort(axis=0), 0), axis=0) > -1e-5).all()


def test_a_population_that_one_batch_lacks_is_not_made_up(quarters):
    (a, b, *_), (_, names, *_) = quarters
    b = b[names != "B"]
    assert (
        np.abs(gc.align_samples({"a": a, "b": b}, design=TWO, cofactor=5)[1] - np.arcsinh(b.to_numpy() / 5))
        .to_numpy()
        .mean()
        < 0.02
    )


def test_labels_are_aligned_and_statistics_are_as_measured(quarters, tmp_path):
    a, b, c, _ = quarters[0]
    samples = {"a": a, "b": b * GAINS}
    result = gc.fit_spade(samples, design=TWO, k=30, out=tmp_path)
    plain = gc.fit_spade(samples, design=TWO, k=30, align="none")
    assert plain.alignment is None and gc.fit_spade(samples, design=TWO, k=30, preset="paper").alignment is None
    assert gap(*result.counts.to_numpy().T[:, None]) < 0.5 * gap(*plain.counts.to_numpy().T[:, None])
    medians = samples["b"].groupby(result.labels[1]).median()["CD3"]
    np.testing.assert_allclose(result.by_node("raw_median_CD3")["b"][medians.index], medians, rtol=1e-5)
    assert (tmp_path / "figures" / "alignment.png").exists()

    later = gc.apply_tree(tmp_path, {"c": c / GAINS}, design=pd.DataFrame({"file": ["c"], "batch": [3]}))
    assert np.abs(later.counts["c"] - result.counts["a"]).sum() / 2 < 0.08 * len(c)
    np.testing.assert_array_equal(gc.apply_tree(tmp_path, samples, design=TWO).labels[1], result.labels[1])


def test_a_confounded_condition_is_not_erased(quarters):
    samples = dict(zip("abcd", quarters[0], strict=True))
    design = pd.DataFrame({"file": list("abcd"), "batch": [1, 1, 2, 2], "disease": ["no", "no", "yes", "yes"]})
    with pytest.warns(gc.GpucytoWarning, match="disease is wholly confounded with batch"):
        assert gc.fit_spade(samples, design=design, k=10).alignment is None


def test_drift_is_noticed_without_a_batch_column(quarters):
    a, b, c, d = quarters[0]
    with pytest.warns(gc.GpucytoWarning, match='several batches.*a column "batch"'):
        result = gc.fit_spade({"a": a, "b": b, "c": c * GAINS, "d": d * GAINS}, k=20)
    assert result.diagnostics["flags"].str.contains("drifted").tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])


def test_copies_and_anndata_hold_the_functions_values(quarters, tmp_path):
    samples = {"a": quarters[0][0], "b": quarters[0][1] * GAINS}
    expected = gc.align_samples(samples, design=TWO, cofactor=5)
    for name, table in samples.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    TWO.to_csv(tmp_path / "design.csv", index=False)
    cli("align", "a.csv", "b.csv", "--design", "design.csv", "--cofactor", 5, "--out", "out", cwd=tmp_path)
    np.testing.assert_allclose(np.arcsinh(gc.read_fcs(tmp_path / "out/fcs/b.fcs").events / 5), expected[1], atol=1e-4)

    adata = anndata.AnnData(pd.concat(samples.values(), ignore_index=True).rename(index=str))
    adata.obs["batch"] = np.repeat(["a", "b"], 6000)
    gc.tl.align(adata, batch_key="batch", cofactor=5)
    np.testing.assert_allclose(adata.obsm["X_aligned"], np.vstack(expected), atol=0.1)


@needs_real_data
def test_two_days_of_real_blood_are_noticed():
    table = pd.read_csv(SHARED / "two_days.csv.gz")
    keys = ["donor", "condition", "batch"]
    samples = {"_".join(map(str, key)): rows.drop(columns=keys) for key, rows in table.groupby(keys)}
    with pytest.warns(gc.GpucytoWarning, match="several batches"):
        flags = gc.fit_spade(samples, k=50).diagnostics["flags"]
    assert flags.str.contains("drifted").tolist() in ([0, 1] * 4, [1, 0] * 4)
