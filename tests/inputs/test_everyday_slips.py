"""Columns that are not stains, samples given twice, and names that other systems do not take."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import gpucyto as gc

from helpers import cli, fcs_bytes, open_batch, write_markers

STAINS = ["CD3", "CD4", "CD8"]


def table_of(others, stains=STAINS):
    rng = np.random.default_rng(0)
    values = np.c_[rng.uniform(0, 5, (500, len(stains))), rng.uniform(0, 5, (500, len(others)))]
    return pd.DataFrame(values, columns=[*stains, *others])


@pytest.mark.parametrize(
    "others",
    [
        ["CSPLR_HsneDataX", "CSPLR_HsneDataY"],
        ["MyMapX", "MyMapY"],
        ["FSCA", "FSCH", "SSCA", "SSCBW", "ForwardScatter", "FSLin"],
        ["AreaShape_FormFactor", "Location_Center_X", "Number_Object_Number", "Neighbors_PercentTouching_8"],
        ["Cells_AreaShape_Compactness", "Parent_Nuclei", "Texture_Entropy_CD3_3_00"],
    ],
)
def test_columns_of_other_programs_are_not_stains(others):
    assert list(open_batch(table_of(others), transform="none").recipe.markers) == STAINS


def test_an_embedding_of_any_name_shows_in_its_values():
    table = table_of(["TIM1", "TIM2"])
    table[["ivis_1", "ivis_2"]] = np.random.default_rng(1).uniform(-9, 9, (500, 2))
    assert list(open_batch(table, transform="none").recipe.markers) == [*STAINS, "TIM1", "TIM2"]


@pytest.mark.parametrize(
    ("used", "others"),
    [
        (["Intensity_MeanIntensity_CD3"], ["Intensity_MaxIntensity_CD3", "Intensity_MeanIntensityEdge_CD3"]),
        (["Cell: CD3 mean"], ["Cell: CD3 std dev", "Cell: CD3 min"]),
        (["FITCA", "PEA"], ["FSCA", "FITCH", "PEH", "PEW"]),
        (["488Green"], ["488Green(Width)"]),
    ],
)
def test_one_record_of_a_stain_is_used(used, others):
    assert list(open_batch(table_of(others, used), transform="none").recipe.markers) == used


def test_suffixes_and_everyday_words_on_stains(tmp_path):
    mass = write_markers(tmp_path / "a.fcs", {"(Gd155)Di": "CD56-155 (v) (v2)", "(Er170)Di": "CD3-170 (v)"})
    assert open_batch(mass).recipe.markers == ("CD56", "CD3")
    fret = write_markers(tmp_path / "b.fcs", {"FL3-A": "Donor-A", "FL5-A": "Acceptor-A", "Donor": ""})
    assert open_batch(fret, cofactor=150).recipe.markers == ("Donor", "Acceptor")


def test_a_table_that_is_mostly_not_stains_asks():
    known = ["AreaShape_Area", "AreaShape_Extent", "Location_Center_X", "Location_Center_Y", "ImageNumber"]
    assert list(open_batch(table_of(known)).recipe.markers) == STAINS
    with pytest.raises(gc.InputError, match="unclear whether Distance_To_Vessel is one"):
        open_batch(table_of([*known, "Distance_To_Vessel"]))


def test_the_order_of_the_markers_does_not_change_the_labels(tmp_path):
    sample = gc.datasets.simulate_batch(1, 3000, 8).samples[0]
    markers = list(sample.markers[1:7])
    first = gc.fit_spade(sample, markers=markers, k=30)
    second = gc.fit_spade(sample, markers=markers[2:] + markers[:2], k=30)
    np.testing.assert_array_equal(first.labels[0], second.labels[0])
    np.testing.assert_array_equal(first.centers, np.roll(second.centers, 2, axis=1))
    assert first.groups.equals(second.groups)
    second.save(tmp_path / "tree.npz")
    np.testing.assert_array_equal(gc.apply_tree(tmp_path / "tree.npz", sample).labels[0], first.labels[0])


def test_the_same_events_are_flagged_and_tested_once(tmp_path):
    batch = gc.datasets.simulate_batch(6, 600, 4)
    samples = {sample.name: sample for sample in batch.samples} | {"again": batch.samples[0]}
    design = pd.concat([batch.design, batch.design[:1].assign(file="again")])
    gc.fit_spade(samples, k=8, design=design, out=tmp_path)
    assert gc.load_run(tmp_path).diagnostics["flags"]["again"] == "repeats another sample"
    with pytest.warns(gc.GpucytoWarning, match="events of another sample: again"):
        tests = gc.compare(tmp_path, "condition", reference="reference")
    assert "3 subjects" in str(tests.contrast)


def test_an_earlier_output_among_the_inputs_is_refused(tmp_path):
    gc.datasets.simulate_batch(1, 600, 4).write(tmp_path)
    gc.fit_spade(tmp_path, k=5, out=tmp_path / "run")
    with pytest.raises(gc.InputError, match="is a labelled copy of"):
        gc.fit_spade(tmp_path / "**" / "*.fcs", k=5)
    with pytest.raises(gc.InputError, match=r"other files.* Choose a new or empty folder\.$"):
        gc.fit_spade(tmp_path / "*.fcs", k=5, out=tmp_path)


def test_label_files_have_names_that_windows_takes(tmp_path):
    names = ["D:x", "D%3Ax", "NUL", "com1.a", "%4EUL", "null"]
    samples = {name: gc.datasets.simulate_events(200 + at, markers=3)[0] for at, name in enumerate(names)}
    gc.fit_spade(samples, k=4, out=tmp_path)
    stems = {path.stem for path in (tmp_path / "labels").iterdir()}
    assert stems == {"D%3Ax", "D%253Ax", "%4EUL", "%63om1.a", "%254EUL", "null"}
    assert [len(labels) for labels in gc.load_run(tmp_path).labels] == list(range(200, 206))


@pytest.mark.parametrize("channels", [("A", "A"), ("A", " ")])
def test_each_written_channel_needs_its_own_name(tmp_path, channels):
    with pytest.raises(gc.InputError, match="a name of its own"):
        gc.write_fcs(tmp_path / "a.fcs", gc.Sample(np.ones((2, 2)), channels, ("", "")))


def test_a_bit_packed_file_is_not_called_damaged(tmp_path):
    columns = dict.fromkeys("AB", np.zeros(50, "u2"))  # 200 bytes, which hold 80 events of 20 bits
    (tmp_path / "a.fcs").write_bytes(fcs_bytes(columns, {"$P1B": 10, "$P2B": 10, "$TOT": 80}))
    with pytest.raises(gc.InputError, match="is bit-packed"):
        gc.read_fcs(tmp_path / "a.fcs")


def test_the_transformer_lines_columns_up_by_name():
    table = table_of([])
    fitted = gc.NeighborsTransformer(3).fit(table)
    assert (fitted.transform(table[STAINS[::-1]]) != fitted.transform(table)).nnz == 0


def test_a_backed_sparse_anndata(tmp_path):
    events = np.maximum(gc.datasets.simulate_events(500, markers=4)[0], 0)
    anndata.AnnData(csr_matrix(events)).write_h5ad(tmp_path / "a.h5ad")
    expected = gc.fit_spade(anndata.AnnData(events), k=5).labels[0]
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    np.testing.assert_array_equal(gc.fit_spade(backed, k=5).labels[0], expected)
    gc.tl.spade(backed, k=5)
    np.testing.assert_array_equal(backed.obs["spade"].astype(int), expected)
    backed.file.close()


def test_info_takes_a_compensation(tmp_path):
    path = write_markers(tmp_path / "a.fcs", {"FITC-A": "CD3", "PE-A": "CD4"})
    (tmp_path / "spill.csv").write_text("FITC-A,PE-A\n1,0.01\n0,1\n")
    assert "spill.csv, 2 channels" in cli("info", path, "--compensation", tmp_path / "spill.csv").stdout
