"""SPADE on 20 FCS files of 1,000,000 events, beside FlowSOM's C code. It needs pyFlowSOM, and 3 GB of disk.

    python benchmarks/large_batch.py FOLDER

The events are those of the FCS files in FOLDER, drawn again with noise. FlowSOM is trained once and maps every file. It
is not charged for reading them.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyFlowSOM

import gpucyto as gc
from gpucyto.benchmark.peers import FLOWSOM_TRAINING
from gpucyto.benchmark.timing import best_time
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch

from measure import GPUCYTO, measure

FILES = 20
EVENTS = 1_000_000
NOISE = 0.2  # on the transformed scale, so that no two events are the same

batch = open_batch(sys.argv[1], Reading())
cells = np.concatenate(batch.points())
markers = batch.recipe.markers
rng = np.random.default_rng(1)
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    files = [folder / f"{at}.fcs" for at in range(FILES)]
    for file in files:
        events = rng.normal(cells[rng.integers(len(cells), size=EVENTS)], NOISE)
        gc.write_fcs(file, gc.Sample(5 * np.sinh(events, dtype=np.float32), markers, markers))
    training, codes = best_time(lambda: pyFlowSOM.som(events[:FLOWSOM_TRAINING], 10, 10, rlen=10))
    mapping = best_time(lambda: pyFlowSOM.map_data_to_nodes(codes, events))[0]

    def command(*options):
        out = tempfile.mkdtemp(dir=folder)
        measure([*GPUCYTO, "spade", *files, "--cofactor", 5, "--label-files", "none", "--out", out, *options])

    fit = partial(gc.fit_spade, markers=markers, cofactor=5)
    batches = pd.DataFrame({"file": [file.name for file in files], "batch": np.arange(FILES) % 2})
    jobs = {
        "`fit_spade`, one file": (1, partial(fit, files[0])),
        f"`fit_spade`, {FILES} files": (FILES, partial(fit, files)),
        "The same with cell types": (FILES, partial(fit, files, cell_types="human")),
        "The same with two batches aligned": (FILES, partial(fit, files, design=batches)),
        "The command, with no label files": (FILES, command),
        "The same with no figures": (FILES, partial(command, "--figures", "none")),
    }
    fit(cells[:20_000], markers=None)  # compiles
    for job, (count, call) in jobs.items():
        ours, theirs = best_time(call)[0], training + count * mapping
        print(f"| {job} | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.1f}x |", flush=True)
