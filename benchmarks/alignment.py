"""Alignment beside harmonypy, ComBat and plain quantiles. Needs the `peers` extra.

    python benchmarks/alignment.py TWO_DAYS_CSV PBMC21_CSV

The first table has raw counts of samples that were each run on two days, with the columns donor, condition and batch.
The second has transformed markers and a population.
"""

import sys
import time

import anndata
import harmonypy
import numpy as np
import pandas as pd
import scanpy
from scipy.stats import wasserstein_distance

import gpucyto as gc

KEYS = ["donor", "condition", "batch"]
DAYS = [(0, 1), (2, 3), (4, 5), (6, 7)]
DONORS = [(0, 4), (1, 5), (2, 6), (3, 7)]


def ours(samples, batches, **columns):
    names = [f"s{at}" for at in range(len(samples))]
    design = pd.DataFrame({"file": names, "batch": batches, **columns})
    return list(
        map(np.asarray, gc.align_samples(dict(zip(names, samples, strict=True)), design=design, transform="none"))
    )


def pooled(correct):
    def method(samples, batches):
        sizes = list(map(len, samples))
        cells = pd.DataFrame({"batch": pd.Categorical(np.repeat(batches, sizes))})
        return np.split(correct(np.vstack(samples), cells), np.cumsum(sizes)[:-1])

    return method


def harmony(values, cells):
    corrected = np.asarray(harmonypy.run_harmony(values, cells, "batch", verbose=False).Z_corr)
    return corrected.reshape(values.shape)


def combat(values, cells):
    return scanpy.pp.combat(anndata.AnnData(values, cells.rename(index=str)), inplace=False)


def quantiles(values, cells):
    ranks = pd.DataFrame(values).groupby(cells["batch"]).rank(pct=True).to_numpy()
    return np.take_along_axis(np.sort(values, axis=0), (ranks * (len(values) - 1)).astype(int), axis=0)


METHODS = {"gpucyto": ours, "harmonypy": pooled(harmony), "ComBat": pooled(combat), "quantiles": pooled(quantiles)}


def distance(samples, pairs):
    """The earth mover's distance, averaged over markers and pairs of samples."""
    return np.mean([list(map(wasserstein_distance, samples[a].T, samples[b].T)) for a, b in pairs])


def main(two_days, gated):
    groups = pd.read_csv(two_days).groupby(KEYS)
    samples = [np.arcsinh(rows.drop(columns=KEYS).to_numpy(np.float32) / 5) for _, rows in groups]
    batches = [key[-1] for key, _ in groups]
    table = pd.read_csv(gated)
    is_lost = table.pop("population").str.contains("b cells|^cd8", na=False) & (table.index % 20 > 1)
    halves = [table[::2].to_numpy(np.float32), table[(table.index % 2 == 1) & ~is_lost].to_numpy(np.float32)]
    rng = np.random.default_rng(0)
    large = [np.float32(rng.choice(each, 125_000) + rng.normal(0, 0.05, (125_000, each.shape[1]))) for each in samples]

    for name, method in METHODS.items():
        after = method(samples, batches)
        moved = np.abs(method(halves, ["a", "b"])[1] - halves[1]).mean()
        start = time.perf_counter()
        method(large, batches)
        print(
            f"{name}: {1 - distance(after, DAYS) / distance(samples, DAYS):.0%} removed between days,",
            f"{distance(after, DONORS) / distance(samples, DONORS):.0%} kept between donors,",
            f"a move of {moved:.3f} with no drift, {time.perf_counter() - start:.2f} s for 1,000,000 events",
            flush=True,
        )
    for control, pair in enumerate(DAYS):
        after = ours(samples, batches, control=["yes" if at in pair else "" for at in range(8)])
        others = [each for each in DAYS if each != pair]
        removed = 1 - distance(after, others) / distance(samples, others)
        print(f"With sample {control} as the control: {removed:.0%} removed in the others")


if __name__ == "__main__":
    main(*sys.argv[1:])
