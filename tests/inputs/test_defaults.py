"""Default settings read ordinary files rightly, or stop and say why."""

import json
import re

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc

from helpers import SHARED, cli, fcs_bytes, needs_real_data, open_batch, write_markers

STAINS = {"FITC-A": "CD3", "PE-A": "CD4", "APC-A": "CD8"}
METALS = {"Er170Di": "CD3", "Nd145Di": "CD4", "Nd146Di": "CD8"}
MATRIX = np.array([[1, 0.25, 0], [0.1, 1, 0.05], [0, 0.2, 1]])
SPILL = {"SPILL": ",".join(["3", *STAINS, *map(str, MATRIX.flat)])}


def stained(noise=60.0, events=2000, seed=0, columns=3):
    """A third of the cells are positive in each marker, a hundred times above the noise."""
    rng = np.random.default_rng(seed)
    shape = (events, columns)
    return noise * (rng.normal(size=shape) + (rng.random(shape) < 1 / 3) * 100 * rng.lognormal(0, 0.4, shape))


def counted(events=2000, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.4 + (rng.random((events, 3)) < 1 / 3) * rng.lognormal(5, 0.4, (events, 3)))
    return counts * rng.uniform(0.9, 1, counts.shape)


def tops(*values):
    return {f"$P{number}R": int(value) for number, value in enumerate(values, 1)}


def cofactors(batch):
    return [batch.recipe.transforms[name].parameter for name in batch.recipe.markers]


@pytest.fixture
def write(tmp_path):
    def write(values, names=STAINS, keywords=(), name="a"):
        return write_markers(tmp_path / f"{name}.fcs", names, keywords, values=np.asarray(values))

    return write


@given(st.floats(-1, 6), st.sampled_from([1024, 2**18, 2**24, "maxima"]))
def test_the_negative_peak_is_neither_split_nor_swamped_whatever_the_stated_range(exponent, top):
    noise = 10**exponent
    values = stained(noise)
    keywords = tops(*values.max(axis=0) + 1) if top == "maxima" else tops(top, top, top)
    sample = gc.Sample(values, tuple(STAINS), tuple(STAINS.values()), {key: str(top) for key, top in keywords.items()})
    if values.max() > 30:  # or else they pass for transformed
        assert all(noise <= cofactor <= 25 * noise for cofactor in cofactors(open_batch(sample)))


def test_the_usual_cofactor_is_kept_where_it_suits_and_a_wide_marker_gets_its_own(write):
    for seed in range(5):
        values = stained(30 + 15 * seed, seed=seed)
        assert cofactors(open_batch(write(values, keywords=tops(*values.max(axis=0) + 1)))) == [150] * 3
    assert cofactors(open_batch(write(stained() * [1, 1, 20]))) == [150, 150, pytest.approx(1500, rel=0.15)]


def test_a_cytoflex_is_compensated(write):
    batch = open_batch(write(stained(500) @ MATRIX, keywords=SPILL | tops(*[2**24] * 3) | {"$CYT": "CytoFLEX S"}))
    np.testing.assert_allclose(batch.points()[0], np.arcsinh(stained(500) / 2400), atol=1e-4)


def test_each_file_is_compensated_once_whatever_was_done_to_it(write):
    values = stained()
    raw = write(values @ MATRIX, keywords=SPILL, name="raw")
    done = write(values, keywords=SPILL, name="done")
    for points in open_batch([raw, done]).points():
        np.testing.assert_allclose(points, np.arcsinh(values / 150), atol=1e-4)
    tiny = write(values[:5], keywords=SPILL, name="tiny")
    np.testing.assert_allclose(open_batch([done, tiny]).points()[1], np.arcsinh(values[:5] / 150), atol=1e-4)
    twice = open_batch(done, compensation="file", transform="none").points()[0]
    np.testing.assert_allclose(twice @ MATRIX, values, rtol=1e-3, atol=0.01)
    with pytest.warns(gc.GpucytoWarning, match="already compensated"):
        open_batch(done, compensation=pd.DataFrame(MATRIX, columns=list(STAINS)))


def test_a_file_that_looks_half_compensated_stops_and_asks(write):
    matrix = np.array([[1, 0.25, 0.25], [0, 1, 0], [0, 0, 1]])
    keywords = {"SPILL": ",".join(["3", *STAINS, *map(str, matrix.flat)])}
    with pytest.raises(gc.InputError, match=r"unclear whether .*a\.fcs is already compensated"):
        open_batch(write(stained() @ np.where([1, 1, 0], matrix, np.eye(3)), keywords=keywords))


