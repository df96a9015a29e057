"""The core-seconds that a file of 1,000,000 x 32 costs the host when a GPU does its share. It needs no GPU.

    GPUCYTO_THREADS=1 python benchmarks/host_work.py

A run is made on the CPU, and the time in the calls that a GPU would take over is left out. So is the clustering, which
is done once. Copying into pinned memory is not included.
"""

import tempfile
import threading
import time
from pathlib import Path

import gpucyto as gc
from gpucyto.engine.select import get_backend
from gpucyto.spade import fit, labelling

from measure import write_batch

FILES = 20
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


with tempfile.TemporaryDirectory() as folder:
    files = write_batch(Path(folder), FILES, 1_000_000)
    gc.fit_spade(gc.datasets.simulate_sample(5000, 32)[0])  # compiles
    leave_out(labelling, "label_sample")
    leave_out(fit, "fit_tree")
    leave_out(type(get_backend("numba")), "count_within")
    leave_out(type(get_backend("numba")), "kneighbors")
    started = time.process_time()
    gc.fit_spade(files, backend="numba")
    print(f"{(time.process_time() - started - sum(left_out)) / FILES:.3f} core-seconds a file")
