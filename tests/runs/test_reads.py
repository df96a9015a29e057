"""How often a run reads its files, what it does when one changes, and what `out` leaves."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.io import event_tables
from gpucyto.io.fcs.reader import FcsFile
from gpucyto.spade import fit

from helpers import blobs, folder_contents

RUNS = {
    "spade": lambda files, out: gc.fit_spade(files, k=5, groups=2, out=out),
    "apply": lambda files, out: gc.fit_spade(table(0), k=5).predict(files, out=out),
    "pair": lambda files, out: gc.match_clusters(files[0], "gate", files[1], "gate", out=out),
    "template": lambda files, out: gc.match_samples(files, "gate", out=out),
    "unlabelled": lambda files, out: gc.match_samples(files, markers="CD3,CD4,CD8", out=out),
    "classes": lambda files, out: gc.match_classes(files[:1], files[1:], "gate", out=out),
    "distances": lambda files, out: gc.sample_distances(files, out=out),
}


def table(seed):
    points, gates = blobs(3 * np.eye(3), [2000] * 3, seed)
    return pd.DataFrame(points, columns=["CD3", "CD4", "CD8"]).assign(gate=gates)


def write(path, seed):
    events = table(seed)
    if path.suffix == ".csv":
        events.to_csv(path, index=False)
    else:
        gc.write_fcs(path, gc.Sample(events.to_numpy(), tuple(events), ("",) * 4))
    return path


@pytest.fixture
def reads(monkeypatch):
    """The full reads of each FCS file, and the parses of each text table."""
    counts = Counter()
    read, parse = FcsFile.read, event_tables._parse

    def counted_read(file, *arguments, **options):
        events = read(file, *arguments, **options)
        counts[file.path] += len(events) == file.size
        return events

    def counted_parse(path, *arguments):
        counts[path] += 1
        return parse(path, *arguments)

    monkeypatch.setattr(FcsFile, "read", counted_read)
    monkeypatch.setattr(event_tables, "_parse", counted_parse)
    return counts


@pytest.mark.parametrize("run", RUNS)
def test_a_file_is_read_twice_and_a_table_parsed_once_also_when_the_run_is_given_again(run, reads, tmp_path):
    files = [write(tmp_path / "a.fcs", 0), write(tmp_path / "b.csv", 1)]
    outputs = []
    for _ in range(2):
        reads.clear()
        RUNS[run](files, tmp_path / "out")
        assert 1 <= reads[files[0]] <= 2 + (run in ("pair", "unlabelled", "classes"))
        assert reads[files[1]] == 1
        outputs.append({path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*.*")})
    assert outputs[0] == outputs[1]

    write(files[0], 2)
    with pytest.raises(gc.InputError, match=r"other inputs or settings: .*a\.fcs has changed"):
        RUNS[run](files, tmp_path / "out")


def during_clustering(monkeypatch, action):
    cluster = fit.Cluster.__call__
    monkeypatch.setattr(fit.Cluster, "__call__", lambda task, pool: (action(), cluster(task, pool))[1])


@pytest.mark.parametrize("name", ["b.fcs", "b.csv"])
@pytest.mark.parametrize("out", [None, "out"])
def test_a_file_that_is_saved_again_stops_the_run_by_name(name, out, monkeypatch, tmp_path):
    files = [write(tmp_path / "a.fcs", 0), write(tmp_path / name, 1)]
    out = out and tmp_path / out
    with monkeypatch.context() as patch:
        during_clustering(patch, lambda: write(files[1], 2))
        with pytest.raises(gc.InputError, match=f"{name} changed during the run"):
            gc.fit_spade(files, k=5, out=out)
    if out and out.exists():  # it holds the first file's copy, from a tree of the old contents
        with pytest.raises(gc.InputError, match=f"{name} has changed since"):
            gc.fit_spade(files, k=5, out=out)
    else:
        np.testing.assert_array_equal(gc.fit_spade(files, k=5, out=out).labels[1], gc.fit_spade(files, k=5).labels[1])


def test_a_change_that_keeps_the_size_and_time_is_noticed_too(monkeypatch, tmp_path):
    file = write(tmp_path / "a.fcs", 0)
    before = file.stat()

    def tamper():
        file.write_bytes(file.read_bytes()[:-40] + bytes(40))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    during_clustering(monkeypatch, tamper)
    with pytest.raises(gc.InputError, match="changed during the run"):
        gc.fit_spade(file, k=5, out=tmp_path / "out")


def test_labels_come_back_from_the_folder_and_no_name_leads_out_of_it(tmp_path):
    samples = {"../../up": table(0), "file": write(tmp_path / "a.fcs", 1)}
    expected = gc.fit_spade(samples, k=5).labels
    before = folder_contents(tmp_path)
    for result in (gc.fit_spade(samples, k=5, out=tmp_path / "a" / "out"), gc.load_run(tmp_path / "a" / "out")):
        np.testing.assert_array_equal(list(result.labels), expected)
    assert {name.parts[:2] for name in folder_contents(tmp_path).keys() - before.keys()} == {("a", "out")}


@pytest.mark.parametrize("form", ["parquet", "none"])
def test_labels_can_be_written_small_or_not_at_all(form, tmp_path):
    files = [write(tmp_path / "a.fcs", 0), write(tmp_path / "b.csv", 1)]
    expected = gc.fit_spade(files, k=5)
    for result in (gc.fit_spade(files, k=5, out=tmp_path / "run", label_files=form), gc.load_run(tmp_path / "run")):
        np.testing.assert_array_equal(result.counts, expected.counts)
        if form == "none":
            with pytest.raises(gc.InputError, match="wrote no labels"):
                result.labels[0]
        else:
            np.testing.assert_array_equal(list(result.labels), expected.labels)
            table = pd.read_parquet(tmp_path / "run" / "labels" / "a.parquet")
            assert table["population"].tolist() == expected.groups[expected.labels[0]].tolist()
    gc.match_samples(files, "gate", out=tmp_path / "match", label_files=form)
    for folder in ("run", "match"):
        written = {path.name for path in (tmp_path / folder).glob("[fl][ca]*/*")}
        assert written == ({"a.parquet", "b.parquet"} if form == "parquet" else set())
