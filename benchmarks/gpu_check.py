"""Everything worth doing on a GPU, on generated data.

    python benchmarks/gpu_check.py [--out gpu_check.json]

It runs the contract suite, where a skip is a failure, and compute-sanitizer if there is one. It then times each
candidate tile, the filtered and plain kernels, the peers, and whole runs. Timings that would start after the
budget are listed as not run. The checkout needs no installing, but its dependencies, pytest and hypothesis do.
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
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import numpy as np

import gpucyto as gc
from gpucyto.benchmark import peers
from gpucyto.benchmark.timing import best_time, describe_machine
from gpucyto.engine.backend import Metric
from gpucyto.engine.cuda.backend import CudaBackend
from gpucyto.engine.cuda.byte_filter import ByteFilter
from gpucyto.engine.cuda.source import TILES
from gpucyto.engine.select import get_backend

SUITE = ["tests/engine/test_contract.py", "tests/engine/test_cuda_backend.py"]
SANITIZED = "from gpucyto.engine.select import get_backend; get_backend('cuda')"  # the self-test runs every kernel
MARKERS, FILES = 32, 10


def run(command, timeout):
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return 1, f"no end after {timeout} s"
    return done.returncode, (done.stdout + done.stderr).strip()


def correctness():
    """Yields each check's name, whether it passed, and its output."""
    backends = ",".join(name for name in gc.available_backends() if name in ("cuda", "cuml"))
    code, output = run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--backends", backends, *SUITE], 150
    )
    yield f"contract suite on {backends}", code == 0 and not re.search(r"\d+ skipped", output), output
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    for tool in ("memcheck", "racecheck", "synccheck") if sanitizer else ():
        code, output = run([sanitizer, "--tool", tool, "--error-exitcode", "1", sys.executable, "-c", SANITIZED], 40)
        yield f"compute-sanitizer {tool}", code == 0, output


def float32_ceiling(cupy):
    """Marker differences a second, at two additions each."""
    device = cupy.cuda.Device()
    lanes = 64 if device.compute_capability in ("70", "75", "80") else 128
    return device.attributes["MultiProcessorCount"] * lanes * device.attributes["ClockRate"] * 1e3 / 2


def timed_calls(cupy, scale, folder):
    """Yields a name, a call and its marker differences. Calls with one first word must give one answer."""
    events = gc.datasets.simulate_events(int(1_050_000 * scale), MARKERS)[0]
    refs, queries = np.split(events, [int(50_000 * scale)])
    radius = float(np.median(np.quantile(gc.pairwise_distances(queries[:200], refs), 0.05, axis=1)))
    work, resident = len(queries) * refs.size, (cupy.asarray(queries), cupy.asarray(refs))

    def count(backend):
        return backend.count_within(*resident, radius, Metric.MANHATTAN).get()

    def nearest(backend):
        return backend.kneighbors(*resident, 1, Metric.MANHATTAN)[1][:, 0].get()

    yield "count from host arrays", partial(gc.count_within, queries, refs, radius, backend="cuda"), work
    yield "nearest from host arrays", lambda: gc.nearest(queries, refs, backend="cuda")[1], work
    for tile in TILES:
        yield f"count {tile}", partial(count, CudaBackend(cupy, tile)), work
        yield f"nearest plain {tile}", partial(nearest, CudaBackend(cupy, tile, byte_filter=None)), work
        yield (
            f"nearest filtered {tile}",
            partial(nearest, CudaBackend(cupy, tile, byte_filter=ByteFilter(least_points=0))),
            work,
        )
    for stages in (2, 3, 5, 6):
        backend = CudaBackend(cupy, byte_filter=ByteFilter(stages, least_points=0))
        yield f"nearest filtered in {stages} stages", partial(nearest, backend), work
    if "cuml" in gc.available_backends():
        yield "nearest through the cuML adapter", lambda: gc.nearest(queries, refs, backend="cuml")[1], work

    yield f"ward_clusters of {len(refs):,}", partial(gc.ward_clusters, refs, 200, backend="cuda"), 0
    yield f"fit_spade of {len(queries):,}", lambda: gc.fit_spade(queries, backend="cuda").labels[0], 0
    centers, counts = refs[:16_384], np.random.default_rng(0).poisson(1, (400, len(refs[:16_384])))
    yield "quadratic_form of 400 histograms", partial(gc.quadratic_form, counts, counts[0], centers, backend="cuda"), 0

    some = queries[: len(queries) // 10]  # peers get a tenth of the queries
    for job, arguments in (("count", (some, refs, radius)), ("nearest", (some, refs))):
        for name, call in peers.installed(peers.gpu_peers(counting=job == "count")).items():
            yield f"{name}: {job}", partial(call, *arguments), len(some) * refs.size

    sample = gc.datasets.simulate_sample(len(queries), MARKERS)[0]
    for number in range(FILES):
        gc.write_fcs(
            folder / f"{number}.fcs",
            gc.Sample(np.roll(sample.events, number, 0), sample.channels, sample.markers, sample.keywords),
        )

    def command():
        code, output = run(
            [
                sys.executable,
                "-m",
                "gpucyto",
                "spade",
                folder,
                "--backend",
                "cuda",
                "--out",
                tempfile.mkdtemp(dir=folder),
            ],
            120,
        )
        if code:
            raise RuntimeError(output)

    yield f"gpucyto spade on {FILES} files of {len(queries):,}", command, 0


def timings(cupy, scale, deadline):
    answers, ceiling = {}, float32_ceiling(cupy)
    with tempfile.TemporaryDirectory() as folder:
        for name, call, work in timed_calls(cupy, scale, Path(folder)):
            if time.monotonic() > deadline:
                yield {"name": name, "passed": True, "result": "not run: out of time"}
                continue
            try:
                seconds, answer = best_time(call)
            except Exception as error:
                yield {"name": name, "passed": False, "result": f"{type(error).__name__}: {error}"}
                continue
            rate = (
                f", {work / seconds / 1e12:.2f}e12 a second, {work / seconds / ceiling:.0%} of the ceiling"
                if work
                else ""
            )
            same = ":" in name or np.array_equal(answer, answers.setdefault(name.split()[0], answer))
            yield {
                "name": name,
                "passed": bool(same),
                "result": f"{seconds:.3g} s{rate}",
                "seconds": seconds,
                "differences": work,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--scale", type=float, default=1, help="shrink the timed sizes")
    parser.add_argument("--budget", type=float, default=340, help="seconds after which no timing starts")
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
        print(f"{'ok' if row['passed'] else 'FAILED':6} {row['name']:64} {row['result']}", flush=True)

    for name, passed, output in correctness():
        note({"name": name, "passed": passed, "result": output.rpartition("\n")[2], "output": output[-20_000:]})
    for row in timings(backend.xp, options.scale, deadline):
        note(row)
    sys.exit(not all(row["passed"] for row in report["rows"]))


if __name__ == "__main__":
    main()
