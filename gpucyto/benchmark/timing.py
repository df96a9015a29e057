"""Timing cases, and describing the machine that they were timed on."""

import platform
import re
import time
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from gpucyto.benchmark.cases import Case
from gpucyto.engine.select import available_backends, get_backend
from gpucyto.engine.threads import thread_count

ENOUGH_SECONDS = 2.0
MOST_RUNS = 7
PACKAGES = re.compile(r"gpucyto|numpy|scipy|numba|pandas|(cupy|cuml|faiss)(-.*)?|torch|jax|fastcluster|pyflowsom")


def best_time(call: Callable[[], Any]) -> tuple[float, Any]:
    """The quickest of several runs, and the answer. Only a call so long that warming up is lost in it runs once."""
    times: list[float] = []
    while not times or (len(times) < MOST_RUNS and sum(times) < (ENOUGH_SECONDS if len(times) > 1 else 10)):
        answer = None  # so that a large one's pages serve again: a virtual machine can be very slow to give new ones
        started = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - started)
    return min(times), answer


def run_case(case: Case) -> dict[str, Any]:
    """Each tool's seconds, the ratio of the fastest peer to the fastest backend, and who disagrees."""
    timed = {name: best_time(call) for name, call in (case.ours | case.peers).items()}
    seconds = {name: each[0] for name, each in timed.items()}
    first = timed[next(iter(case.ours))][1]
    wrong = [name for name in case.ours if not np.allclose(timed[name][1], first, rtol=0, atol=case.tolerance)]
    wrong += [name for name in case.peers if case.close and not case.close(first, timed[name][1])]
    backend, peer = (min(tools, key=seconds.__getitem__, default=None) for tools in (case.ours, case.peers))
    row = {"job": case.job, "size": case.size, "markers": case.markers, "differences": case.differences, **case.extra}
    ratio = seconds[peer] / seconds[backend] if peer and backend else None
    return row | {"seconds": seconds, "backend": backend, "peer": peer, "ratio": ratio, "disagree": wrong}


def describe_machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    vectors = next((name for name in ("avx512bw", "avx2", "asimd") if name in cpuinfo), "")
    found = {each.name.lower(): each.version for each in distributions()}
    return {
        "cpu": " ".join([model[1] if model else platform.processor() or platform.machine(), vectors]).strip(),
        "threads": thread_count(),
        "system": f"{platform.system()}, Python {platform.python_version()}",
        "backends": {name: get_backend(name).device for name in available_backends()},
        "versions": {name: found[name] for name in sorted(found) if PACKAGES.fullmatch(name)},
    }
