"""Every method gives one kind of run, and what is read from a run is true of it."""

import html
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import gpucyto as gc

from helpers import blobs, cli

MARKERS = ["CD3", "CD19", "CD14"]
KINDS = np.array(["T", "B", "Mono"])
DESIGN = pd.DataFrame(
    [(f"p{at}_{condition}", f"p{at}", condition) for at in range(4) for condition in ("rest", "stim")],
    columns=["file", "patient", "condition"],
)


def blood(seed, is_stimulated):
    events, kinds = blobs(4 * np.eye(3, 4), [400, 200, 100], seed)
    events[kinds == 1, 3] += 3 * is_stimulated
    return pd.DataFrame(events, columns=[*MARKERS, "pS6"]).assign(gate=KINDS[kinds])


SAMPLES = {row.file: blood(row.Index, row.condition == "stim") for row in DESIGN.itertuples()}
OPTIONS = {"markers": MARKERS, "transform": "none", "k": 9}


def rise(run, name="CD19+", **options):
    found = gc.compare(run, "condition", reference="rest", paired_by="patient", **options).markers
    return found.set_index("group").loc[name]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    gc.fit_spade(SAMPLES, design=DESIGN.assign(surname="Smith" + DESIGN["patient"]), out=root / "spade", **OPTIONS)
    gc.match_samples(SAMPLES, design=DESIGN, out=root / "unlabelled", **OPTIONS)
    gc.match_samples(SAMPLES, "gate", design=DESIGN, out=root / "labelled", **OPTIONS)
    return root


@pytest.fixture
def copy(folders, tmp_path):
    return shutil.copytree(folders / "spade", tmp_path / "copy")


@pytest.mark.parametrize(("method", "name"), [("spade", "CD19+"), ("unlabelled", "CD19+"), ("labelled", "B")])
def test_every_run_opens_and_is_tested_alike(folders, method, name):
    run = gc.load_run(folders / method)
    assert rise(run, name)["effect"] == pytest.approx(3, abs=0.1)
    written = pd.read_csv(folders / method / "labels" / "p0_stim.csv")
    assert run.groups[written["cluster"]].tolist() == written["population"].tolist()
    b_cells = SAMPLES["p0_stim"][written["population"] == name]
    row = run.group_statistics.set_index(["sample", "group"]).loc["p0_stim", name]
    assert (row["count"], row["median_pS6"]) == (200, pytest.approx(b_cells["pS6"].median()))
    assert {path.name for path in (folders / "spade").iterdir()} - {"tree.npz"} <= {
        path.name for path in (folders / method).iterdir()
    }


def test_only_a_run_with_a_tree_labels_later_samples(folders):
    run = gc.load_run(folders / "unlabelled")
    np.testing.assert_array_equal(run.predict(SAMPLES["p1_rest"]).labels[0], run.labels[2])
    with pytest.raises(gc.InputError, match="no SPADE tree"):
        gc.load_run(folders / "labelled").predict(SAMPLES)


def test_two_samples_get_the_tables_of_three(folders, tmp_path):
    gc.match_clusters(SAMPLES["p0_rest"], "gate", SAMPLES["p0_stim"], "gate", out=tmp_path, **OPTIONS)
    for path in (folders / "labelled").glob("*.csv"):
        if path.stem not in ("design", "counts", "group_counts", "frequencies"):
            assert list(pd.read_csv(tmp_path / path.name)) == list(pd.read_csv(path))


def test_a_run_as_labels_gives_its_populations(folders):
    template = gc.match_samples(SAMPLES, gc.load_run(folders / "spade"), **OPTIONS)
    assert isinstance(template, gc.Run)
    assert list(template.frequencies.index) == ["CD3+", "CD19+", "CD14+"]


def test_tables_may_be_sorted(folders, copy):
    for path in copy.glob("*.csv"):
        pd.read_csv(path).sample(frac=1, random_state=0).to_csv(path, index=False)
    pd.testing.assert_series_equal(rise(copy), rise(folders / "spade"))


