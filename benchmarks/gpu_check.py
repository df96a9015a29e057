"""Everything worth doing on a GPU, on generated data.

    python benchmarks/gpu_check.py [--out gpu_check.json]

It runs the contract suite, where a skip is a failure, and compute-sanitizer if there is one. It then times each
candidate tile, the filtered and plain kernels, the peers, and whole runs. Timings that would start after the
budget are listed as not run, which fails the check. Answers are compared with the CPU's at full size.
The checkout needs no installing, but its dependencies, pytest and hypothesis do.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import numpy as np

import gpucyto as gc
from gpucyto.benchmark import peers
from gpucyto.benchmark.timing import best_time, describe_machine
from gpucyto.engine.backend import Metric
from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.source import TILES
from gpucyto.engine.select import cpu_backend, get_backend

SUITE = ["tests/engine/test_contract.py", "tests/engine/test_cuda_backend.py"]
# The self-test runs every kernel.
SANITIZED = "import gpucyto as gc; gc.nearest([[0]], [[0]], backend='cuda')"
MARKERS = 32
FILES = 100


def run(command, timeout):
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return 1, f"no end after {timeout} s"
    return done.returncode, (done.stdout + done.stderr).strip()


def correctness():
    """Yields each check's name, whether it passed, and its output."""
    backends = ",".join(name for name in gc.available_backends() if name in ("cuda", "cuml"))
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--backends", backends]
    code, output = run([*pytest, *SUITE], 150)
    yield f"contract suite on {backends}", code == 0 and not re.search(r"\d+ skipped", output), output
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    for tool in ("memcheck", "racecheck") if sanitizer else ():
        code, output = run(
            [
                sanitizer,
                "--tool",
                tool,
                "--error-exitcode",
                "1",
                "--report-api-errors",
                "no",
                sys.executable,
                "-c",
                SANITIZED,
            ],
            75,
        )
        yield f"compute-sanitizer {tool}", code == 0, output


def float32_ceiling(cupy):
    """Marker differences a second, at two additions each."""
    device = cupy.cuda.Device()
    lanes = 64 if device.compute_capability in ("70", "75", "80") else 128
    return device.attributes["MultiProcessorCount"] * lanes * device.attributes["ClockRate"] * 1e3 / 2


