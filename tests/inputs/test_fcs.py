"""Reading FCS files as instruments write them, and writing ones that others can read."""

import json
import warnings

import flowio
import numpy as np
import pytest
import readfcs
from hypothesis import given
from hypothesis import strategies as st

import gpucyto as gc
from gpucyto.io.fcs import writer
from gpucyto.io.fcs.reader import open_fcs
from gpucyto.io.fcs.text import split_keywords
from gpucyto.io.fcs.writer import write_labelled_copy

from helpers import SHARED, fcs_bytes, needs_real_data

FLOATS = {"A": np.float32([1.5, -2, 3e5]), "B": np.float32([0, 7, 8])}
EXPECTED = np.column_stack(list(FLOATS.values()))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "tube 1.fcs").write_bytes(content)
        return gc.read_fcs(tmp_path / "tube 1.fcs")

    return read


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("version", ["FCS2.0", "FCS3.0", "FCS3.1", "FCS3.2"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats(read, version, big_endian, dtype):
    columns = {name: values.astype(dtype) for name, values in FLOATS.items()}
    sample = read(fcs_bytes(columns, {"$p2s": " CD4™ ", "$P1E": "4,0"}, version=version, big_endian=big_endian))
    np.testing.assert_array_equal(sample.events, EXPECTED, strict=True)
    assert (sample.channels, sample.markers, sample.keywords["$P2S"]) == (("A", "B"), ("", "CD4™"), "CD4™")


@pytest.mark.parametrize("big_endian", [False, True])
def test_integers_of_mixed_widths_are_masked_and_made_linear(read, big_endian):
    stored = {"byte": [255, 1], "log": [512 + 0x8000, 0], "wide": [70_000, 2], "gain": [10, 5], "Time": [3, 4]}
    keywords = {"$P2B": 10, "$P2R": 1024, "$P2E": "4,0", "$P2G": 9, "$P4G": 2.5, "$P5G": 0.01}
    columns = {name: np.uint32(values) for name, values in stored.items()}
    sample = read(fcs_bytes(columns, keywords, widths=[1, 2, 3, 4, 4], big_endian=big_endian))
    np.testing.assert_array_equal(sample.events, [[255, 100, 70_000, 4, 3], [1, 1, 2, 2, 4]])


def test_fcs_3_2_mixes_types(read):
    sample = read(fcs_bytes({"A": FLOATS["A"], "B": np.uint32([0, 7, 8])}, {"$P2DATATYPE": "I"}, version="FCS3.2"))
    np.testing.assert_array_equal(sample.events, EXPECTED)


@pytest.mark.parametrize(
    "shift", [(0, 1, 0, 1), (0, -1, 0, -1), (-500, 0, 0, 0), (0, 700, 0, 0), (0, 0, 46, 46), (-4096, -4119, 0, 0)]
)
def test_wrong_offsets(read, shift):
    np.testing.assert_array_equal(read(fcs_bytes(FLOATS, shift=shift) + bytes(60)).events, EXPECTED)


def test_fcs_2_without_a_total(read):
    content = fcs_bytes(FLOATS, {"$TOT": None, "$BEGINDATA": None, "$ENDDATA": None}, version="FCS2.0")
    np.testing.assert_array_equal(read(content).events, EXPECTED)


def test_supplemental_keywords(read):
    supplement = b"/$P1S/CD3/$P1N/not this/"
    content = fcs_bytes(FLOATS, {"$BEGINSTEXT": 4120, "$ENDSTEXT": 4119 + len(supplement)}) + supplement
    assert (read(content).channels, read(content).markers) == (("A", "B"), ("CD3", ""))


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("/a/1//2/b/3/", {"A": "1/2", "B": "3"}),
        ("/a///root/b/3", {"A": "/root", "B": "3"}),
        ("/$P3S//$P4S//$P6N/x/", {"$P3S": "", "$P4S": "", "$P6N": "x"}),
        ("\\ $A\\1\\b\\\\ \0", {"$A": "1", "B": ""}),
        ("/$P1S/Live/Dead/$P1B/16/", {"$P1S": "Live/Dead", "$P1B": "16"}),
    ],
)
def test_keyword_quirks(text, keywords):
    assert split_keywords(text) == keywords


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"CD3,CD4\n1,2\n", "not an FCS file"),
        (fcs_bytes(FLOATS, version="FCS4.0"), "FCS4.0"),
        (fcs_bytes(FLOATS)[:100], "cut short"),
        (fcs_bytes(FLOATS)[:-1], "cut short"),
        (fcs_bytes(FLOATS, {"$TOT": 0}), "no events"),
        (fcs_bytes(FLOATS, {"$TOT": 2}), "do not fit"),
        (fcs_bytes(FLOATS, {"$TOT": 10**15}), "do not fit"),
        (fcs_bytes(FLOATS, {"$PAR": 10**9}), "channels"),
        (fcs_bytes(FLOATS, {"$MODE": "U"}), "histograms"),
        (fcs_bytes(FLOATS, {"$DATATYPE": "A"}), "DATATYPE"),
        (fcs_bytes(FLOATS, {"$BYTEORD": "3,4,1,2"}), "BYTEORD"),
        (fcs_bytes(FLOATS, {"$P2B": None}), "P2B"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(gc.InputError, match=rf"tube 1\.fcs .*{cause}"):
        read(content)


@pytest.mark.parametrize("kind", ["floats", "integers"])
def test_mutated_files_give_values_or_an_input_error(read, kind):
    columns = FLOATS if kind == "floats" else {"A": np.uint16([1, 2, 3]), "B": np.uint16([4, 5, 6])}
    original, rng = fcs_bytes(columns, {"$P1E": "4,1", "$P2G": "2"}), np.random.default_rng(0)
    words = [b"", b"0", b"-1", b"1e99", b"nan", b"inf", b"9" * 12, b"/", b"//", b"\xff", b"1.5", b" ", b"4,1,2", b"64"]
    outcomes = {"values": 0, "refused": 0}
    for _ in range(1500):
        content = bytearray(original)
        for at in rng.integers(0, original.index(b"    ", 58), rng.integers(1, 3)):
            content[at : at + rng.integers(0, 3)] = (
                words[rng.integers(len(words))] if rng.random() < 0.5 else rng.bytes(1)
            )
        try:
            sample = read(content[: None if rng.random() < 0.9 else rng.integers(len(content))])
            assert sample.events.shape[1] == len(sample.channels)
            assert sample.events.size <= len(content)
            outcomes["values"] += 1
        except gc.InputError:
            outcomes["refused"] += 1
    assert min(outcomes.values()) > 20


@given(st.lists(st.text(min_size=1).map(lambda text: f"<{text}>"), min_size=2, max_size=2))
def test_any_text_survives_in_a_keyword(tmp_path, texts):
    gc.write_fcs(tmp_path / "a.fcs", gc.Sample(EXPECTED, ("A", "B"), tuple(texts), {"NOTE": f"<{writer.DELIMITERS}>"}))
    sample = gc.read_fcs(tmp_path / "a.fcs")
    assert (list(sample.markers), sample.keywords["NOTE"]) == (texts, f"<{writer.DELIMITERS}>")


def test_large_files_keep_their_offsets_in_the_keywords_only(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "LARGEST_HEADER_OFFSET", 1000)
    events = np.random.default_rng(0).random((300_000, 2), np.float32)
    gc.write_fcs(tmp_path / "a.fcs", gc.Sample(events, ("A", "B"), ("", "")))
    assert (tmp_path / "a.fcs").read_bytes()[26:42].split() == [b"0", b"0"]
    np.testing.assert_array_equal(gc.read_fcs(tmp_path / "a.fcs").events, events)


def test_events_past_four_gigabytes_are_found(tmp_path):
    count = 600_000_000
    head = fcs_bytes(FLOATS, {"$TOT": count, "$ENDDATA": 4095 + 8 * count}, shift=(-4096, -4119, 0, 0))[:4096]
    with (tmp_path / "sparse.fcs").open("wb") as file:
        file.write(head)
        file.seek(4096 + 8 * (count - 3))
        file.write(EXPECTED.tobytes())
    np.testing.assert_array_equal(open_fcs(tmp_path / "sparse.fcs").read(run=slice(count - 3, count)), EXPECTED)


def labelled_copy(path, folder):
    original, copy = open_fcs(path), folder / "copy.fcs"
    labels = np.arange(original.size) % 7 + 1
    write_labelled_copy(copy, original, original.read(np.float64), {"cluster": labels}, {})
    return copy, np.column_stack([original.read(), labels])


def check_other_readers(copy, expected):
    with warnings.catch_warnings(action="ignore"):
        data, table = flowio.FlowData(str(copy)), readfcs.read(copy).X
    signal = [at for at, name in enumerate(data.pnn_labels) if name.lower() != "time"]  # FlowIO turns it into seconds
    assert data.version == "3.1"
    np.testing.assert_array_equal(data.as_array(preprocess=False).astype(np.float32), expected.astype(np.float32))
    for values in (data.as_array(), table):
        np.testing.assert_array_equal(values[:, signal].astype(np.float32), expected[:, signal].astype(np.float32))


def test_a_labelled_copy_keeps_values_names_and_keywords(tmp_path):
    columns = {
        "Time": np.uint32([1, 2**24 + 1, 2**31 + 1]),
        "FL1": np.uint32([0, 512, 1023]),
        "FSC": np.uint32([4, 6, 8]),
    }
    keywords = {"$P2E": "4,1", "$P2R": 1024, "$P3G": 2, "$P2S": "Live/Dead|x", "$P2V": 600, "PATIENT": "a/b"}
    (tmp_path / "a.fcs").write_bytes(fcs_bytes(columns, keywords))
    copy, expected = labelled_copy(tmp_path / "a.fcs", tmp_path)
    check_other_readers(copy, expected)
    sample = gc.read_fcs(copy)
    assert (sample.channels, sample.markers[1]) == (("Time", "FL1", "FSC", "cluster"), "Live/Dead|x")
    assert (sample.keywords["$P2V"], sample.keywords["PATIENT"], sample.keywords["$P2R"]) == ("600", "a/b", "10000")
    np.testing.assert_array_equal(open_fcs(copy).read(np.float64)[:, 0], columns["Time"])

    again = gc.read_fcs(labelled_copy(copy.rename(tmp_path / "b.fcs"), tmp_path)[0])
    assert again.channels == sample.channels


@needs_real_data
def test_real_files_and_their_copies(tmp_path):
    for name, expected in json.loads((SHARED / "fcs" / "expected.json").read_text(encoding="utf-8")).items():
        if not expected.get("refuse"):
            copy, values = labelled_copy(SHARED / "fcs" / name, tmp_path)
            assert list(gc.read_fcs(copy).markers[:-1]) == expected["markers"]
            np.testing.assert_array_equal(gc.read_fcs(copy).events, values)
            if not name.startswith(("influx", "stratedigm")):  # readfcs refuses a SPILL that names absent channels
                check_other_readers(copy, values)