@pytest.mark.parametrize("names", [STAINS, dict.fromkeys(STAINS, "")])
@pytest.mark.parametrize("top", [1024, 2**18])
def test_transformed_stains_beside_raw_spare_detectors(write, names, top):
    values = np.arcsinh(stained() / 150)
    path = write(
        np.column_stack([values, stained(seed=1)]),
        names | dict.fromkeys(["V450-A", "V605-A", "V705-A"], ""),
        SPILL | tops(*[top] * 6),
    )
    np.testing.assert_allclose(open_batch(path).points()[0], values, rtol=1e-6)


def test_transformed_markers_beside_raw_dna_and_a_raw_control(write):
    dna = np.random.default_rng(0).normal(900, 100, (2000, 1))
    names = METALS | {"Ir191Di": "DNA1"}
    values = np.arcsinh(counted() / 5)
    np.testing.assert_allclose(open_batch(write(np.hstack([values, dna]), names)).points()[0], values, rtol=1e-6)
    unstained = np.minimum(counted(), 0.9)
    found = open_batch(write(np.hstack([unstained, dna]), names)).points()[0]
    np.testing.assert_allclose(found, np.arcsinh(unstained / 5), rtol=1e-6)


def test_named_markers_on_two_scales_stop_and_ask(write):
    values = stained()
    values[:, 0] = np.arcsinh(values[:, 0] / 150)
    with pytest.raises(gc.InputError, match="only some of its markers are raw"):
        open_batch(write(values))


@pytest.mark.parametrize("top", [1024, 2**18])
def test_channel_values_are_not_transformed_again(write, top):
    values = np.round(220 + 150 * np.arcsinh(stained() / 200)).clip(0, 1023)
    path = write(values, keywords=SPILL | tops(top, top, top))
    for sample in (path, pd.DataFrame(values, columns=list(STAINS.values()))):
        np.testing.assert_array_equal(open_batch(sample).points()[0], values)
    with pytest.raises(gc.InputError, match="unclear"):
        open_batch([write(values, keywords=tops(1024, 1024, 1024)), write(stained(), name="raw")])


def test_an_unstained_control_with_an_offset_is_raw(write):
    control = write(np.random.default_rng(0).lognormal(5.5, 0.5, (2000, 3)).round(), name="control")
    for batch in (open_batch(control), open_batch([control, write(stained())])):
        assert cofactors(batch) == [150] * 3
        assert not any(each.is_transformed for each in batch.inputs)


@pytest.mark.parametrize(("values", "cofactor"), [(counted(), 5), (stained(), 150), (stained(20), 150)])
def test_raw_values_in_memory_are_judged_as_files_are(values, cofactor):
    frame = pd.DataFrame(values, map(str, range(len(values))), ["CD3", "CD4", "CD8"])
    expected = np.arcsinh(frame / cofactor)
    for sample in (frame, anndata.AnnData(frame), expected):
        np.testing.assert_allclose(open_batch(sample).points()[0], expected, atol=1e-5)
    with pytest.warns(gc.GpucytoWarning, match="bare array"):
        np.testing.assert_allclose(open_batch(values).points()[0], values, rtol=1e-6)


def test_one_stray_event_does_not_make_transformed_values_raw():
    frame = pd.DataFrame(np.arcsinh(counted() / 5), columns=["CD3", "CD4", "CD8"])
    frame.iloc[0] = 100
    np.testing.assert_allclose(open_batch(frame).points()[0], frame, rtol=1e-6)


@pytest.mark.parametrize(("names", "make", "cofactor"), [(METALS, counted, 5), (STAINS, stained, 150)])
def test_wells_with_few_or_dim_events_take_the_scale_of_the_batch(write, names, make, cofactor):
    wells = [make(), *(make(events=events, seed=seed) for seed in range(10) for events in (1, 3, 30))]
    wells += [[[0.4, 1.7, 0]], np.random.default_rng(0).exponential(0.7, (500, 3))]
    files = [write(values, names, name=at) for at, values in enumerate(wells)]
    expected = np.arcsinh(np.concatenate(wells) / cofactor)
    np.testing.assert_allclose(np.concatenate(open_batch(files).points()), expected, atol=1e-5)
    tree = gc.fit_spade(files[0], k=1)
    assert tree.predict(files[-2]).nodes["median_CD4"].item() == pytest.approx(np.arcsinh(1.7 / cofactor))


