"""The commands, as a user runs them."""

import json
import re
import shlex
import shutil
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest

import gpucyto as gc

from helpers import ROOT, cli, folder_contents

LINEAGE = ",".join(gc.datasets.LINEAGE)


@pytest.fixture(scope="module")
def run(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("spade") / "run"
    options = ["--markers", LINEAGE, "--k", 40, "--design", files[0].with_name("design.csv"), "--groups", 5]
    return out, cli("spade", files[0].parent, *options, "--out", out), options


def clusters(path):
    return gc.read_fcs(path).events[:, -1]


def test_a_run_folder_holds_what_python_returns(run, files, result):
    out, done, _ = run
    assert re.search(r"Upsampling: done in .* events, [\d,]+ a second", done.stderr)
    assert "arcsinh, cofactor 5" in done.stderr
    np.testing.assert_array_equal(clusters(out / "fcs" / files[3].name), result.labels[3])
    loaded = gc.load_run(out)
    for name in ("nodes", "group_statistics", "design", "counts"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_dtype=False)
    pd.testing.assert_frame_equal(pd.read_csv(out / "fold.csv"), result.fold_changes(), check_dtype=False)

    copy = gc.read_fcs(out / "fcs" / files[3].name)
    names = json.loads(copy.keywords["SPADE_POPULATION"])
    numbers = copy.events[:, copy.channels.index("spade_population")]
    assert [names[f"{number:.0f}"] for number in numbers] == result.groups.loc[result.labels[3]].tolist()
    pd.testing.assert_frame_equal(pd.read_csv(out / "populations.csv", index_col=0), result.populations)

    graph = networkx.read_gml(out / "mst.gml", label="id")
    assert set(map(frozenset, graph.edges)) == set(map(frozenset, result.edges.tolist()))
    assert graph.nodes[7]["centerHLADR"] == pytest.approx(result.centers[6, result.markers.index("HLA-DR")], abs=1e-5)
    record = json.loads((out / "run.json").read_text())
    assert {"Downsampling", "Clustering", "Upsampling"} <= set(record["seconds"])
    assert {"report.html", "figures/tree.png", "figures/fold.png", "tree.npz"} <= set(record["files"])
    assert not list(out.rglob(".*"))


def test_a_finished_run_is_never_overwritten(run, files):
    out, _, options = run
    before = folder_contents(out)
    assert "already holds the results of this run" in cli("spade", *files, *options, "--out", out).stderr
    assert "other inputs or settings" in cli("spade", *files, *options, "--seed", 1, "--out", out, ok=False).stderr
    assert "other files" in cli("spade", *files, "--out", files[0].parent, ok=False).stderr
    assert folder_contents(out) == before


def test_apply_and_running_on_labelled_copies(run, files, tmp_path):
    out = run[0]
    done = cli(
        "apply",
        out,
        out / "fcs" / files[1].name,
        "--groups",
        out / "groups.csv",
        "--figures",
        "svg",
        "--out",
        tmp_path / "later",
    )
    assert re.search(r"donor1_stimulated: 0\.\d% of events lie far", done.stdout)
    assert (tmp_path / "later" / "fcs" / files[1].name).read_bytes() == (out / "fcs" / files[1].name).read_bytes()
    assert "<svg" in (tmp_path / "later" / "figures" / "tree.svg").read_text()


def test_files_of_one_name_and_tables_get_outputs_of_their_own(batch, files, tmp_path):
    for folder, file in zip("ab", files, strict=False):
        (tmp_path / folder).mkdir()
        shutil.copy(file, tmp_path / folder / "tube.fcs")
    pd.DataFrame(batch.samples[2].events[:, 1:], columns=batch.samples[2].markers[1:]).to_csv(
        tmp_path / "events.csv", index=False
    )
    cli("spade", "*/tube.fcs", "events.csv", "--markers", "cd3,cd4", "--k", 5, "--out", "run", cwd=tmp_path)
    for name, file in zip("ab", files, strict=False):
        np.testing.assert_array_equal(
            gc.read_fcs(tmp_path / "run/fcs" / f"{name}_tube.fcs").events[:, :-2], gc.read_fcs(file).events
        )
    labels = pd.read_csv(tmp_path / "run/labels/events.csv")
    result = gc.load_run(tmp_path / "run")
    assert labels["cluster"].value_counts().to_dict() == result.counts["events"].to_dict()
    assert labels["population"].tolist() == result.groups.loc[labels["cluster"]].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--markers", "CD3,CD99"], 'no marker "CD99"'),
        (["--k", 4000], "only 3,000 events"),
        (["--backend", "cuml"], "cannot run here"),
        (["--cofactor", "five"], "--cofactor takes numbers"),
        (["--design", "nowhere.csv"], "nowhere.csv cannot be read"),
        (["cut short.fcs"], "cut short.fcs is cut short"),
        (["nan.fcs"], "nan.fcs: event 2,999 has no finite value for CD20"),
    ],
)
def test_bad_input_stops_before_the_long_work_and_leaves_nothing(batch, files, tmp_path, arguments, message):
    if "cuml" in arguments and "cuml" in gc.available_backends():
        pytest.skip("cuML runs here")
    (tmp_path / "cut short.fcs").write_bytes(files[0].read_bytes()[:50_000])
    sample = gc.read_fcs(files[0])
    sample.events[2998, 2] = np.nan
    gc.write_fcs(tmp_path / "nan.fcs", sample)
    done = cli("spade", files[1], *arguments, "--out", "run", cwd=tmp_path, ok=False)
    assert message in done.stderr
    assert "Clustering" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_the_heatmap_command_takes_groups(run, tmp_path):
    for name, groups in (("nodes", []), ("own", ["--groups", "auto"])):
        cli("plot", run[0], "--heatmap", *groups, "--out", tmp_path / f"{name}.svg")
        assert ("stability" in (tmp_path / f"{name}.svg").read_text()) == bool(groups)


