"""Gates as expressions, through every method."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc

from helpers import cli, open_batch, write_markers

GATE = "DNA1 > 200 and Ce140 < 50 and Cisplatin < 100"
JUNK = ["debris", "dead", "bead"]
TABLE = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (300, 3)) + 0.5, columns=["CD3", "HLA-DR", "F4/80 x"])


@pytest.fixture(scope="module")
def raw():
    return gc.datasets.simulate_batch(3, 2000, 8, debris=0.3)


def inside(sample):
    dna, bead, cisplatin = sample.events[:, -3:].T
    return (dna > 200) & (bead < 50) & (cisplatin < 100)


def kept(sample, gate, **options):
    batch = open_batch(sample, gate=gate, **options)
    return batch.recipe.apply(batch.inputs[0], may_keep_none=True).kept


COMPARISONS = st.tuples(
    st.sampled_from(list(TABLE)),
    st.sampled_from(["<", "<=", ">", ">=", "==", "!="]),
    st.sampled_from([1, 1.5, 2.5e0, -1]),
).map(lambda parts: ("{} {} {}".format(*parts), "row['{}'] {} {}".format(*parts)))
FORMS = st.sampled_from(["{} and {}", "{} or {}", "not {} and {}", "({} or {})", "not ({} or {})"])
EXPRESSIONS = st.recursive(
    COMPARISONS,
    lambda inner: st.tuples(FORMS, inner, inner).map(
        lambda p: tuple(p[0].format(a, b) for a, b in zip(p[1], p[2], strict=True))
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
def test_an_expression_means_what_it_does_in_python(both):
    gate, python = both
    expected = [eval(python, {"row": row}) for row in TABLE.to_dict("records")]
    assert kept(TABLE, gate).tolist() == expected


@pytest.mark.parametrize(
    ("gate", "query"),
    [
        ("1 < cd3 <= 3", "1 < CD3 <= 3"),
        ("CD3>1 AND(hla-dr<2)", "CD3 > 1 and `HLA-DR` < 2"),
        ("!CD3 > 1 and ~(HLA DR < 2)", "CD3 <= 1 and `HLA-DR` >= 2"),
        ("CD3 > 1 & 'F4/80 x' ≥ 2.5", "CD3 > 1 and `F4/80 x` >= 2.5"),
        ("CD3 / HLA-DR < 1.5 or CD3 > 2 * F4/80 x", "CD3 / `HLA-DR` < 1.5 or CD3 > 2 * `F4/80 x`"),
    ],
)
def test_ways_of_writing_a_gate(gate, query):
    np.testing.assert_array_equal(kept(TABLE, gate), TABLE.eval(query))


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        ("CD3", "ends where it needs a comparison"),
        ("CD3 > 1 and", "ends where it needs a channel"),
        ("(CD3 > 1", r'needs "\)"'),
        ("CD3 > 1,000", "decimal point"),
        ("CD33 > 1", 'no marker "CD33". The closest is "CD3"'),
        ("-CD3 > -1", "no sums"),
        ("CD3+ > 1", "no sums"),
        ("^CD3 > 1", "no sums"),
        ("'CD3 > 1", "no sums"),
        ("CD3! > 1", 'has "!"'),
        ("1 > 2", "two numbers"),
        ("CD3(110:114)Dd > 1", "in quotes"),
        ("__import__('os').system('true') > 0", "where it needs"),
        ("(" * 60 + "CD3 > 1" + ")" * 60, "nested"),
        ("", "ends where"),
        ("missing.wsp", "cannot be read"),
    ],
)
def test_a_wrong_gate_is_explained(gate, cause):
    with pytest.raises(gc.InputError, match=cause):
        kept(TABLE, gate)


def test_a_gate_is_in_compensated_units_and_takes_scatter_and_time(tmp_path):
    true = np.random.default_rng(0).lognormal(6, 2, (500, 4))
    spilled = true + 0.5 * true[:, [0]] * [0, 1, 0, 0]
    names = {"FITC-A": "CD3", "PE-A": "CD4", "FSC-A": "", "Time": ""}
    path = write_markers(tmp_path / "a.fcs", names, {"SPILL": "2,FITC-A,PE-A,1,0.5,0,1"}, values=spilled)
    np.testing.assert_array_equal(
        kept(path, "CD4 > 400 and FSC-A > 100 and Time < 5000"),
        (true > [0, 400, 100, 0]).all(axis=1) & (true[:, 3] < 5000),
    )


def test_a_saved_gate_is_not_applied_to_values_in_other_units(raw):
    result = gc.fit_spade(raw.samples[0], k=5, gate=GATE)
    sample = raw.samples[1]
    names = [marker or channel for channel, marker in zip(sample.channels, sample.markers, strict=True)]
    transformed = pd.DataFrame(np.arcsinh(sample.events / 5), columns=names)
    with pytest.raises(gc.InputError, match=r"The gate .* holds DNA1 on another scale"):
        result.predict(transformed)
    assert result.predict(transformed, gate="none").labels[0].all()


def test_a_gated_run_is_a_run_on_the_events_inside(raw, tmp_path):
    result = gc.fit_spade(raw.samples, k=20, gate=GATE, out=tmp_path)
    cut = [gc.Sample(s.events[inside(s)], s.channels, s.markers, s.keywords, s.name) for s in raw.samples]
    expected = gc.fit_spade(cut, k=20)
    pd.testing.assert_frame_equal(result.nodes, expected.nodes)
    for sample, labels, own, gates in zip(raw.samples, result.labels, expected.labels, raw.populations, strict=True):
        np.testing.assert_array_equal(labels[inside(sample)], own)
        assert not labels[~inside(sample)].any()
        assert np.isin(gates[labels > 0], JUNK).mean() < 0.002
    assert result.diagnostics["in_gate"].tolist() == [len(sample.events) for sample in cut]
    assert json.loads((tmp_path / "run.json").read_text())["gate"] == GATE
    assert (tmp_path / "figures" / "gate.png").exists()
    assert gc.compare_trees(result, result) == pytest.approx(dict.fromkeys(gc.compare_trees(expected, expected), 1))

    np.testing.assert_array_equal(gc.apply_tree(tmp_path, raw.samples[0]).labels[0], result.labels[0])
    assert gc.apply_tree(tmp_path, raw.samples[0], gate="none").labels[0].all()


def test_a_gate_that_keeps_nothing(raw, tmp_path):
    tree = gc.fit_spade(raw.samples, k=5)
    for run in (gc.fit_spade, tree.predict, gc.match_samples, gc.sample_distances):
        with pytest.raises(gc.InputError, match="keeps no event"):
            run(raw.samples, gate="DNA1 > 1e9", out=tmp_path / "run")
        assert not (tmp_path / "run").exists()
    first = raw.samples[0]
    debris = gc.Sample(first.events[~inside(first)], first.channels, first.markers, first.keywords, "debris")
    result = gc.fit_spade([first, debris], k=5, gate=GATE, out=tmp_path / "run")
    assert result.diagnostics["flags"].tolist() == ["", "mostly gated out"]
    assert result.counts["debris"].sum() == 0


def test_matching_leaves_gated_events_in_the_background(raw, tmp_path):
    files = raw.write(tmp_path / "data")
    tree = gc.fit_spade(files, k=5, gate=GATE, out=tmp_path / "run")
    templates = [
        gc.match_samples(files, raw.populations, gate=GATE, out=tmp_path / "labelled"),
        gc.match_samples(files, gate=GATE, out=tmp_path / "unlabelled"),
        gc.match_samples(files, tree),
        gc.match_samples(tmp_path / "run" / "fcs", "cluster"),
    ]
    for template in templates:
        np.testing.assert_array_equal(pd.Series(template.labels[1]).isin([-1, ""]), ~inside(raw.samples[1]))
    for folder in ("labelled", "unlabelled"):
        copy = gc.read_fcs(tmp_path / folder / "fcs" / files[1].name)
        np.testing.assert_array_equal(copy.events[:, -1] == 0, ~inside(raw.samples[1]))
        assert pd.read_csv(tmp_path / folder / "frequencies.csv", index_col=0).sum().tolist() == pytest.approx(
            [100] * 3
        )
    pair = gc.match_clusters(
        files[0], raw.populations[0], files[1], raw.populations[1], gate=GATE, out=tmp_path / "pair"
    )
    np.testing.assert_array_equal(pair.relabel() != "", inside(raw.samples[1]))
    assert pd.read_csv(tmp_path / "pair" / "samples.csv")["in_gate"][1] == inside(raw.samples[1]).sum()
    assert "bead" not in pair.scores


def test_anndata_has_no_node_outside_the_gate():
    adata = anndata.AnnData(TABLE.rename(index=str))
    gc.tl.spade(adata, k=5, gate="CD3 > 2")
    gc.tl.dbm(adata, ["CD3", "HLA-DR"], gate="CD3 > 2")
    for column in ("spade", "spade_population"):
        np.testing.assert_array_equal(adata.obs[column].notna(), TABLE["CD3"] > 2)
    assert adata.obs["dbm"][TABLE["CD3"].to_numpy() < 2].isna().all()


def test_info_tries_a_gate(raw, tmp_path):
    files = raw.write(tmp_path)
    done = cli("info", files[0], "--gate", GATE, "--plot", tmp_path / "gate.svg")
    assert f"about {inside(raw.samples[0]).mean():.0%}" in done.stdout
    assert "Cisplatin" in (tmp_path / "gate.svg").read_text()