@pytest.mark.parametrize(
    ("table", "edit"),
    [
        ("groups", lambda table: table.replace({"CD19+": "B cells"})),
        ("groups", lambda table: table.replace({"CD19+": "CD14+", "CD14+": "CD19+"})),
        ("group_statistics", lambda table: table[1:]),
        ("samples", lambda table: table[1:]),
    ],
)
def test_a_table_that_no_longer_fits_is_refused(copy, table, edit):
    edit(pd.read_csv(copy / f"{table}.csv")).to_csv(copy / f"{table}.csv", index=False)
    with pytest.raises(gc.InputError, match=f"{table}.csv.* no longer fits.* regroup"):
        gc.load_run(copy)


def test_renaming_needs_no_events_and_merging_does_for_medians(folders, tmp_path):
    (tmp_path / "names.csv").write_text("Population;New name\ncd19+;B cells\nCD3+;\n")
    assert (
        "B cells"
        in cli("regroup", folders / "spade", "--groups", tmp_path / "names.csv", "--out", tmp_path / "new").stdout
    )
    assert rise(tmp_path / "new", "B cells")["effect"] == rise(folders / "spade")["effect"]
    assert "B cells" in gc.load_tree(tmp_path / "new").groups.tolist()

    names = {"CD19+": "lymphocytes", "CD3+": "lymphocytes"}
    with pytest.warns(gc.GpucytoWarning, match="medians of lymphocytes"):
        merged = gc.regroup(folders / "spade", names)
    exact = gc.apply_tree(folders / "spade", SAMPLES, groups=names)
    pd.testing.assert_frame_equal(merged.group_counts, exact.group_counts)
    assert exact.group_statistics["median_pS6"].notna().all()
    with pytest.raises(gc.InputError, match='names "CD20\\+", but the populations are'):
        gc.regroup(folders / "spade", {"CD20+": "B"})


def test_later_files_get_conditions_only_if_they_are_the_same(folders):
    later = gc.apply_tree(folders / "spade", {"p0_rest": blood(99, True), "p0_stim": SAMPLES["p0_stim"]})
    assert later.design["condition"].tolist() == ["", "stim"]


def test_the_report_shows_what_was_applied_and_no_names(folders, tmp_path):
    page = (folders / "spade" / "report.html").read_text()
    assert "Smith" not in page and '"condition"' in page
    gc.write_report(gc.apply_tree(folders / "spade", SAMPLES, gate="CD14 < 2.25"), tmp_path / "later.html")
    assert "CD14 < 2.25" in html.unescape((tmp_path / "later.html").read_text())


def test_no_table_has_an_absolute_path(tmp_path):
    files = gc.datasets.simulate_batch(2, 500, 3).write(tmp_path)
    assert gc.fit_spade(files, k=4).diagnostics["file"].tolist() == [file.name for file in files]


@pytest.fixture
def adata():
    table = pd.concat(SAMPLES.values(), ignore_index=True).rename(index=str)
    obs = DESIGN.loc[DESIGN.index.repeat(700)].set_axis(table.index).assign(gate=table.pop("gate"))
    adata = anndata.AnnData(table, obs=obs)
    gc.tl.spade(adata, sample_key="file", **OPTIONS)
    return adata


def test_an_anndata_is_taken_as_it_is_now(adata):
    assert rise(adata[adata.obs["patient"] != "p0"])["n_reference"] == 3
    adata.obs["condition"] = adata.obs["condition"].map({"rest": "stim", "stim": "rest"})
    adata.obs["spade_population"] = adata.obs["spade_population"].cat.rename_categories({"CD19+": "B cells"})
    assert rise(adata, "B cells")["effect"] == pytest.approx(-3, abs=0.1)
    assert gc.load_run(adata[::2]).counts.sum().tolist() == [350] * 8
    adata.obs["spade_population"] = np.where(adata.X[:, 3] > 1.5, "responding", "quiet")
    assert gc.load_run(adata).group_counts.loc["responding"].tolist() == [0, 200] * 4


def test_an_anndata_with_several_runs(adata):
    gc.tl.match(adata, sample_key="file", labels="gate", **OPTIONS)
    with pytest.raises(gc.InputError, match="several runs: spade, qfmatch"):
        rise(adata)
    assert rise(adata, "B", key="qfmatch")["effect"] == pytest.approx(rise(adata, key="spade")["effect"])
