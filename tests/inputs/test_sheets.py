"""Workbooks, designs and panels, read as their authors see them."""

import datetime
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.io import workbooks
from gpucyto.io.design import read_design
from gpucyto.io.spillover import read_spillover
from gpucyto.stats.contrast import Question, make_contrast

from helpers import open_batch, write_markers

ROWS = [["file", "condition"], ["a", "Ref"], ["b", "Ref"], ["c", "Stim"]]
OTHER_ROWS = [["file", "condition"], ["a", "Stim"], ["b", "Stim"], ["c", "Ref"]]
SAMPLES = dict.fromkeys("abc")


def book_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def conditions(book, folder):
    book.save(folder / "design.xlsx")
    return read_design(folder / "design.xlsx", SAMPLES)["condition"].tolist()


def test_the_table_is_on_the_visible_sheet_that_has_it(tmp_path):
    book = book_of(Old=OTHER_ROWS, Notes=[["About this study"]], Current=ROWS)
    with pytest.raises(gc.InputError, match='"Old" and "Current"'):
        conditions(book, tmp_path)
    book["Old"].sheet_state = "hidden"
    book.active = 1
    assert conditions(book, tmp_path) == ["Ref", "Ref", "Stim"]


def test_merged_cells_hold_for_all_that_they_cover(tmp_path):
    book = book_of(Design=[["File"], [*ROWS[0], "notes"], [], *ROWS[1:3], ["c", "Stim", "thawed", "twice"]])
    for cells in ("A1:D1", "A2:A3", "B2:B3", "C2:D3", "B4:B5"):
        book["Design"].merge_cells(cells)
    assert conditions(book, tmp_path) == ["Ref", "Ref", "Stim"]


def test_a_far_cell_and_a_large_sheet_do_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_SHEET_CHARACTERS", 5000)
    book = book_of(Events=[list(range(10))] * 100, Design=ROWS)
    book["Design"]["XFD1048576"] = "x"
    assert conditions(book, tmp_path) == ["Ref", "Ref", "Stim"]
    with pytest.raises(gc.InputError, match='"Design" is too large'):
        conditions(book_of(Design=ROWS * 100), tmp_path)


def test_a_spillover_matrix_on_the_second_sheet(tmp_path):
    book_of(Notes=[["Beads"]], Matrix=[[None, "A", "B"], ["A", 1, 0.25], ["B", 0, 1]]).save(tmp_path / "m.xlsx")
    assert read_spillover(tmp_path / "m.xlsx").matrix.tolist() == [[1, 0.25], [0, 1]]


@pytest.mark.parametrize(
    ("first", "second", "typed"),
    [
        (datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 8), "2024-03-01"),
        (datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 8), pd.Timestamp("2024-03-01")),
        ("0.0", 0.5, 0),
        (0, 0.5, 0.0),
        ("0,50", "1", "0.5"),
        ("1.10", "1.1", "1.10"),
    ],
)
def test_a_condition_is_found_however_it_is_typed(tmp_path, first, second, typed):
    rows = [[name, first if name in "abc" else second] for name in "abcdef"]
    book_of(Design=[["file", "day"], *rows]).save(tmp_path / "design.xlsx")
    design = read_design(tmp_path / "design.xlsx", dict.fromkeys("abcdef"))
    contrast = make_contrast(design, Question("day", typed), pd.Series(dtype=str), {})
    assert (contrast.samples["level"] == contrast.reference).tolist() == [True] * 3 + [False] * 3


def test_a_file_name_in_either_unicode_form(tmp_path):
    name = unicodedata.normalize("NFD", "Müller")
    design = pd.DataFrame({"file": [unicodedata.normalize("NFC", "Müller.fcs")], "day": [1]})
    assert read_design(design, {name: tmp_path / f"{name}.fcs"})["day"].tolist() == ["1"]


@pytest.mark.parametrize(
    ("typed", "is_found"),
    {
        "plate1/x.fcs": True,
        "exports/x.fcs": True,
        r"D:\lab\raw\x.fcs": True,
        "plate2/x.fcs": False,
        r"D:\study\Plate3\x.fcs": False,
        "controls/x.fcs": False,
    }.items(),
)
def test_a_path_may_be_a_former_place_but_not_a_fellow_folder(tmp_path, typed, is_found):
    (tmp_path / "controls").mkdir()
    design = pd.DataFrame({"file": [typed], "day": [1]})
    if is_found:
        assert read_design(design, {"x": tmp_path / "plate1" / "x.fcs"})["day"].tolist() == ["1"]
    else:
        with pytest.raises(gc.InputError, match="not among the samples"):
            read_design(design, {"x": tmp_path / "plate1" / "x.fcs"})


METALS = ["Nd142Di", "(Sm147)Di", "Y89Di"]


@pytest.mark.parametrize(
    ("channels", "columns"),
    [
        (METALS, {"Metal": ["Nd", "Sm", "Y"], "Isotope": [142, 147, 89]}),
        (METALS, {"Metal": ["142Nd", "SM147", "89Y"]}),
        (METALS, {"Mass": [142, 147, 89]}),
        (["FITC-H", "FITC-A", "AF700-A", "Comp-PE-Cy7-A"], {"Fluorophore": ["FITC", "Alexa Fluor 700", "PE/Cy7"]}),
    ],
)
def test_a_panel_of_metals_or_dyes(tmp_path, channels, columns):
    path = write_markers(tmp_path / "a.fcs", dict.fromkeys(channels, ""))
    batch = open_batch(path, markers=pd.DataFrame(columns | {"Marker": ["CD19", "CD20", "CD45"]}), cofactor=5)
    assert [channels[batch.inputs[0].columns[name]] for name in ("CD19", "CD20", "CD45")] == channels[-3:]


def test_a_panel_that_contradicts_a_file_is_never_silent(tmp_path):
    path = write_markers(tmp_path / "a.fcs", {"Nd142Di": "142Nd_CD19", "Sm147Di": "CD8a", "Er170Di": "CD197_CCR7"})
    assert open_batch(path, panel={"Sm147Di": "CD8", "Er170Di": "CCR7"}).recipe.markers == ("CD19", "CD8", "CCR7")
    with pytest.warns(gc.GpucytoWarning, match="CD19 as CD20"):
        open_batch(path, panel={"Nd142Di": "CD20"})
    with pytest.raises(gc.InputError, match="CD19 on Nd142Di"):
        open_batch(path, panel={"Sm147Di": "CD19"})
    assert open_batch(path, panel={"CD8a": "CD19", "CD19": "CD8a"}).recipe.markers[:2] == ("CD8a", "CD19")


def test_groups_of_another_tree_are_refused(tmp_path):
    events = gc.datasets.simulate_events(2000, markers=4)[0]
    first = gc.fit_spade(events, k=10, out=tmp_path)
    assert gc.fit_spade(events, k=10, groups=tmp_path / "groups.csv").groups.equals(first.groups)
    with pytest.raises(gc.InputError, match="another tree"):
        gc.fit_spade(np.flipud(events), k=10, groups=tmp_path / "groups.csv")
