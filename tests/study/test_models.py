"""The linear model against SciPy and literal least squares, and the designs of real studies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gpucyto as gc
from gpucyto.stats.contrast import Question, make_contrast
from gpucyto.stats.linear import estimates, fit

SEEDS = st.integers(0, 10_000)
SIDES = np.repeat(["a", "b"], 6)


def modelled(design, values, **question):
    """The effects and p values of [sample, test]. One test has no other to borrow from."""
    contrast = make_contrast(pd.DataFrame(design).astype(str), Question("x", **question), pd.Series(), {})
    by_unit = contrast.by_unit(values.reshape(len(values), -1)[contrast.samples.index])
    found = estimates(fit(contrast.layout, by_unit, np.ones(len(by_unit))), np.zeros(by_unit.shape[1]))
    return found._make(each.squeeze() for each in found)


@given(SEEDS)
def test_plain_designs_give_scipys_tests(seed):
    values = np.random.default_rng(seed).normal(size=12)
    found = modelled({"x": SIDES}, values, reference="a")
    expected = stats.ttest_ind(values[6:], values[:6])
    assert [found.p, found.low, found.high] == pytest.approx([expected.pvalue, *expected.confidence_interval()])
    paired = modelled({"x": SIDES, "Donor": [*range(6)] * 2}, values, reference="a")
    assert paired.p == pytest.approx(stats.ttest_rel(values[6:], values[:6]).pvalue)
    line = stats.linregress([0, 1, 2, 5] * 3, values)
    trend = modelled({"x": [0, 1, 2, 5] * 3}, values, trend=True)
    assert [trend.effect, trend.p] == pytest.approx([line.slope, line.pvalue])


@given(SEEDS)
def test_tubes_are_averaged_and_arms_compare_changes(seed):
    values = np.random.default_rng(seed).normal(size=12)
    design = {"x": SIDES, "patient": np.repeat(range(6), 2)}
    means = values.reshape(6, 2).mean(axis=1)
    assert modelled(design, values, reference="a").p == pytest.approx(stats.ttest_ind(means[3:], means[:3]).pvalue)
    changes = values[1::2] - values[::2]
    arms = modelled(design | {"x": [0, 1] * 6, "arm": SIDES}, values, reference=0, differs_by="arm")
    assert arms.effect == pytest.approx(changes[3:].mean() - changes[:3].mean())
    assert arms.p == pytest.approx(stats.ttest_ind(changes[3:], changes[:3]).pvalue)


@given(SEEDS)
def test_batches_and_covariates_are_adjusted_for_by_least_squares(seed):
    values, age = np.random.default_rng(seed).normal(size=(2, 12))
    batch = np.array([0, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1])
    found = modelled({"x": SIDES, "Batch": batch, "age": age}, values, reference="a", adjust=["age"])
    columns = np.column_stack([SIDES == "b", batch, age, np.ones(12)])
    assert found.effect == pytest.approx(np.linalg.lstsq(columns, values)[0][0])


@pytest.mark.parametrize("spread", [0, 1, 4])
def test_partly_paired_studies_keep_their_error_rate(spread):
    rng = np.random.default_rng(0)
    donors = np.array([0, 1, 2, 3, 4, 5, 0, 1, 2, 6, 7, 8])
    values = rng.normal(size=(12, 4000)) + rng.normal(0, spread, (9, 4000))[donors]
    assert 0.03 < np.mean(modelled({"x": SIDES, "donor": donors}, values, reference="a").p < 0.05) < 0.06


@pytest.fixture(scope="module")
def infection():
    """T cells grow fourfold, and a tenth of the B cells light up. One sample has no condition."""
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"state": ["mock"] * 4 + ["virus"] * 4 + [""], "cells": [1e6] * 4 + [2.5e6] * 5})
    design["file"] = [f"s{at}" for at in design.index]
    samples = {}
    for row in design.itertuples():
        shares = np.array([2 if row.state == "virus" else 0.5, 0.3, 0.2])
        kinds = rng.choice(3, 3000, p=shares / shares.sum())
        events = 5 * np.eye(4)[kinds] + rng.normal(0, 0.3, (3000, 4))
        events[:, 3] += 4 * (rng.random(3000) < np.where((kinds == 1) & (row.state == "virus"), 0.1, 0.01))
        samples[row.file] = pd.DataFrame(events, columns=["CD3", "CD19", "CD14", "CD69"])
    options = {"markers": ["CD3", "CD19", "CD14"], "transform": "none", "cell_types": "human", "k": 9}
    return gc.fit_spade(samples, design=design, positive={"active": "CD69 > 2"}, **options)


def test_growth_is_told_from_loss_and_a_dropped_sample_is_named(infection):
    with pytest.warns(gc.GpucytoWarning, match="no state: s8"):
        shares = infection.compare("state", reference="mock")
        numbers = infection.compare("state", reference="mock", totals="cells")
    assert shares.abundance.set_index("group").loc["B cells", "explained_by"] == "T cells"
    assert "growth of T cells" in str(shares) and shares.samples.loc["s8", "left_out"] == "no state"
    assert numbers.abundance.set_index("group")["effect"][["T cells", "B cells"]].tolist() == pytest.approx(
        [2, 0], abs=0.15
    )


def test_positive_cells_show_what_a_median_misses(infection, tmp_path):
    with pytest.warns(gc.GpucytoWarning):
        found = infection.compare("state", reference="mock", out=tmp_path)
    of_b = found.positive.set_index("group").loc["B cells"]
    assert of_b["q"] < 0.001 and of_b["percent_condition"] == pytest.approx(10, abs=2)
    assert abs(found.markers.set_index("group").loc["B cells", "effect"]) < 0.1
    assert (tmp_path / "positive.png").exists()
