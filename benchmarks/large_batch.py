"""`fit_spade` on 20 FCS files of 1,000,000 events, beside FlowSOM's C code. It needs pyFlowSOM, and 3 GB of disk.

    python benchmarks/large_batch.py FOLDER

The events are those of the FCS files in FOLDER, drawn again with noise. FlowSOM is trained once and maps every file. It
is not charged for reading them.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyFlowSOM

import gpucyto as gc
from gpucyto.benchmark.peers import FLOWSOM_TRAINING
from gpucyto.benchmark.timing import best_time
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch

FILES = 20
EVENTS = 1_000_000
NOISE = 0.2  # on the transformed scale, so that no two events are the same

batch = open_batch(sys.argv[1], Reading())
cells = np.concatenate(batch.points())
markers = batch.recipe.markers
rng = np.random.default_rng(1)
flowsom_seconds = 0.0
codes = None
with tempfile.TemporaryDirectory() as folder:
    for at in range(FILES):
        events = rng.normal(cells[rng.integers(len(cells), size=EVENTS)], NOISE)
        gc.write_fcs(Path(folder) / f"{at}.fcs", gc.Sample(5 * np.sinh(events, dtype=np.float32), markers, markers))
        started = time.perf_counter()
        if codes is None:
            codes = pyFlowSOM.som(events[:FLOWSOM_TRAINING], 10, 10, rlen=10)
        pyFlowSOM.map_data_to_nodes(codes, events)
        flowsom_seconds += time.perf_counter() - started
    seconds = best_time(lambda: gc.fit_spade(folder, markers=markers, cofactor=5))[0]
print(f"{len(markers)} markers: {seconds:.1f} s, FlowSOM {flowsom_seconds:.1f} s, {flowsom_seconds / seconds:.1f}x")