def test_info_and_doctor(files):
    assert re.search(
        r"donor2_reference +3,000 +panel 1 +mass cytometry(.|\n)*CD20 +Ch2Di +used", cli("info", *files).stdout
    )
    assert re.search(f"Runs use {gc.available_backends()[0]}.*\nSelf-test passed", cli("doctor").stdout)


def test_matching_two_files_from_raw(files, tmp_path):
    done = cli("match", files[0], files[2], "--markers", "CD3,CD20", "--out", tmp_path)
    assert "3 matched" in done.stdout
    assert pd.read_csv(tmp_path / "matches.csv")["kind"].tolist() == ["match"] * 3
    assert all((tmp_path / f"{name}.png").exists() for name in ("scores", "samples", "differences_1"))
    copies = [gc.read_fcs(tmp_path / "fcs" / files[at].name).events for at in (0, 2)]
    assert len({pd.Series(events[:, 2]).groupby(events[:, -1]).median().drop(0).idxmax() for events in copies}) == 1


@pytest.fixture(scope="module")
def gated(batch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    for sample, names in zip(batch.samples, batch.populations, strict=True):
        table = pd.DataFrame(sample.events[:, 1:15], columns=gc.datasets.LINEAGE).assign(gate=names)
        table[np.isin(names, ["B", "CD4 T", "monocyte"])].to_csv(folder / f"{sample.name}.csv", index=False)
    return folder


def test_matching_a_batch_against_a_reference(gated, tmp_path):
    cli("match", gated, "--labels", "gate", "--reference", "donor2_reference.csv", "--out", tmp_path)
    assert pd.read_csv(tmp_path / "frequencies.csv", index_col=0).index.tolist() == ["B", "CD4 T", "monocyte"]
    names = pd.read_csv(tmp_path / "clusters.csv", index_col="cluster")["population"]
    found = pd.read_csv(tmp_path / "labels" / "donor1_stimulated.csv")["cluster"].map(names)
    assert found.tolist() == pd.read_csv(gated / "donor1_stimulated.csv")["gate"].tolist()


def test_matching_two_classes_on_workers(gated, tmp_path):
    classes = [*gated.glob("*reference.csv"), "--versus", *gated.glob("*stimulated.csv")]
    done = cli("match", *classes, "--labels", "gate", "--workers", 2, "--out", tmp_path)
    assert "monocyte (" in done.stdout
    assert "3 matched" in done.stdout
    assert pd.read_csv(tmp_path / "second" / "frequencies.csv", index_col=0).shape == (3, 2)


def test_distances_of_files_and_of_a_run(run, files, result, tmp_path):
    for given, samples, out in ((files, files, tmp_path / "files"), ([run[0]], result, tmp_path / "run")):
        cli("distances", *given, "--out", out)
        np.testing.assert_allclose(pd.read_csv(out / "distances.csv", index_col=0), gc.sample_distances(samples))
        assert (out / "mds.png").exists()


def test_a_version_1_run_folder_opens_whole():
    result = gc.load_run(ROOT / "tests" / "data" / "run_v1")
    assert result.counts.sum().to_dict() == {"control": 300, "treated": 300}
    assert result.fold_changes(by_group=True)["reference"].tolist() == ["control"] * 2
    assert result.groups.nunique() == 2


def test_the_tutorial_runs(tmp_path, monkeypatch):
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for command in block.replace("\\\n", "").splitlines():
            cli(*shlex.split(command)[1:], cwd=tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert all(
        Path(name).stat().st_size for name in ("gate.png", "ps6.png", "demo/match/matches.csv", "ps6_donor1.pdf")
    )
    found = pd.read_csv("tested/markers.csv").nsmallest(1, "q").iloc[0]
    assert found["marker"] == "pS6" and found["group"].endswith("B cells")
    assert Path("named/group_fold.csv").exists()


def test_the_benchmark_checks_answers_and_saves_its_results(files, tmp_path):
    cli("benchmark", *files, "--markers", "CD3,CD4,CD20", "--scale", 0.01, "--out", tmp_path)
    saved = json.loads((tmp_path / "benchmark.json").read_text())
    assert {case["job"] for case in saved["cases"]} == {
        "nearest",
        "count_within",
        "nearest, Euclidean",
        "pairwise_distances, Euclidean",
        "kneighbors",
        "ward_clusters",
        "fit_spade",
        "match_clusters",
    }
    assert {"cKDTree", *gc.available_backends()} <= set(saved["cases"][0]["seconds"])
    assert saved["machine"]["versions"]["numpy"] == np.__version__
    assert "| agree |" in (tmp_path / "benchmark.md").read_text()
    assert (tmp_path / "scaling.png").exists()


def test_a_version_2_run_folder_opens_whole():
    result = gc.load_run(ROOT / "tests" / "data" / "run_v2")
    events = pd.read_csv(ROOT / "tests" / "data" / "run_v1_labels.csv").drop(columns="node")
    assert result.diagnostics["in_gate"].to_dict() == {
        "control": (events["PE-A"][:150] > 0).sum(),
        "treated": (events["PE-A"][150:] > 0).sum(),
    }
    assert result.fold_changes(by_group=True)["reference"].tolist() == ["control"] * len(result.populations)
    assert len(result.support) == 4
    np.testing.assert_array_equal(result.predict(events[:150]).labels[0], result.labels[0])


def test_no_figures_leaves_the_tables_and_the_report(batch, files, tmp_path):
    options = {"markers": "CD3,CD4,CD20", "gate": "CD45 > 1", "figures": "none"}
    gc.fit_spade(files, k=5, align="sample", out=tmp_path / "run", **options)
    gc.match_clusters(files[0], batch.populations[0], files[1], batch.populations[1], out=tmp_path / "match", **options)
    assert not {".png", ".none"} & {path.suffix for path in tmp_path.rglob("*")}
    assert all((tmp_path / name).exists() for name in ("run/report.html", "run/alignment.csv", "match/differences.csv"))
