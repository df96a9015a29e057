"""Tables as people save them, and objects as they hold them."""

import gzip

import anndata
import numpy as np
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.io.design import read_design
from gpucyto.io.sources import Opener
from gpucyto.io.tables import write_table
from gpucyto.preprocess.names.lookup import column_of
from gpucyto.preprocess.names.panel import read_panel
from gpucyto.study.groups import read_groups

from helpers import open_batch

EVENTS = "CD3,CD4,population\n1.5,0.25,T cell\n2,-3.125,B\n1000.5,1e-3,\n"
VALUES = np.float32([[1.5, 0.25], [2, -3.125], [1000.5, 0.001]])
SAVED_AS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Exported on 2 March, run 7\n\n" + text,
    "padded title": lambda text: "Plate 7;;\n" + text.replace(",", ";"),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
}


def open_sources(samples):
    return Opener(keeps_text=True).open_all(samples)


def saved(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize("way", [*SAVED_AS, "decimal commas", "row names", "index"])
def test_event_tables(tmp_path, way):
    more = {
        "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
        "row names": lambda _: "CD3,CD4,population\n1,1.5,0.25,T cell\n2,2,-3.125,B\n3,1000.5,1e-3,NA\n",
        "index": lambda text: "".join(f"{at or ''},{line}\n" for at, line in enumerate(text.splitlines())),
    }
    [source] = open_sources(saved(tmp_path, (SAVED_AS | more)[way](EVENTS)))
    assert source.channels == ("CD3", "CD4")
    np.testing.assert_array_equal(source.read(), VALUES)
    assert column_of(source, VALUES, "Population").dropna().str.strip().tolist() == ["T cell", "B"]


@pytest.mark.parametrize("text", ["CD3\n1.5\n2\n", "CD3\n1,5\n2,0\n"])
def test_one_column(tmp_path, text):
    assert open_sources(saved(tmp_path, text))[0].read().tolist() == [[1.5], [2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no events"),
        ("CD3,CD4\n", "no events"),
        ("1,2\n3,4\n", "no header"),
        ("CD3\tCD4\n1,234\t5\n2,500\t6\n", "decimals or thousands"),
        ("CD3;CD4\n1.234;5\n2.500;6\n", "decimals or thousands"),
        ("CD3;CD4\n1.234,5;5\n2,5;6\n", "decimals or thousands"),
        ("CD3,CD4\n1,5,2,5\n3,5,4,5\n", "no name"),
        ("CD3,CD4\n1,2\n3,oops\n5,6\n", "event 2 has no finite value for CD4"),
        ("CD3,CD4\n1,2\n3,4\n5", "cut short.*the row '5'"),
        ("CD3,CD4\ncounts,counts\n1,2\n3,4\n5,6\n", "event 1 has no finite value for CD3"),
        ("CD3,CD4\n" + "1,2\n" * 300 + "1,2,3\n", "the row '1,2,3' does not have 2 cells"),
        ("CD3,CD4\n1,2\n".encode("utf-16").decode("latin-1"), "UTF-8"),
    ],
    ids=range(12),
)
def test_ambiguous_or_broken_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(gc.InputError, match=rf"table\.csv.*{cause}"):
        gc.fit_spade(saved(tmp_path, text), k=1, transform="none")


def test_every_kind_of_sample_gives_the_same_labels(tmp_path):
    sample = gc.datasets.simulate_sample(600, 6)[0]
    raw = pd.DataFrame(sample.events[:, 1:], columns=sample.markers[1:])
    scaled = pd.DataFrame(gc.datasets.simulate_events(600, 6)[0], columns=raw.columns)
    gc.write_fcs(tmp_path / "a.fcs", sample)
    raw.to_csv(tmp_path / "raw.csv", float_format="%.9g")
    raw.to_parquet(tmp_path / "raw.parquet")
    (tmp_path / "scaled.tsv.gz").write_bytes(
        gzip.compress(scaled.to_csv(sep="\t", index=False, float_format="%.9g").encode())
    )
    names = pd.Index(raw.columns, dtype=object)
    annotated = anndata.AnnData(
        scaled.to_numpy(), pd.DataFrame(index=pd.Index(map(str, range(600)), dtype=object)), pd.DataFrame(index=names)
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        annotated.write_h5ad(tmp_path / "scaled.h5ad")
    from_fcsparser = gc.read_fcs(tmp_path / "a.fcs").keywords, pd.DataFrame(sample.events)

    expected = gc.fit_spade(scaled.to_numpy(), k=8).labels[0]
    for given in (
        *sorted(tmp_path.iterdir()),
        sample,
        scaled,
        annotated,
        from_fcsparser,
        tmp_path,
        str(tmp_path / "*.fcs"),
    ):
        np.testing.assert_array_equal(gc.fit_spade(given, k=8).labels[0], expected)
    np.testing.assert_array_equal(gc.fit_spade([raw], k=8, cofactor=5).labels[0], expected)


def test_a_table_of_unclear_scale_stops_and_asks(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(20_000, 5000, (300, 3)), columns=["CD3", "CD4", "CD8"])
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(gc.InputError, match=r"unclear whether .*a\.csv is already transformed"):
        open_batch(tmp_path / "a.csv")
    np.testing.assert_allclose(open_batch(tmp_path / "a.csv", transform="none").points()[0], table, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", gzip.compress(EVENTS.encode())[:-9], "cut short"),
        ("a.parquet", b"PAR1", "not a whole"),
        ("a.h5ad", b"x", ""),
    ],
    ids=range(3),
)
def test_damaged_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(gc.InputError, match=f"{name}.*{cause}"):
        open_sources(tmp_path / name)


def test_missing_and_repeated_paths(files, tmp_path):
    for samples, cause in [
        ([], "No samples"),
        ([tmp_path], "has no FCS"),
        ([tmp_path / "*.fcs"], "No file matches"),
        ([tmp_path / "a.fcs"], "No such file"),
        (files[:1] * 2, "more than once"),
    ]:
        with pytest.raises(gc.InputError, match=cause):
            open_sources(samples)


@pytest.mark.parametrize("way", SAVED_AS)
def test_design_panel_and_group_tables(tmp_path, way):
    samples = {"a_stim": tmp_path / "a_stim.fcs", "a_ref": tmp_path / "a_ref.fcs"}
    design = read_design(
        saved(tmp_path, SAVED_AS[way]("File,Reference,donor\nA_STIM.FCS,old/a_ref,007\na_ref,NA,007\n")), samples
    )
    assert design.to_dict("index") == {
        "a_stim": {"reference": "a_ref", "donor": "007"},
        "a_ref": {"reference": "", "donor": "007"},
    }
    panel = read_panel(
        saved(tmp_path, SAVED_AS[way]("fcs_colname,Antigen,marker_class\nFITC-A,CD3,Type\nPE-A,NA,none\n"))
    )
    assert (panel.markers, panel.clustering) == ({"fitca": "CD3", "pea": ""}, ["FITC-A"])
    assert read_groups(saved(tmp_path, SAVED_AS[way]("node,group,note\n3,B cells,\n1,T,x\n2,,\n")), 3).groups == {
        1: "T",
        3: "B cells",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,reference\na,b\n", 'no column named "file"'),
        ("file,reference\na,c\n", 'reference "c" is not among'),
        ("file,reference\naa,b\n", '"aa", which is not among'),
        ("file,reference\na,b\na,\n", "line 3 lists a a second time"),
        ("file,reference\na,b,c\n", "more cells"),
    ],
)
def test_a_wrong_design_is_refused(tmp_path, text, cause):
    with pytest.raises(gc.InputError, match=cause):
        read_design(saved(tmp_path, text), {"a": None, "b": None})


