"""`scanpy.pp.neighbors` with gpucyto's exact search, beside its default, which is approximate. Needs scanpy.

python benchmarks/neighbor_graph.py [CELLS...]
"""

import sys
import time

import numpy as np
import scanpy as sc

import gpucyto as gc

MARKERS = 24


def neighbors(events, transformer):
    cells = sc.AnnData(events)
    started = time.perf_counter()
    sc.pp.neighbors(cells, use_rep="X", transformer=transformer)
    return time.perf_counter() - started, cells.obsp["distances"]


sc.settings.n_jobs = -1
for transformer in (None, gc.NeighborsTransformer()):  # both compile
    neighbors(gc.datasets.simulate_events(100_000, MARKERS)[0], transformer)
print("| Cells | gpucyto | scanpy's default | Ratio | True neighbours that the default finds |\n|--:|--:|--:|--:|--:|")
for size in map(int, sys.argv[1:] or (100_000, 1_000_000)):
    events = gc.datasets.simulate_events(size, MARKERS, seed=17)[0]
    (ours, exact), (theirs, rough) = (neighbors(events, each) for each in (gc.NeighborsTransformer(), None))
    found = np.sum((exact > 0).multiply(rough > 0)) / np.sum(exact > 0)
    print(f"| {size:,} | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.1f}x | {found:.0%} |", flush=True)
