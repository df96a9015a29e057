"""False and true findings of `compare`'s model, beside edgeR and limma as diffcyt runs them. Needs Rscript with both.

    python benchmarks/models.py FCS_FOLDER PANEL_CSV

The folder has the BCR-XL files: eight patients, each stimulated and not. Made-up conditions are dealt to these samples
at random, so that nothing truly differs. The mean effect of the stimulus is taken out first, except where it plays a
batch or a time. Then, in a tenth of the tests, cells are thinned or medians raised.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gpucyto as gc
from gpucyto.stats.contrast import Question, make_contrast
from gpucyto.stats.differences import marker_table, share_table

REPEATS = 100
KEPT_SHARE = 0.5
RAISED_BY = 0.4
PATIENT = np.repeat(np.arange(8), 2)
IS_STIMULATED = np.tile([1, 0], 8)


def designs(rng):
    """Each has `x`, which is asked about, and `dose`, the strength of a planted change. Its index is the samples."""
    of_patient = rng.permutation([0, 1] * 4)[PATIENT]
    paired = pd.DataFrame({"x": (rng.integers(0, 2, 8)[PATIENT] + IS_STIMULATED) % 2, "patient": PATIENT})
    uneven = np.column_stack([rng.permutation([0] * 6 + [1] * 2), rng.permutation([0] * 2 + [1] * 6)]).ravel()
    tables = {
        "8 against 8": pd.DataFrame({"x": rng.permutation([0, 1] * 8)}),
        "4 against 4": pd.DataFrame({"x": of_patient})[IS_STIMULATED == 0],
        "paired": paired,
        "partly paired": paired.drop(index=2 * rng.choice(8, 4, replace=False) + rng.integers(0, 2, 4)),
        "two tubes each": pd.DataFrame({"x": of_patient, "patient": PATIENT}),
        "uneven batches": pd.DataFrame({"x": uneven, "batch": IS_STIMULATED}),
        "trend": pd.DataFrame({"x": rng.permutation([0, 1, 2, 3] * 4)}),
        "two arms": pd.DataFrame({"x": IS_STIMULATED, "patient": PATIENT, "arm": of_patient}),
    }
    return {
        name: table.assign(dose=table["x"] / table["x"].max() * table.get("arm", 1)) for name, table in tables.items()
    }


def our_p(design, counts, medians):
    is_trend = design["x"].max() > 1
    question = Question("x", None if is_trend else 0, trend=is_trend, differs_by="arm" if "arm" in design else None)
    contrast = make_contrast(design.astype(str), question, pd.Series(dtype=str), {})
    rows = pd.RangeIndex(counts.shape[1], name="node")
    events = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    shares = share_table(counts, events, rows.to_frame(), contrast)
    markers = marker_table(medians, counts, rows, list(map(str, range(medians.shape[2]))), contrast)
    return np.append(shares["p"], markers["p"])


def write_for_r(folder, design, counts, medians):
    """The tested column is the first. A patient's tubes are pooled, as edgeR has no other way to count them once."""
    medians = medians.reshape(len(medians), -1)
    columns = [design["x"] * design.get("arm", 1), *([design["x"]] if "arm" in design else [])]
    if "patient" in design and design.groupby("patient")["x"].nunique().max() == 1:
        counts = pd.DataFrame(counts).groupby(PATIENT).sum().to_numpy()
        medians = pd.DataFrame(medians).groupby(PATIENT).mean().to_numpy()
        matrix = np.column_stack([design["x"][::2], np.ones(8)])
    else:
        blocks = design.get("patient", design.get("batch", np.zeros(len(design))))
        matrix = np.column_stack([*columns, pd.get_dummies(blocks, dtype=float)])
    folder.mkdir()
    for name, table in {"design": matrix, "counts": counts.T, "medians": medians.T}.items():
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)


def without_stimulus(counts, medians, rng):
    """Each node is thinned on the side where it is commoner."""
    logs = np.log((counts + 0.5) / counts.sum(axis=1, keepdims=True))
    sides = np.where(IS_STIMULATED, 1, -1)[:, None]
    kept = np.minimum(np.exp(-sides * (logs[::2] - logs[1::2]).mean(axis=0)), 1)
    return rng.binomial(counts, kept), medians - sides[..., None] * np.nanmean(medians[::2] - medians[1::2], axis=0) / 2


def studies(run, folder):
    """A table of tests for each study, which is also written for R."""
    rng = np.random.default_rng(0)
    measured = run.counts.to_numpy().T, np.dstack([run.by_node(f"median_{name}").T for name in run.signalling_markers])
    levelled = without_stimulus(*measured, rng)
    for repeat in range(REPEATS):
        for name, design in designs(rng).items():
            for share in (0, 0.1):
                tables = measured if name in ("uneven batches", "two arms") else levelled
                counts, medians = (table[design.index] for table in tables)
                dose = design["dose"].to_numpy()[:, None]
                is_thinned, is_raised = rng.random(run.k) < share, rng.random(medians.shape[1:]) < share
                counts = rng.binomial(counts, KEPT_SHARE ** (dose * is_thinned)).astype(float)
                medians = np.where(counts[..., None] >= 10, medians + RAISED_BY * dose[..., None] * is_raised, np.nan)
                place = folder / f"{name} {repeat} {share}"
                write_for_r(place, design, counts, medians)
                tests = {"kind": ["abundance"] * run.k + ["markers"] * is_raised.size, "design": name, "share": share}
                yield (
                    place,
                    pd.DataFrame(tests).assign(
                        is_planted=np.append(is_thinned, is_raised), gpucyto=our_p(design, counts, medians)
                    ),
                )


def rates(tests):
    """Of the tests that both can make. Each finds planted changes at the p under which 5% of its null tests lie."""
    p = tests[["gpucyto", "diffcyt"]].dropna()
    null, planted = p[tests["share"][p.index] == 0], p[tests["is_planted"][p.index]]
    return 100 * pd.concat({"false": (null < 0.05).mean(), "found": (planted < null.quantile(0.05)).mean()})


def seconds_for_a_large_study():
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"x": np.tile([0, 1], 500), "patient": np.repeat(np.arange(500), 2)})
    counts = rng.poisson(rng.lognormal(5, 1.5, 200), (1000, 200)).astype(float)
    medians = np.where(counts[..., None] >= 10, rng.normal(size=(1000, 200, 40)), np.nan).astype(np.float32)
    start = time.perf_counter()
    our_p(design, counts, medians)
    return time.perf_counter() - start


def main(files, panel):
    warnings.simplefilter("ignore", gc.GpucytoWarning)
    run = gc.fit_spade(files, panel=panel, k=100)
    with tempfile.TemporaryDirectory() as folder:
        found = dict(studies(run, Path(folder)))
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
        tests = [table.assign(diffcyt=pd.read_csv(place / "p.csv")["p"]) for place, table in found.items()]
    print(pd.concat(tests, ignore_index=True).groupby(["kind", "design"], sort=False).apply(rates).round(1))
    print(f"1,000 samples x 200 nodes x 40 markers: {seconds_for_a_large_study():.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
