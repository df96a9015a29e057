"""Marker names, panels that differ, compensation and transforms."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import gpucyto as gc

from helpers import open_batch, write_markers

MASS = {
    "Time": "", "Event_length": "", "Y89Di": "89Y_CD45", "Pd102Di": "102Pd", "Rh103Di": "103Rh_Live_Dead",
    "Pd104Di": "BC2", "Ce140Di": "140Ce_Bead", "Pr141Di": "141Pr_CD196_CCR6", "Nd142Di": "142Nd",
    "Nd143Di": "CD45RA_Nd143",
    "Nd144Di": "144Nd_BCL2", "Yb174Di": "174Yb_HLA-DR", "BCKG190Di": "190BCKG", "Ir191Di": "191Ir_DNA1",
    "Pt195Di": "Cisplatin", "Center": "", "Residual": "", "tSNE1": "", "UMAP_2": "", "density": "", "cluster": "",
}  # fmt: skip
FLOW = {
    "FSC-A": "",
    "SSC-A": "",
    "FITC-A": "CD3 FITC",
    "FITC-H": "CD3 FITC",
    "PE-A": "CD4",
    "APC-A": "",
    "7-AAD-A": "CD69",
    "BV510-A": "L/D",
}
SPILL = np.array([[1, 0.3], [0.05, 1]])
SPILL_KEYWORD = {"SPILL": "2,FITC-A,PE-A,1,0.3,0.05,1"}


def points(samples, **reading):
    return open_batch(samples, **reading).points()


def test_default_markers_are_the_antibodies(tmp_path):
    assert open_batch(write_markers(tmp_path / "a.fcs", MASS)).recipe.markers == (
        "CD45",
        "CD196_CCR6",
        "CD45RA",
        "BCL2",
        "HLA-DR",
    )
    assert open_batch(write_markers(tmp_path / "a.fcs", FLOW)).recipe.markers == ("CD3", "CD4", "CD69")
    unnamed = dict.fromkeys(["FSC-A", "FITC-A", "PE-A", "Time"], "")
    assert open_batch(write_markers(tmp_path / "a.fcs", unnamed)).recipe.markers == ("FITC-A", "PE-A")


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("y89di", "CD45"),
        ("89Y_CD45", "CD45"),
        (" cd45 ", "CD45"),
        ("hladr", "HLA-DR"),
        ("HLA.DR", "HLA-DR"),
        ("CCR6", "CD196_CCR6"),
        ("dna1", "DNA1"),
    ],
)
def test_markers_as_typed(tmp_path, typed, name):
    assert open_batch(write_markers(tmp_path / "a.fcs", MASS), markers=[typed]).recipe.markers == (name,)


def test_unknown_ambiguous_and_repeated_markers(tmp_path):
    path = write_markers(tmp_path / "a.fcs", MASS | {"Gd160Di": "160Gd_CD14", "Er168Di": "168Er_cd14"})
    for markers, message in {
        "CD45RO": r'a\.fcs has no marker "CD45RO"\. The closest is "CD45RA" \(Nd143Di\)',
        "CD14": "Gd160Di.* or .*Er168Di",
        "CD45,Y89Di": "more than once",
        ",": "empty",
    }.items():
        with pytest.raises(gc.InputError, match=message):
            open_batch(path, markers=markers)
    assert len(open_batch(path, markers="Gd160Di,Er168Di").recipe.markers) == 2


@pytest.mark.filterwarnings("ignore:(The channel Nd145Di carries|Not in every sample)")
def test_panels_line_up_by_marker(tmp_path):
    first = write_markers(tmp_path / "a.fcs", {"Y89Di": "89Y_CD45", "Nd145Di": "145Nd_CD4", "Er170Di": "170Er_pS6"})
    second = write_markers(
        tmp_path / "b.fcs", {"Nd145Di": "145Nd_CD8", "Yb174Di": "174Yb_CD4", "Pr141Di": "141Pr_CD45"}
    )
    np.testing.assert_array_equal(*points([first, second]))
    result = gc.fit_spade([first, second], k=3)
    assert result.markers == gc.fit_spade([second, first], k=3).markers
    assert set(result.markers) == {"CD4", "CD45"}
    assert result.by_node("median_pS6").isna().all().to_dict() == {"a": False, "b": True}

    (tmp_path / "panel.csv").write_text("fcs_colname,antigen,marker_class\nNd145Di,CD4,type\n")
    for reading in ({"markers": ["Nd145Di"]}, {"panel": tmp_path / "panel.csv"}):
        with pytest.raises(gc.InputError, match=r"Nd145Di carries CD4 in .*a\.fcs but CD8 in .*b\.fcs"):
            open_batch([first, second], **reading)


def test_a_panel_names_channels_and_a_saved_tree_remembers_it(tmp_path):
    path = write_markers(tmp_path / "a.fcs", dict.fromkeys(["FSC-A", "FITC-A", "PE-A", "APC-A"], ""))
    (tmp_path / "panel.csv").write_text("Channel,Marker\nFSC-A,NA\nPE-A,CD4\nFITC-A,CD3\n")
    result = gc.fit_spade(path, markers=tmp_path / "panel.csv", k=4)
    assert result.markers == ("CD4", "CD3")
    result.save(tmp_path / "tree.npz")
    np.testing.assert_array_equal(gc.apply_tree(tmp_path / "tree.npz", path).labels[0], result.labels[0])


@pytest.fixture
def true_values():
    return np.random.default_rng(0).lognormal(6, 2, (300, 2))


def spilled(tmp_path, values, keywords, prefix=""):
    return write_markers(
        tmp_path / "a.fcs", {f"{prefix}PE-A": "CD4", f"{prefix}FITC-A": "CD3"}, keywords, values=values[:, ::-1]
    )


@pytest.mark.parametrize(
    "keywords",
    [
        SPILL_KEYWORD,
        {"SPILL": "2,FITC-A,PE-A,1,0,0,3,0,05,1,0"},
        {"SPILL": "2,FITC-A,PE-A,100%,30%,5%,100%"},
        {"$SPILLOVER": "2,2,1,1,0.3,0.05,1", "APPLY COMPENSATION": "TRUE"},
    ],
)
def test_fluorescence_is_compensated_by_default(tmp_path, true_values, keywords):
    path = spilled(tmp_path, true_values @ SPILL, keywords)
    np.testing.assert_allclose(points(path, markers="CD3,CD4")[0], np.arcsinh(true_values / 150), atol=1e-4)
    np.testing.assert_allclose(
        points(path, markers="CD3,CD4", compensation="none", transform="none")[0], true_values @ SPILL, rtol=1e-6
    )


@pytest.mark.parametrize(("keywords", "prefix"), [({}, "Comp-"), ({}, "FJComp-"), ({"COMPENSATED": "TRUE"}, "")])
def test_a_compensated_file_is_not_compensated_again(tmp_path, true_values, keywords, prefix):
    path = spilled(tmp_path, true_values, SPILL_KEYWORD | keywords, prefix)
    np.testing.assert_allclose(points(path, markers="CD3,CD4", transform="none")[0], true_values, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "FITC-A,PE-A\n1,0.3\n0.05,1\n",
        ",FITC-A :: CD3,PE-A :: CD4\nPE-A,5,100\nFITC-A,100,30\n",
        "FITC-A;PE-A\n100 %;30,0 %\n5,0%;100%\n",
        "FITC-A\tPE-A\n1,000\t0,300\n0,050\t1,000\n",
        "Matrix;;\n;CD3;CD4\nCD3;1;0,3\nCD4;0,05;1\n",
    ],
)
def test_a_matrix_from_csv(tmp_path, true_values, text):
    (tmp_path / "spill.csv").write_text(text)
    path = spilled(tmp_path, true_values @ SPILL, {"SPILL": "2,FITC-A,PE-A,1,0,0,1"})
    found = points(path, markers="CD3,CD4", compensation=tmp_path / "spill.csv")[0]
    np.testing.assert_allclose(found, np.arcsinh(true_values / 150), atol=1e-4)


@pytest.mark.parametrize(
    ("spill", "cause"),
    [
        ("2,FITC-A,PE-A,1,1,1,1", "inverted"),
        ("2,FITC-A,PE-A,1,0.3", "damaged"),
        ("2,FITC-A,APC-A,1,0.3,0.1,1", "needs APC-A"),
    ],
)
def test_a_matrix_that_cannot_be_used_is_refused(tmp_path, true_values, spill, cause):
    with pytest.raises(gc.InputError, match=rf"a\.fcs.*{cause}"):
        open_batch(spilled(tmp_path, true_values, {"SPILL": spill}))


def test_the_cofactor_suits_the_instrument(tmp_path):
    def cofactors(markers, keywords=(), **reading):
        recipe = open_batch(write_markers(tmp_path / "a.fcs", markers, keywords), **reading).recipe
        return [recipe.transforms[name].parameter for name in recipe.markers[:2]]

    two = {"FITC-A": "CD3", "PE-A": "CD4"}
    assert cofactors(MASS) == [5, 5]
    assert cofactors(two) == [150, 150]
    assert cofactors(two, {"$P1R": 2**22, "$P2R": 2**22}) == [2400, 2400]
    assert cofactors(two, cofactor={"cd4": 600}) == [150, 600]
    assert cofactors(two, cofactor={"*": 20, "FITC-A": 3}) == [3, 20]
    with pytest.raises(gc.InputError, match="need one scale"):
        open_batch(
            [
                write_markers(tmp_path / "a.fcs", two),
                write_markers(tmp_path / "b.fcs", {"Er170Di": "CD3", "Nd145Di": "CD4"}),
            ]
        )


def test_a_transformed_fcs_file_is_not_transformed_again(tmp_path, true_values):
    scaled = np.arcsinh(true_values / 150)
    np.testing.assert_allclose(
        points(spilled(tmp_path, scaled, SPILL_KEYWORD), markers="CD3,CD4")[0], scaled, rtol=1e-6
    )


def test_logicle_inverts_its_definition(tmp_path, true_values):
    t, w, m, a = 262144, 0.5, 4.5, 0.0
    x2, b = a / (m + a), (m + a) * np.log(10)
    x1, x0 = x2 + w / (m + a), x2 + 2 * w / (m + a)
    d = brentq(lambda d: 2 * (np.log(d) - np.log(b)) + (x1 - x2) * (b + d), 1e-9, b)

    def biexponential(y):
        def shape(y):
            return np.exp(b * y) - np.exp(x0 * (b + d) - d * y)

        return np.sign(y - x1) * t * (shape(x1 + np.abs(y - x1)) - shape(x1)) / (shape(1) - shape(x1))

    scaled = np.linspace(0, 1, 21)
    np.testing.assert_allclose(gc.logicle(biexponential(scaled), t=t, w=w, m=m, a=a), scaled, atol=1e-7)
    assert np.isnan(gc.logicle([[1, np.nan]], t=t, w=w, m=m, a=a)).tolist() == [[False, True]]
    found = points(spilled(tmp_path, true_values, {}), markers="CD3,CD4", transform="logicle")[0]
    np.testing.assert_allclose(biexponential(found.astype(float)), true_values, rtol=1e-4, atol=1e-3)


def test_a_nan_is_refused_where_it_matters_and_left_out_elsewhere(tmp_path, true_values):
    true_values[7, 1] = np.nan
    path = spilled(tmp_path, true_values, {})
    with pytest.raises(gc.InputError, match=r"a\.fcs: event 8 has no finite value for CD4"):
        gc.fit_spade(path, k=2)
    median = gc.fit_spade(path, markers="CD3", k=1).nodes["raw_median_CD4"].item()
    assert median == pytest.approx(np.nanmedian(true_values[:, 1]))


@pytest.mark.parametrize(
    ("first", "second"),
    [("CD45 RA", "CD45 RO"), ("CD45", "CD45/CD14/CD19"), ("CD45", "CD45_isotype"), ("CD45", "CD45_CD19")],
)
def test_one_word_never_pools_different_markers(tmp_path, first, second):
    files = [write_markers(tmp_path / f"{at}.fcs", {"FITC-A": name}) for at, name in enumerate((first, second))]
    for call in (
        lambda: open_batch(files, markers="CD45"),
        lambda: gc.fit_spade(files[0], markers="CD45", k=2).predict(files[1]),
    ):
        with pytest.raises(gc.InputError, match=r"1\.fcs"):
            call()


def test_a_second_name_is_the_same_marker(tmp_path):
    files = [write_markers(tmp_path / f"{at}.fcs", {"Pr141Di": name}) for at, name in enumerate(("CD196_CCR6", "CCR6"))]
    with pytest.warns(gc.GpucytoWarning, match="CD196_CCR6 .* is taken to be CCR6"):
        assert open_batch(files, markers="ccr6").recipe.markers == ("CCR6",)


def test_other_columns_do_not_decide_the_scale(tmp_path):
    table = pd.DataFrame(gc.datasets.simulate_events(500, 6)[0], columns=gc.datasets.LINEAGE[:6])
    table.assign(X=range(500), score=np.arange(500) * 37.5 % 900).to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_allclose(points(tmp_path / "a.csv", markers="CD3,CD4")[0], table[["CD3", "CD4"]], rtol=1e-6)
    assert "X" not in open_batch(tmp_path / "a.csv", transform="none").recipe.markers
    with pytest.raises(gc.InputError, match="unclear"):
        open_batch(tmp_path / "a.csv")


def test_flowjo_exports(tmp_path, true_values):
    headers = ["FITC-A :: CD3", "PE-A :: CD4"]
    pd.DataFrame(true_values @ SPILL, columns=headers).to_csv(tmp_path / "a.csv", index=False)
    matrix = pd.DataFrame(SPILL, columns=["FITC-A", "PE-A"])
    found = points(tmp_path / "a.csv", markers="FITC-A,cd4", compensation=matrix, cofactor=150)[0]
    np.testing.assert_allclose(found, np.arcsinh(true_values / 150), atol=1e-4)
    channel_values = pd.DataFrame(
        np.arcsinh(true_values / 5) * 110 + 100, columns=["Nd142Di :: CD3", "Nd145Di :: CD4"]
    ).round()
    channel_values.to_csv(tmp_path / "b.csv", index=False)
    np.testing.assert_array_equal(points(tmp_path / "b.csv")[0], channel_values)


def test_scales_that_differ_stop_and_ask(tmp_path, batch):
    values = np.random.default_rng(0).lognormal(-7, 2, (300, 1))
    flow, old = (
        write_markers(tmp_path / f"{top}.fcs", {"FITC-A": "CD3"}, {"$P1R": top}, values=top * values)
        for top in (2**18, 1024)
    )
    raw = pd.DataFrame(batch.samples[0].events, columns=["Time", *batch.samples[0].markers[1:]])
    for call in (
        lambda: open_batch([flow, old]),
        lambda: gc.fit_spade(flow, k=2).predict(batch.samples[0]),
        lambda: gc.fit_spade(np.arcsinh(raw / 5), k=2).predict(batch.samples[0]),
        lambda: gc.qf_distance(batch.samples[0], raw.to_numpy()[:, 1:3], markers="CD3,CD20"),
    ):
        with pytest.raises(gc.InputError, match="need one scale"):
            call()


@pytest.mark.parametrize(
    "option",
    [{"compensation": False}, {"markers": [1, 2]}, {"markers": [-1, 0]}, {"panel": 3}, {"design": [("a", "b")]}],
)
def test_options_of_the_wrong_kind(true_values, option):
    with pytest.raises(gc.InputError):
        gc.fit_spade(np.log(true_values), k=2, **option)


def test_a_panel_given_as_the_markers_is_all_of_them(tmp_path):
    path = write_markers(tmp_path / "a.fcs", FLOW)
    assert open_batch(
        path, markers=pd.DataFrame({"channel": ["PE-A", "BV510-A"], "marker": ["CD4", "Zombie"]})
    ).recipe.markers == ("CD4",)
    with pytest.raises(gc.InputError, match='no marker "PF-A"'), pytest.warns(gc.GpucytoWarning, match="PF-A"):
        open_batch(path, markers=pd.DataFrame({"channel": ["FITC-A", "PF-A"], "marker": ["CD3", "CD4"]}))
