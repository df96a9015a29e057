"""How `gpucyto match` grows with the number of small files, with and without labels.

python benchmarks/template_growth.py
"""

import shutil
import sys
import tempfile
from pathlib import Path

from measure import GPUCYTO, measure

FILES = (100, 1000)
WRITE = """
import numpy as np, pandas as pd, gpucyto as gc
for at in range({files}):
    sample, gates = gc.datasets.simulate_sample(500, 12, seed=at)
    events = np.column_stack([sample.events, pd.factorize(gates, sort=True)[0]])
    gc.write_fcs(f"{folder}/{{at:04}}.fcs", gc.Sample(events, (*sample.channels, "gate"), (*sample.markers, "")))
"""

with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary) / "data"
    out = Path(temporary) / "out"
    measure([sys.executable, "-c", WRITE.format(files=max(FILES), folder=folder)])
    print("| Files of 500 x 12 | Labels | Populations | Seconds | Peak MB |\n|--:|---|--:|--:|--:|")
    for labels in ([], ["--labels", "gate"]):
        for count in FILES:
            seconds, megabytes, _ = measure(
                [*GPUCYTO, "match", *sorted(folder.iterdir())[:count], *labels, "--out", out]
            )
            populations = len((out / "frequencies.csv").read_text().splitlines()) - 1
            print(f"| {count:,} | {'gates' if labels else 'none'} | {populations} | {seconds:.1f} | {megabytes:,.0f} |")
            shutil.rmtree(out)