@pytest.mark.filterwarnings("ignore:Skipped, for having no events")
def test_a_file_with_no_events_is_skipped_and_flagged(write, tmp_path):
    (tmp_path / "b.csv").write_text("CD3,CD4,CD8\n")
    files = [write(counted(), METALS, {"$TOT": 0}, "none"), write(counted(), METALS), tmp_path / "b.csv"]
    with pytest.warns(gc.GpucytoWarning, match=r"no events: .*none\.fcs, .*b\.csv"):
        gc.fit_spade(files, k=5, design={"none": "a", "b": ""}, groups=2, out=tmp_path / "run")
    result = gc.load_run(tmp_path / "run")
    assert result.diagnostics["flags"].tolist() == ["no events", "", "no events"]
    assert list(map(len, result.labels)) == [0, 2000, 0]
    np.testing.assert_array_equal(result.labels[1], gc.fit_spade(files[1], k=5).labels[0])
    assert list(gc.sample_distances(files)) == list(gc.sample_distances(result)) == ["a"]
    assert list(map(len, gc.match_samples(files, result, out=tmp_path / "match").labels)) == [0, 2000, 0]
    for call in (lambda: gc.fit_spade(files[0]), lambda: gc.qf_distance(*files[:2])):
        with pytest.raises(gc.InputError, match=r"none\.fcs has no events"):
            call()


def test_whole_numbers_beside_measurements_are_not_markers():
    frame = pd.DataFrame(np.arcsinh(counted() / 5), columns=["CD3", "Ki67", "CD8"]).assign(mine=np.arange(2000) % 7)
    recipe = open_batch(frame).recipe
    assert recipe.markers == ("CD3", "Ki67", "CD8")
    assert "whole numbers" in recipe.left_out["mine"]
    raw = pd.DataFrame(stained(), columns=["CD3", "Ki67", "CD8"]).round({"Ki67": 0})
    assert open_batch(raw).recipe.markers == ("CD3", "Ki67", "CD8")


def test_two_spellings_of_a_marker_stop_until_one_is_renamed(write):
    first = write(stained(), name="first")
    for second in (STAINS | {"APC-A": "CD8a"}, {"APC-A": "CD3", "PE-A": "CD4", "FITC-A": "CD8a"}):
        files = [first, write(stained(), second)]
        with pytest.raises(gc.InputError, match=re.escape('panel={"CD8a": "CD8"}')):
            gc.qf_distance(*files)
        assert open_batch(files, markers="CD3,CD8", panel={"CD8a": "CD8"}).recipe.markers == ("CD3", "CD8")


def test_primitives_line_dataframes_up_by_name():
    table = pd.DataFrame(stained(events=20), columns=["CD3", "CD4", "CD8"])
    np.testing.assert_array_equal(
        gc.pairwise_distances(table, table[["CD8", "CD3", "CD4"]]), gc.pairwise_distances(table)
    )
    with pytest.raises(gc.InputError, match="same columns"):
        gc.nearest(table, table.rename(columns={"CD8": "CD19"}))


def test_each_channel_left_out_is_listed_with_its_reason_and_the_guesses_can_be_corrected(write, tmp_path):
    names = {"FSC-A": "", **STAINS, "BV510-A": "Zombie", "BV605-A": ""}
    good = write(stained(columns=6), names)
    (tmp_path / "bad.fcs").write_text("not a file")
    done = cli("info", tmp_path / "bad.fcs", good, "--write-panel", tmp_path / "panel.csv", ok=False)
    assert "bad.fcs is not an FCS file" in done.stderr
    assert re.search(r"Zombie +BV510-A +left out: a viability stain", done.stdout)
    assert "does not exist yet" in cli("info", good, "--write-panel", tmp_path / "panel.csv", ok=False).stderr
    assert open_batch(good, markers=tmp_path / "panel.csv").recipe.markers == ("CD3", "CD4", "CD8")

    panel = pd.read_csv(tmp_path / "panel.csv", index_col=0, dtype=str)
    panel.loc["BV605-A", ["antigen", "marker_class"]] = ["CD19", "type"]
    panel.to_excel(tmp_path / "panel.xlsx")
    done = cli("spade", good, "--markers", tmp_path / "panel.xlsx", "--k", 3, "--out", tmp_path / "run")
    assert "Markers (4): CD3, CD4, CD8, CD19\nLeft out (scatter): FSC-A\n" in done.stderr
    left_out = json.loads((tmp_path / "run" / "run.json").read_text())["left_out"]
    assert left_out == {"FSC-A": "scatter", "Zombie": "a viability stain"}
    with pytest.raises(gc.InputError, match="Both markers and panel"):
        open_batch(good, markers=tmp_path / "panel.xlsx", panel=panel)


