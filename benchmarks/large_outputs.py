"""Large reports in Chromium, a comparison of 1,000 samples, 5,000 nodes, and an FCS file of over 2 GB.

python benchmarks/large_outputs.py
"""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import gpucyto as gc


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def open_report(path):
    page = browser.new_page()
    return timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector("body[data-shown]")))


with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
    folder = Path(name)
    report = folder / "report.html"
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for samples in (100, 1000, 2000):
        batch = gc.datasets.simulate_batch(samples, 2000, 40)
        run = gc.fit_spade(batch.samples, design=batch.design)
        gc.write_report(run, report)
        size = report.stat().st_size / 1e6
        print(f"{samples:,} samples x 200 nodes x 40 markers: {size:.0f} MB, opened in {open_report(report):.2f} s.")
        seconds = timed(partial(gc.compare, run, "condition", reference="reference", by_node=True, markers=run.markers))
        print(f"Comparing them node by node takes {seconds:.1f} s.")

    run = gc.fit_spade(gc.datasets.simulate_events(100_000, 32)[0], k=5000)
    seconds = timed(lambda: gc.plot_tree(run, run.markers[0]).figure.savefig(folder / "tree.png"))
    print(f"Laying out and drawing 5,000 nodes takes {seconds:.1f} s.")

    events = np.random.default_rng(0).random((14_000_000, 40), np.float32)
    gc.write_fcs(folder / "large.fcs", gc.Sample(events, tuple(map(str, range(40))), ("",) * 40))
    same = np.array_equal(gc.read_fcs(folder / "large.fcs").events, events)
    print(f"An FCS file of {events.nbytes / 1e9:.1f} GB reads back {'the same' if same else 'WRONG'}.")