def test_na_is_text_where_it_can_be_a_name(tmp_path):
    design = read_design(saved(tmp_path, "file,reference,site\nNA,,NA\nb,NA,EU\n"), {"NA": None, "b": None})
    assert design.to_dict("list") == {"reference": ["", "NA"], "site": ["NA", "EU"]}
    assert read_groups(saved(tmp_path, "node,group\n1,NA\n2,\n"), 2).groups == {1: "NA"}


def test_tables_in_a_workbook(tmp_path):
    rows = [["Panel of 2 March", None], [None, None], ["channel_name", "marker_name"], ["FITC-A", "CD3, bright"]]
    pd.DataFrame(rows).to_excel(tmp_path / "panel.xlsx", header=False, index=False)
    assert read_panel(tmp_path / "panel.xlsx").markers == {"fitca": "CD3, bright"}
    pd.DataFrame({"node": [1, 2], "group": ["NA", 7]}).to_excel(tmp_path / "groups.xlsx")
    assert read_groups(tmp_path / "groups.xlsx", 2).groups == {1: "NA", 2: "7"}
    with pytest.raises(gc.InputError, match=r"bad\.xlsx cannot be read as a workbook"):
        read_panel(saved(tmp_path, "channel,marker", "bad.xlsx"))


def test_text_in_a_written_table_is_never_a_formula(tmp_path):
    groups = pd.DataFrame({"node": [1, 2, 3], "group": ["=1+1", "-CD4", 'a,"b"'], "@note": -1.5})
    write_table(tmp_path / "groups.csv", groups)
    assert pd.read_csv(tmp_path / "groups.csv").to_dict("list") == {
        "node": [1, 2, 3],
        "group": ["'=1+1", "'-CD4", 'a,"b"'],
        "'@note": [-1.5] * 3,
    }
    assert list(read_groups(tmp_path / "groups.csv", 3).groups.values()) == groups["group"].tolist()