def test_a_nan_in_an_unused_marker_does_not_stop_a_match(tmp_path):
    frame = pd.DataFrame(np.arcsinh(counted() / 5), columns=["CD3", "CD4", "CD8"]).assign(pS6=np.nan)
    frame.loc[5, "CD8"] = np.nan
    labels = (frame["CD3"] > 2).astype(int)
    result = gc.match_clusters(frame, labels, frame + 0.1, labels, markers="CD3,CD4", out=tmp_path)
    assert set(result.differences(0)["first"]) == {"CD3", "CD4", "CD8"}


def test_a_file_with_several_data_sets_is_never_cut_in_silence(tmp_path):
    parts = [np.float32([[1, 2, 3]]) * 10**at for at in range(3)]
    datasets = [fcs_bytes({"FL1": part[0]}, {"$NEXTDATA": 4108}) for part in parts]  # the last offset is stale
    (tmp_path / "plate.fcs").write_bytes(b"".join(datasets))
    (tmp_path / "tube.lmd").write_bytes(b"".join(datasets[:2]))
    for options, message in [({}, "holds 3 data sets"), ({"dataset": 4}, "no data set 4")]:
        with pytest.raises(gc.InputError, match=message):
            gc.read_fcs(tmp_path / "plate.fcs", **options)
    np.testing.assert_array_equal(
        open_batch(tmp_path / "plate.fcs", dataset=3, transform="none").points()[0], parts[2].T
    )
    for read in (lambda path: gc.read_fcs(path).events, lambda path: open_batch(path, transform="none").points()[0]):
        with pytest.warns(gc.GpucytoWarning, match=r"tube\.lmd, the first data set"):
            np.testing.assert_array_equal(read(tmp_path / "tube.lmd"), parts[0].T)


@needs_real_data
@pytest.mark.parametrize("name", ["spleen.fcs", "Activation_1.fcs"])
def test_a_real_file_gives_the_same_values_before_and_after_compensation(name):
    batch = open_batch(SHARED / "flow" / name)
    sample = gc.read_fcs(SHARED / "flow" / name)
    done = gc.Sample(batch.recipe.apply(batch.inputs[0]).linear, sample.channels, sample.markers, sample.keywords)
    assert set(cofactors(batch)) == {150}
    np.testing.assert_array_equal(open_batch(done).points()[0], batch.points()[0])


def test_channel_values_are_known_though_one_markers_negative_cells_lie_at_the_floor(write):
    values = np.round(220 + 150 * np.arcsinh(stained() / 200)).clip(0, 1023)
    values[:, 0] = (values[:, 0] - 260).clip(0)
    np.testing.assert_array_equal(open_batch(write(values, keywords=tops(1024, 1024, 1024))).points()[0], values)
    with pytest.raises(gc.InputError, match="unclear"):
        open_batch(write(np.round(1.3 * (values - 260)).clip(0), keywords=tops(1024, 1024, 1024)))


def test_ion_counts_in_a_table_may_have_one_marker_that_goes_below_zero():
    frame = pd.DataFrame(counted(), columns=["CD3", "CD4", "CD8"])
    frame["CD3"] -= np.random.default_rng(0).uniform(0, 8, len(frame))  # as a sum of several channels does
    assert cofactors(open_batch(frame)) == [5] * 3


def test_a_table_of_bright_raw_cells_is_raw():
    bright = np.random.default_rng(0).lognormal(9, 0.5, (2000, 2))
    assert open_batch(pd.DataFrame(bright, columns=["CD3", "CD45"])).recipe.scale.kind == "fluorescence"


def test_a_table_that_looks_transformed_among_raw_tables_stops_and_asks():
    raw = pd.DataFrame(counted(), columns=["CD3", "CD4", "CD8"])
    with pytest.raises(gc.InputError, match="unclear whether sample2"):
        open_batch([raw, np.arcsinh(raw / 5)])


def test_a_column_of_text_is_never_dropped_in_silence():
    frame = pd.DataFrame(np.arcsinh(counted() / 5), columns=["CD3", "CD4", "CD8"]).assign(note="x")
    assert open_batch(frame).recipe.left_out == {"note": "not numbers"}
    with pytest.raises(gc.InputError, match="CD19 holds text"):
        open_batch(frame.assign(CD19="1 234"))


def test_bare_arrays_of_channel_values_need_not_look_alike():
    values = np.round(220 + 150 * np.arcsinh(stained() / 200)).clip(0, 1023)
    np.testing.assert_array_equal(open_batch([values, values[:50]]).points()[1], values[:50])
