"""How `gpucyto spade` scales with files, events and workers. It needs 17 GB in the temporary folder.

python benchmarks/scaling.py
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from measure import GPUCYTO, measure, write_batch


def spade(name, files, *options, labels="none", **environment):
    out = files[0].parent / "run"
    command = [*GPUCYTO, "spade", *files, "--out", out, "--label-files", labels, *options]
    seconds, megabytes, _ = measure(command, env=os.environ | environment)
    stages = json.loads((out / "run.json").read_text())["seconds"]
    shutil.rmtree(out)
    maps = stages["Downsampling"] + stages["Upsampling"]
    print(f"| {name} | {seconds:.1f} | {maps:.1f} | {'' if environment else f'{megabytes:,.0f}'} |", flush=True)


with tempfile.TemporaryDirectory() as name:
    large = write_batch(Path(name) / "large", 100, 1_000_000)
    small = write_batch(Path(name) / "small", 20, 100_000)
    tiny = write_batch(Path(name) / "tiny", 2000, 100)
    measure([*GPUCYTO, "spade", small[0], "--out", Path(name) / "compiling"])
    print("| Files x events x 32 markers | Seconds | Of which on the files | Peak MB |\n|---|--:|--:|--:|")
    spade("100 x 1,000,000", large)
    spade("20 x 1,000,000", large[:20])
    spade("20 x 1,000,000, with a gate", large[:20], "--gate", "Time > 1 and CD3 < 1e9")
    spade("20 x 1,000,000, with Parquet labels", large[:20], labels="parquet")
    spade("20 x 1,000,000, with FCS copies", large[:20], labels="fcs")
    spade("20 x 100,000", small)
    spade("2,000 x 100", tiny)
    spade("20 x 1,000,000, one worker of one thread", large[:20], "--workers", 1, GPUCYTO_THREADS="1")
    spade("20 x 1,000,000, two workers of one thread", large[:20], "--workers", 2, GPUCYTO_THREADS="1")
