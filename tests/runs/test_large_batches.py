"""Workers, kills, locks and full disks."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.runtime.clusters import dask_client
from gpucyto.runtime.executors import InProcess, OnDask

from helpers import cli, folder_contents

SLOW_READS = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
from gpucyto.io.sources import Source
read = Source.read
Source.read = lambda *arguments, **options: time.sleep(0.15) or read(*arguments, **options)
"""
SLOW_COMMAND = [
    sys.executable,
    "-c",
    f"{SLOW_READS}from gpucyto.cli.main import main; main()",
]  # so that it can be stopped


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return gc.datasets.simulate_batch(12, 1000, 4).write(tmp_path_factory.mktemp("many"))


def arguments(files, out):
    return ["spade", *files, "--k", 8, "--out", out]


@pytest.fixture(scope="module")
def expected(many, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected")
    cli(*arguments(many, out))
    return folder_contents(out)


def started_until(files, out, checkpoint):
    process = subprocess.Popen([*SLOW_COMMAND, *map(str, arguments(files, out))], stderr=subprocess.PIPE, text=True)
    while not list(out.glob(f".unfinished/{checkpoint}-*.npz")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process


@pytest.mark.parametrize(
    ("stage", "how"), [("Downsampling", signal.SIGKILL), ("Upsampling", signal.SIGKILL), ("Upsampling", signal.SIGINT)]
)
def test_a_stopped_run_goes_on_to_the_same_output(many, expected, tmp_path, stage, how):
    with started_until(many, tmp_path, stage) as process:
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    with pytest.raises(gc.InputError, match="unfinished"):
        gc.load_run(tmp_path)
    assert (
        f"{stage}: "
        in [line for line in cli(*arguments(many, tmp_path)).stderr.splitlines() if "done earlier" in line][-1]
    )
    assert folder_contents(tmp_path) == expected


def test_a_second_run_or_changed_input_never_joins_the_first(many, tmp_path):
    files, out = [Path(shutil.copy2(file, tmp_path)) for file in many], tmp_path / "run"
    with started_until(files, out, "Downsampling") as process:
        process.send_signal(signal.SIGSTOP)
        try:
            assert "Another run is writing" in cli(*arguments(files, out), ok=False).stderr
        finally:
            process.kill()
    changed = files[int(next(out.glob(".unfinished/Downsampling-*.npz")).stem.partition("-")[2])]
    before = changed.stat()
    with changed.open("r+b") as file:
        file.seek(-20, os.SEEK_END)
        file.write(np.float32(77).tobytes())
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    checkpoints = folder_contents(out / ".unfinished")
    assert f"unfinished run with other inputs or settings: {changed}" in cli(*arguments(files, out), ok=False).stderr
    assert "unfinished run with other inputs" in cli(*arguments(files, out), "--seed", 1, ok=False).stderr
    assert folder_contents(out / ".unfinished").keys() >= {name for name in checkpoints if name.suffix == ".npz"}


def test_a_full_disk_names_the_file_and_leaves_none_half_written(many, expected, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))

    done = cli(*arguments(many, tmp_path), ok=False, preexec_fn=limit)
    assert f"{tmp_path}/" in done.stderr.partition(" cannot be written: File too large")[0].splitlines()[-1]
    assert not list(tmp_path.rglob("*.partial")) + list(tmp_path.glob("run.json"))
    cli(*arguments(many, tmp_path))
    assert folder_contents(tmp_path) == expected


def test_local_workers_give_the_same_output(many, expected, tmp_path):
    cli(*arguments(many, tmp_path), "--workers", 2)
    assert folder_contents(tmp_path) == expected


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::DeprecationWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_listens_on_loopback_and_survives_a_killed_worker(many, expected, tmp_path):
    with dask_client(workers=2) as client:
        psutil = distributed.system.psutil
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {
            each.laddr.ip for process in family for each in process.net_connections() if each.status == "LISTEN"
        }
        assert listening == {"127.0.0.1"}
        victim = next(iter(client.run(os.getpid).values()))
        client.run(lambda code: exec(code, {}), SLOW_READS)
        command = [*arguments(many, tmp_path), "--scheduler", client.scheduler.address]
        running = threading.Thread(target=cli, args=command)
        running.start()
        while running.is_alive() and not list(tmp_path.glob(".unfinished/Upsampling-*.npz")):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        assert 0 < len(list(tmp_path.glob(".unfinished/Upsampling-*.npz"))) < len(many), (
            "the run was over before the kill"
        )
        running.join()
        assert folder_contents(tmp_path) == expected

        client.wait_for_workers(2)
        pids = OnDask(client).map(lambda _: time.sleep(0.1) or os.getpid(), dict.fromkeys(range(4)))
        assert list(Counter(pid for _, pid in pids).values()) == [2, 2]

        on_workers, here = (gc.fit_spade(many[:3], k=8, client=each) for each in (client, None))
        pd.testing.assert_frame_equal(on_workers.nodes, here.nodes)
        with pytest.raises(gc.InputError, match="no finite value"):
            gc.fit_spade([[[np.nan]], [[1]]], k=1, client=client)


def test_samples_overlap_but_only_a_few_are_open_at_once():
    together, open_now, most = threading.Barrier(2, timeout=30), set(), []

    def task(item):
        open_now.add(item)
        together.wait()
        most.append(len(open_now))
        open_now.remove(item)
        return -item

    assert dict(InProcess().map(task, dict(enumerate(range(10))))) == {item: -item for item in range(10)}
    assert max(most) == 2


def test_memory_does_not_follow_the_number_of_files(tmp_path, monkeypatch):
    files = gc.datasets.simulate_batch(16, 30_000, 2).write(tmp_path)
    monkeypatch.setattr("gpucyto.study.plots.write_figures", lambda *_: None)  # they would be the peak

    def peak(count, name):
        tracemalloc.start()
        gc.fit_spade(files[:count], k=5, pool_size=500, out=tmp_path / name)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1, "compiling")
    assert peak(16, "many") < 2.2 * peak(1, "one")  # two are open at once
