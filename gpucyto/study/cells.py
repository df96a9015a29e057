"""The few cells that a run keeps for figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, lowest
from gpucyto.preprocess.recipe import Batch, Values

KEPT_CELLS = 30_000
CANDIDATES = 30  # for each cell that is kept, and so about the most that a small node is favoured
GOLDEN = 0.6180339887498949  # multiples of it spread evenly, however many there are


def some_cells(sample: Values, labels: Array, count: int) -> Array:
    """[cell, node and then antibody]. A node's part of them goes with the root of its size."""
    step = max(len(sample) // (CANDIDATES * count), 1)
    nodes = (labels if sample.kept is None else labels[sample.kept])[::step]
    labelled = np.flatnonzero(nodes)
    turns = np.arange(1, len(labelled) + 1) * GOLDEN
    tickets = (turns - np.floor(turns)) * np.sqrt(np.bincount(nodes))[nodes[labelled]]
    chosen = labelled[np.sort(lowest(tickets, count))]
    values = sample.transformed(sample.sample.antibodies, chosen * step).copy()
    values[:, : len(sample.markers)] = sample[chosen * step]
    return np.column_stack([nodes[chosen].astype(np.float32), values])


def cell_table(batch: Batch, cells: Sequence[Array]) -> pd.DataFrame:
    markers = pd.Index(list(dict.fromkeys(name for sample in batch.inputs for name in sample.antibodies)))
    sizes = [len(own) for own in cells]
    values = np.full((sum(sizes), len(markers)), np.nan, np.float32)
    for sample, own, stop in zip(batch.inputs, cells, np.cumsum(sizes), strict=True):
        values[stop - len(own) : stop, markers.get_indexer(sample.antibodies)] = own[:, 1:]
    table = pd.DataFrame(values, columns=markers).drop(columns=["sample", "node"], errors="ignore")
    table.insert(0, "node", np.concatenate([own[:, 0] for own in cells]).astype(np.int32))
    table.insert(0, "sample", pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), batch.names))
    return table