def timed_calls(cupy, scale, folder):
    """Yields a name, a call, its marker differences, and a call for the CPU's answer. The most telling come first."""
    sample = gc.datasets.simulate_sample(int(1_050_000 * scale), MARKERS)[0]
    refs, queries = np.split(np.arcsinh(sample.events[:, 1:] / 5), [int(50_000 * scale)])
    radius = float(np.median(np.quantile(gc.pairwise_distances(queries[:200], refs), 0.05, axis=1)))
    work, resident, cpu = len(queries) * refs.size, (cupy.asarray(queries), cupy.asarray(refs)), cpu_backend().name
    centers, histograms = refs[:16_384], np.random.default_rng(0).poisson(1, (400, len(refs[:16_384])))
    jobs = {
        "count": lambda name: gc.count_within(queries, refs, radius, backend=name),
        "nearest": lambda name: gc.nearest(queries, refs, backend=name)[0],
        "15 nearest of a tenth": lambda name: gc.kneighbors(queries[::10], refs, 15, metric="euclidean", backend=name)[
            0
        ],
        "1,024 nearest of 2,000": lambda name: gc.kneighbors(queries[:2000], refs, min(1024, len(refs)), backend=name)[
            0
        ],
        "ward_clusters": lambda name: gc.ward_clusters(refs, 200, backend=name),
        "fit_spade": lambda name: gc.fit_spade(queries, backend=name).labels[0],
        "quadratic_form": lambda name: gc.quadratic_form(histograms, histograms[0], centers, backend=name),
    }
    truth = {job: cache(partial(call, cpu)) for job, call in jobs.items()}
    for job, call in jobs.items():
        yield f"{job}, from host arrays", partial(call, "cuda"), work * (job in ("count", "nearest")), truth[job]

    def command():
        out = tempfile.mkdtemp(dir=folder)
        code, output = run(
            [
                sys.executable,
                "-m",
                "gpucyto",
                "spade",
                folder,
                "--backend",
                "cuda",
                "--label-files",
                "none",
                "--out",
                out,
            ],
            100,
        )
        if code:
            raise RuntimeError(output)

    gc.write_fcs(folder / "0.fcs", sample)
    for number in range(1, FILES):
        os.link(folder / "0.fcs", folder / f"{number}.fcs")
    yield f"gpucyto spade, {FILES} files of {len(sample.events):,}", command, 0, None

    def paper():
        return gc.fit_spade([folder / f"{number}.fcs" for number in range(10)], preset="paper", backend="cuda").k

    def count(backend):
        return backend.count_within(*resident, radius, Metric.MANHATTAN).get()

    def nearest(backend):
        return backend.kneighbors(*resident, 1, Metric.MANHATTAN)[0][:, 0].get()

    for tile in TILES:
        yield f"count, {tile}", partial(count, CudaBackend(cupy, tile)), work, truth["count"]
        for kind, byte_filter in (("plain", None), ("filtered", ByteFilter(least_points=0))):
            backend = CudaBackend(cupy, tile, byte_filter=byte_filter)
            yield f"nearest {kind}, {tile}", partial(nearest, backend), work, truth["nearest"]
    for stages in (2, 3, 5, 6):
        backend = CudaBackend(cupy, byte_filter=ByteFilter(stages, least_points=0))
        yield f"nearest filtered in {stages} stages", partial(nearest, backend), work, truth["nearest"]
    if "cuml" in gc.available_backends():
        yield "nearest through the cuML adapter", partial(jobs["nearest"], "cuml"), work, truth["nearest"]

    some = queries[: len(queries) // 10]  # peers get a tenth of the queries
    for job, arguments in (("count", (some, refs, radius)), ("nearest", (some, refs))):
        for name, call in peers.installed(peers.gpu_peers(counting=job == "count")).items():
            yield f"{job}, {name}", partial(call, *arguments), len(some) * refs.size, None
    yield f"the paper preset, 10 files of {len(sample.events):,}", paper, 0, None


def timing(name, call, work, truth, ceiling):
    try:
        seconds, answer = best_time(call)
    except Exception as error:
        return {"name": name, "status": "FAILED", "result": f"{type(error).__name__}: {error}"}
    rate = work / seconds
    result = f"{seconds:.3g} s" + bool(work) * f", {rate / 1e12:.2f}e12 a second, {rate / ceiling:.0%} of the ceiling"
    status = "ok" if truth is None or np.allclose(answer, truth(), rtol=0, atol=1e-6) else "WRONG"
    return {"name": name, "status": status, "result": result, "seconds": seconds, "differences": work}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--scale", type=float, default=1, help="shrink the timed sizes")
    parser.add_argument("--budget", type=float, default=360, help="seconds after which no timing starts")
    options = parser.parse_args()
    deadline = time.monotonic() + options.budget
    try:
        backend = get_backend("cuda")
    except gc.BackendError as error:
        sys.exit(str(error))
    report = {"machine": describe_machine(), "float32_ceiling": float32_ceiling(backend.xp), "rows": []}
    print(f"{backend.device}: the ceiling is {report['float32_ceiling'] / 1e12:.1f}e12 marker differences a second")

    def note(row):
        report["rows"].append(row)
        options.out.write_text(json.dumps(report, indent=1))
        print(f"{row['status']:7} {row['name']:64} {row['result']}", flush=True)

    for name, passed, output in correctness():
        note(
            {
                "name": name,
                "status": "ok" if passed else "FAILED",
                "result": output.rpartition("\n")[2],
                "output": output[-20_000:],
            }
        )
    with tempfile.TemporaryDirectory() as folder:
        for name, *job in timed_calls(backend.xp, options.scale, Path(folder)):
            late = {"name": name, "status": "not run", "result": "out of time"}
            note(late if time.monotonic() > deadline else timing(name, *job, report["float32_ceiling"]))
    sys.exit(any(row["status"] != "ok" for row in report["rows"]))


if __name__ == "__main__":
    main()
