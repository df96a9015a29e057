"""Loading gated event tables: markers, and a last column named population."""

from pathlib import Path

import numpy as np
import pandas as pd


def load_gated(folder):
    """{study: {table: (transformed events, populations)}}. A study is a file name up to its first underscore."""
    studies = {}
    for path in sorted(Path(folder).glob("*.csv*")):
        name, table = path.name.split(".")[0], pd.read_csv(path)
        if "population" not in table:
            continue
        table = table.dropna(subset="population")
        populations, events = table.pop("population").to_numpy(), table.to_numpy(np.float32)
        is_counts = np.mean(events <= 1) > 0.05 and events.max() > 50
        studies.setdefault(name.split("_")[0], {})[name] = (
            np.arcsinh(events / 5) if is_counts else events,
            populations,
        )
    if not studies:
        raise SystemExit(f"{folder} has no tables.")
    return studies
