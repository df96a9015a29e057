"""Cell types by name, the hierarchy, and drilling down."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import gpucyto as gc

from helpers import SHARED, cli, needs_real_data

TYPES = pd.DataFrame(
    [
        ("T", "", "CD3+"),
        ("helper", "T", "CD4+ CD8-"),
        ("killer", "T", "CD8+ CD4-"),
        ("B", "", "CD19+ CD3-"),
        ("stem", "", "CD34+"),
    ],
    columns=["cell_type", "parent", "markers"],
)
MARKERS = ["CD3", "CD4", "CD8", "CD19", "CD34"]
TRUTH = {
    "helper": (1500, "CD3 CD4"),
    "killer": (800, "CD3 CD8"),
    "Other T": (100, "CD3"),
    "B": (500, "CD19"),
    "Other cells": (600, ""),
}
NAMES = np.repeat(list(TRUTH), [size for size, _ in TRUTH.values()])


@pytest.fixture(scope="module")
def cells():
    is_on = [[marker in TRUTH[name][1].split() for marker in MARKERS] for name in NAMES]
    return pd.DataFrame(4 * np.array(is_on) + np.random.default_rng(0).normal(0, 0.4, (len(NAMES), 5)), columns=MARKERS)


def typed(cells, types=TYPES, **options):
    return gc.fit_spade({"one": cells}, cell_types=types, transform="none", k=20, **options)


def names_of(result):
    return result.groups[result.labels[0]].to_numpy()


def test_cells_get_their_types_and_none_is_invented(cells, tmp_path):
    result = typed(cells, out=tmp_path)
    np.testing.assert_array_equal(names_of(result), NAMES)
    assert result.levels.loc["killer", ["parent", "percent_of_parent"]].tolist() == ["T", pytest.approx(100 / 3)]
    of_t = result.level_statistics.set_index("group").loc["T"]
    assert of_t["median_CD4"] == pytest.approx(cells["CD4"][:2400].median(), rel=1e-6)
    cuts = pd.read_csv(tmp_path / "cuts.csv").query("cell_type != 'stem'")
    assert cuts["value"].between(1, 3).all() and (tmp_path / "figures" / "cuts.png").exists()
    np.testing.assert_array_equal(names_of(gc.apply_tree(tmp_path / "tree.npz", cells)), NAMES)
    pd.testing.assert_series_equal(gc.load_run(tmp_path).hierarchy, result.hierarchy)


def test_a_grid_and_a_number(cells):
    grid = pd.DataFrame({"cell_type": ["helper", "B"], "CD4": [1, -1], "CD19": [None, 1]})
    assert typed(cells, grid).populations["events"].to_dict() == {"helper": 1500, "B": 500, "Other cells": 1500}
    by_number = typed(cells, pd.DataFrame({"cell_type": ["bright"], "markers": ["CD19 > 2.5"]}))
    assert by_number.model.cuts["value"].tolist() == [2.5]


def test_a_cut_with_no_valley_has_a_low_stability(cells):
    smeared = cells.assign(CD34=np.random.default_rng(1).normal(2, 1, len(cells)))
    result = typed(smeared, pd.concat([TYPES[:4], pd.DataFrame([["young", "B", "CD34+"]], columns=TYPES.columns)]))
    assert result.levels["stability"]["young"] < 0.6 < 0.9 < result.levels["stability"]["helper"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("a", "b", "CD3+")], 'the parent "b" has no row'),
        ([("a", "b", "CD3+"), ("b", "a", "CD4+")], "among its own parents"),
        ([("a", "", "CD3")], "CD3"),
    ],
)
def test_a_table_that_makes_no_sense_is_explained(cells, rows, cause):
    with pytest.raises(gc.InputError, match=cause):
        typed(cells, pd.DataFrame(rows, columns=TYPES.columns))


def test_the_built_in_table_knows_stand_ins_and_can_be_printed_and_edited(cells, tmp_path):
    panel = cells.rename(columns={"CD19": "CD20", "CD8": "CD8a"})
    result = typed(panel, "human")
    assert result.levels["events"][["CD4 T cells", "CD8 T cells", "B cells"]].tolist() == [1500, 800, 500]
    (tmp_path / "mine.csv").write_text(cli("cell-types", "human").stdout.replace("B cells", "B lymphocytes"))
    with pytest.warns(gc.GpucytoWarning, match="skipped, for lack of a marker: Eosinophils"):  # of a user's own table
        assert typed(panel, tmp_path / "mine.csv").levels["events"]["B lymphocytes"] == 500


def test_a_population_is_a_gate_for_the_next_run(cells):
    inner = gc.fit_spade({"one": cells}, gate=typed(cells), gate_population="t", transform="none", k=10)
    np.testing.assert_array_equal(inner.labels[0] > 0, np.isin(NAMES, ["helper", "killer", "Other T"]))


def test_a_population_says_how_many_samples_it_rests_on(cells):
    samples = {"all": cells[::2], "no B": cells[1::2][NAMES[1::2] != "B"]}
    rests = gc.fit_spade(samples, cell_types=TYPES, transform="none", k=20).populations["samples"]
    assert rests["B"] == pytest.approx(1) and rests["helper"] > 1.9


def test_cells_are_drawn_over_their_parent_with_their_cuts(cells):
    result = typed(cells)
    axes = gc.plot_cells(result, "cd4", "CD8", population="helper")
    others, own = (each.get_offsets() for each in axes.collections)
    assert len(others) == 900
    np.testing.assert_allclose(own, cells[["CD4", "CD8"]][:1500], rtol=1e-6)
    assert len(axes.lines) == 2


def test_a_umap_is_made_when_asked_for_and_kept(cells, tmp_path):
    pytest.importorskip("umap")
    from gpucyto.study.cell_plots import save_embedding

    assert "UMAP 1" not in typed(cells[::5], out=tmp_path / "run").cells
    save_embedding(tmp_path / "run", tmp_path / "umap.png", "CD3")
    run = gc.load_run(tmp_path / "run")
    places = run.cells[["UMAP 1", "UMAP 2"]].to_numpy()
    assert np.mean(NAMES[::5][gc.kneighbors(places, places, 2)[0][:, 1]] == NAMES[::5]) > 0.99
    assert 'id="umap"' in (tmp_path / "run" / "report.html").read_text()
    assert {text.get_text() for text in gc.plot_embedding(run).get_legend().texts} == set(TRUTH)


@needs_real_data
def test_a_modern_panel_agrees_with_its_gates_and_has_lineages():
    table = pd.read_csv(SHARED / "gated" / "pbmc21.csv.gz")
    gates = table.pop("population")
    result = gc.fit_spade(table, transform="none", cell_types=SHARED / "gated" / "pbmc21_types.csv")
    known = gates.isin(result.populations.index)
    assert f1_score(gates[known], names_of(result)[known], labels=gates[known].unique(), average="macro") > 0.85

    found = gc.fit_spade(table, transform="none")
    assert 4 <= (found.hierarchy == "").sum() <= 12 < len(found.populations)
    assert all(name.startswith(parent) for name, parent in found.hierarchy.items())
