"""How `gpucyto spade` scales with files, events and workers. It needs 6 GB in the temporary folder.

python benchmarks/scaling.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from measure import GPUCYTO, measure, write_batch


def spade(name, files, *options, **environment):
    out = files[0].parent / "run"
    seconds, megabytes, _ = measure([*GPUCYTO, "spade", *files, "--out", out, *options], env=os.environ | environment)
    stages = json.loads((out / "run.json").read_text())["seconds"]
    shutil.rmtree(out)
    maps = stages["Downsampling"] + stages["Upsampling"]
    print(f"| {name} | {seconds:.1f} | {maps:.1f} | {'' if options else f'{megabytes:,.0f}'} |", flush=True)
    return seconds, megabytes, maps


with tempfile.TemporaryDirectory() as folder:
    large, small = write_batch(Path(folder) / "large", 20, 1_000_000), write_batch(Path(folder) / "small", 20, 100_000)
    measure([*GPUCYTO, "spade", small[0], "--out", Path(folder) / "compiling"])
    print("| Files x events x 32 markers | Seconds | Of which map stages | Peak MB |\n|---|--:|--:|--:|")
    few, many, short = spade("2 x 1,000,000", large[:2]), spade("20 x 1,000,000", large), spade("20 x 100,000", small)
    one = spade("20 x 100,000, one worker of one thread", small, "--workers", 1, GPUCYTO_THREADS="1")
    two = spade("20 x 100,000, two workers of one thread", small, "--workers", 2, GPUCYTO_THREADS="1")
    print(f"\nTen times the files: {many[0] / few[0]:.1f}x the time, {many[1] / few[1]:.2f}x the memory.")
    print(f"Ten times the events: {many[0] / short[0]:.1f}x the time.")
    print(f"Two workers: {one[2] / two[2]:.2f}x one on the map stages.")
