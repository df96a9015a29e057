"""The core-seconds that a file of 1,000,000 x 32 costs the host when a GPU does its share. It needs no GPU.

    GPUCYTO_THREADS=1 python benchmarks/host_work.py

A run is made on the CPU, and the time in the calls that a GPU would take over is left out. So is the clustering, which
is done once. A copy of each file into a buffer that is used again stands for the copy into pinned memory. Much of the
time is the system's, for fresh pages, and that varies. So there are several runs.
"""

import statistics
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import gpucyto as gc
from gpucyto.engine.select import get_backend
from gpucyto.spade import fit
from gpucyto.study import labelling

from measure import write_batch

FILES = 20
RUNS = 5
left_out = []
this_thread = threading.local()


def leave_out(owner, name):
    call = getattr(owner, name)

    def timed(*arguments, **options):
        if getattr(this_thread, "is_timing", False):
            return call(*arguments, **options)
        this_thread.is_timing = True
        started = time.thread_time()
        answer = call(*arguments, **options)
        left_out.append(time.thread_time() - started)
        this_thread.is_timing = False
        return answer

    setattr(owner, name, timed)


def copy_before_labelling(pinned):
    label_sample = labelling.label_sample

    def copy_and_label(sample, *arguments):
        np.copyto(pinned, sample.linear)
        return label_sample(sample, *arguments)

    labelling.label_sample = copy_and_label


def seconds_a_file(files):
    left_out.clear()
    started = time.process_time()
    gc.fit_spade(files, backend="numba")
    return (time.process_time() - started - sum(left_out)) / len(files)


with tempfile.TemporaryDirectory() as folder:
    files = write_batch(Path(folder), FILES, 1_000_000)
    gc.fit_spade(gc.datasets.simulate_sample(5000, 32)[0])  # compiles
    leave_out(labelling, "label_sample")
    leave_out(fit, "fit_tree")
    leave_out(type(get_backend("numba")), "count_within")
    leave_out(type(get_backend("numba")), "kneighbors")
    copy_before_labelling(gc.read_fcs(files[0]).events)
    seconds = [seconds_a_file(files) for _ in range(RUNS)]
    print(f"{statistics.median(seconds):.3f} core-seconds a file ({min(seconds):.3f} to {max(seconds):.3f})")
