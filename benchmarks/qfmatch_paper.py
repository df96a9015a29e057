"""Reproduce Orlova et al. 2018.

    python benchmarks/qfmatch_paper.py table1|table2|figure1|figure4

Table 1 has the earth mover's distance too, if POT is installed (the peers extra). Figures are saved as PNG files.
"""

import sys
from importlib.util import find_spec

import numpy as np
from matplotlib.figure import Figure

import gpucyto as gc
from gpucyto.benchmark.timing import best_time

SHIFTS = [(0, 0), *((share, shift) for share in (0.001, 0.01, 0.1, 1) for shift in (1, 5, 10))]
PUBLISHED = {  # (events, markers): the QF, chi-square and EMD columns, in the order of SHIFTS
    (10_000, 2): (
        ".007 .007 .007 .007 .007 .010 .012 .025 .083 .104 .249 .802 1.031",
        ".102 .102 .098 .103 .102 .110 .116 .11 .198 .20 .488 1.961 2.000",
        ".045 .044 .044 .048 .044 .076 .128 .104 .503 .985 .995 4.996 9.993",
    ),
    (10_000, 20): (
        ".0118 .0117 .0109 .0120 .0119 .0128 .0125 .0170 .0756 .1018 .1479 .7503 1.0307",
        ".1023 .1030 .0997 .1033 .0986 .1027 .1044 .10 .1848 .2005 .3779 1.9466 2.000",
        ".435 .437 .431 .438 .426 .439 .474 .438 .783 1.243 1.153 5.431 10.247",
    ),
    (100_000, 2): (
        ".001 .001 .002 .002 .003 .008 .01 .024 .076 .1 .227 .755 .988",
        ".161 .165 .165 .16 .163 .173 .175 .171 .255 .263 .537 1.964 2",
    ),
    (100_000, 20): (
        ".0032 .0033 .0031 .0033 .0034 .0048 .011 .011 .065 .099 .125 .665 .961",
        ".165 .162 .165 .164 .168 .165 .176 .167 .247 .264 .434 1.957 2",
    ),
}


def emd(a, b):
    """On the same bins as the other two."""
    import ot

    bins = gc.adaptive_bins([a, b])
    h, f = (np.bincount(index, minlength=len(bins)) / len(index) for index in np.split(bins.index, [len(a)]))
    return ot.emd2(h, f, gc.pairwise_distances(bins.centers, metric="euclidean").astype(float), numItermax=10**7)


def table(events):
    measures = {"QF": gc.qf_distance, "Chi-square": gc.chi_square_distance}
    measures |= {"EMD": emd} if events == 10_000 and find_spec("ot") else {}
    columns = [f"{name}, {markers} markers" for markers in (2, 20) for name in measures]
    print("| p | u |", " | ".join(columns), "|\n" + "|--:" * (2 + len(columns)) + "|")
    rng = np.random.default_rng(0)
    for row, (share, shift) in enumerate(SHIFTS):
        cells = []
        for markers in (2, 20):
            a, b = rng.normal(size=(2, events, markers))
            b[: round(share * events), 0] += shift
            for measure, published in zip(measures.values(), PUBLISHED[events, markers], strict=False):
                cells.append(f"{measure(a, b):.3f} ({float(published.split()[row]):.3f})")
        print(f"| {share} | {shift} |", " | ".join(cells), "|", flush=True)


def separated(large, sds, seed, times=1):
    """A large population, and 200 events that many SDs away."""
    points = np.random.default_rng(seed).normal(size=(times * (large + 200), 2))
    points[times * large :, 0] += sds
    return points


def curves(ax, label, xs, series):
    print(f"| {label} |", " | ".join(map(str, xs)), "|\n|---" + "|--:" * len(xs) + "|")
    for name, values in series.items():
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in values), "|")
        ax.plot(xs, values, "o-", label=name)
    ax.set(xlabel=label, ylim=(0, None))
    ax.legend()
    print()


def figure1():
    figure, steps = Figure(layout="constrained"), range(0, 11, 2)
    series = {
        f"QF, {large:,} + 200 events": [
            gc.qf_distance(separated(large, 0, 0), separated(large, sds, 0)) for sds in steps
        ]
        for large in (1000, 3000)
    }
    curves(figure.subplots(), "Separation in SDs", steps, series)
    figure.savefig("figure1.png")


def figure4():
    figure = Figure((13, 4), layout="constrained")
    by_bins, by_time, by_size = figure.subplots(1, 3)
    counts, sizes = [16, 32, 64, 128, 256], range(1, 7)

    def score(sds, bins, times=1):
        return gc.qf_distance(separated(3000, 0, 0, times), separated(3000, sds, 0, times), bins=bins)

    curves(by_bins, "Bins", counts, {f"QF at {sds} SDs": [score(sds, bins) for bins in counts] for sds in (4, 8)})
    curves(
        by_time,
        "Bins",
        counts,
        {"Milliseconds": [1000 * best_time(lambda bins=bins: score(8, bins))[0] for bins in counts]},
    )
    curves(
        by_size,
        "Times 3,200 events",
        sizes,
        {f"QF at {sds} SDs": [score(sds, 128, times) for times in sizes] for sds in (4, 8)},
    )
    figure.savefig("figure4.png")


if __name__ == "__main__":
    parts = {"table1": lambda: table(10_000), "table2": lambda: table(100_000), "figure1": figure1, "figure4": figure4}
    parts.get(sys.argv[-1], lambda: sys.exit(__doc__))()
