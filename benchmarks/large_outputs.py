"""A large report's opening time in Chromium, and a round trip of an FCS file of over 2 GB.

python benchmarks/large_outputs.py
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import gpucyto as gc

with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    folder, batch = Path(name), gc.datasets.simulate_batch(100, 2000, 40)
    gc.write_report(gc.fit_spade(batch.samples, design=batch.design), folder / "report.html")
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    started = time.perf_counter()
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("circle[fill]")
    seconds, size = time.perf_counter() - started, (folder / "report.html").stat().st_size
    print(f"A report of 100 samples x 200 nodes x 40 markers ({size / 1e6:.0f} MB) opens in {seconds:.2f} s.")

    events = np.random.default_rng(0).random((14_000_000, 40), np.float32)
    gc.write_fcs(folder / "large.fcs", gc.Sample(events, tuple(map(str, range(40))), ("",) * 40))
    same = np.array_equal(gc.read_fcs(folder / "large.fcs").events, events)
    print(f"An FCS file of {events.nbytes / 1e9:.1f} GB reads back {'the same' if same else 'WRONG'}.")
