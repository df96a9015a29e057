"""Time and peak memory of the public functions and commands, at a small and a large size.

    python benchmarks/features.py [NAME...]

Each runs in a process of its own. A function's peak includes the imports and its inputs.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import GPUCYTO, measure, write_batch

SIZES = (10_000, 1_000_000)  # events in each of two files of 40 channels
PAIR = "a, b = events(0), events(1)"
LABELLED = f"{PAIR}; la, lb = (gc.nearest(each, a[:200])[0] for each in (a, b))"
FITTED = "result = gc.fit_spade(files, design={'001': '000'}, pool_size=5000); result.model.positions"
NODES = "raw = gc.read_fcs(files[0]).events; nodes = np.random.default_rng(0).integers(1, 201, len(raw))"
ARCSINH = "[Transform('arcsinh', 5.0)]"
TEN = "gc.datasets.LINEAGE[:10]"
QUICK = f"result = gc.fit_spade(files, markers={TEN}, design={{'001': '000'}}, groups=10); result.save('tree.npz')"
MATCHED = "result = gc.match_clusters(files[0], None, files[1], None, markers='CD3,CD20')"
FUNCTIONS = {  # name: (set-up, call)
    "np.fromfile, for comparison": ("", "np.fromfile(files[0], np.uint8)"),
    "read_fcs": ("", "gc.read_fcs(files[0])"),
    "write_fcs, synced to disk": ("sample = gc.read_fcs(files[0])", "gc.write_fcs('copy.fcs', sample)"),
    "reading a CSV": (
        "write_table(Path('a.csv'), pd.DataFrame(events(0)).add_prefix('CD'))",
        "open_batch('a.csv', Reading())",
    ),
    "arcsinh": ("raw = gc.read_fcs(files[0]).events", f"apply_transforms(raw.take(range(1, 40), 1), {ARCSINH} * 39)"),
    "the logicle transform": ("raw = events(0)", "apply_transforms(raw, [Transform('logicle', 262144)] * 39)"),
    "logicle, in float64": ("raw = events(0)", "gc.logicle(raw, t=262144, w=0.5, m=4.5, a=0)"),
    "compensation, 39 x 39": (
        f"{NODES}; dyes = tuple(range(1, 40)); matrix = Compensation('', dyes, np.ones((39, 39), 'f4'), dyes)",
        "matrix.apply(raw)",
    ),
    "pairwise_distances to 200": ("a = events(0)", "gc.pairwise_distances(a, a[:200])"),
    "kneighbors, 15 of 10,000": ("a = events(0)", "gc.kneighbors(a, a[:10_000], 15)"),
    "fit_spade, two files": ("", "gc.fit_spade(files)"),
    "apply_tree, two files, with node statistics": ("model = gc.fit_spade(files).model", "gc.apply_tree(model, files)"),
    "pandas' medians of one file's nodes, for comparison": (
        f"{NODES}; table = pd.DataFrame(raw)",
        "table.groupby(nodes).median()",
    ),
    "plot_tree, saved": (FITTED, "save(gc.plot_tree(result, 'CD3', ax=Page(9, 7).for_file()), Path('tree.png'))"),
    "write_report": (FITTED, "gc.write_report(result, 'report.html')"),
    "qf_distance": (PAIR, "gc.qf_distance(a, b)"),
    "match_clusters, 200 clusters": (LABELLED, "gc.match_clusters(a, la, b, lb)"),
    "rank_differences": (PAIR, "gc.rank_differences(a, b)"),
    "dbm_clusters": ("a = events(0)[:, :2].copy()", "gc.dbm_clusters(a)"),
    "sample_distances, two files": ("", "gc.sample_distances(files)"),
    "match_samples, 100 samples of a tenth the size, 20 clusters": (
        "a = events(0); parts = [a[at % 10 :: 10] + at / 500 for at in range(100)]\n"
        "labels = [gc.nearest(each, a[:20])[0] for each in parts]",
        "gc.match_samples(parts, labels)",
    ),
    "match_templates": (
        "template = gc.match_samples(files, markers='CD3,CD20')",
        "gc.match_templates(template, template)",
    ),
    "adaptive_bins": (PAIR, "gc.adaptive_bins([a, b])"),
    "chi_square_distance": (PAIR, "gc.chi_square_distance(a, b)"),
    "quadratic_form, 10,000 bins": ("a = events(0)[:10_000]", "gc.quadratic_form(a[:, 0], a[:, 1], a)"),
    "load_tree and predict, 10 markers": (QUICK, "gc.load_tree('tree.npz').predict(files)"),
    "group_permutation_test": (QUICK, "gc.group_permutation_test(result.fold_changes(), result.groups)"),
    "noise_robustness, one level, 10 markers": ("", f"gc.noise_robustness(files, [0.1], markers={TEN})"),
    "marker_robustness, one set, 10 markers": ("", f"gc.marker_robustness(files, ['CD3,CD4'], markers={TEN})"),
    "plot_marker_grid of 10, saved": (QUICK, "save(gc.plot_marker_grid(result), Path('a.png'))"),
    "plot_heatmap, saved": (QUICK, "save(gc.plot_heatmap(result), Path('a.png'))"),
    "plot_match, saved": (MATCHED, "save(gc.plot_match(result), Path('a.png'))"),
    "plot_differences, saved": (MATCHED, "save(gc.plot_differences(result, 1), Path('a.png'))"),
    "simulate_events, 39 markers": ("size = len(events(0))", "gc.datasets.simulate_events(size, 39)"),
}
COMMANDS = {
    "--help": "--help",
    "doctor": "doctor",
    "info": "info data",
    "info, with a gate and its plot": "info data --gate CD3>10 --plot out/gate.png",
    "spade": "spade data --out run",
    "apply": "apply run data --out out",
    "plot": "plot run --marker CD3 --out out/tree.png",
    "match, DBM on two markers": "match data --markers CD3,CD20 --out out",
    "match, with no labels": "match data --out out",
    "distances": "distances data --out out",
}
PROGRAM = """
from pathlib import Path
import numpy as np, pandas as pd, gpucyto as gc
from gpucyto.benchmark.timing import best_time
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.preprocess.scale.compensation import Compensation
from gpucyto.io.tables import write_table
from gpucyto.preprocess.scale.transforms import Transform, apply_transforms
from gpucyto.plotting.canvas import Page, save
files = sorted(Path("data").iterdir())
events = lambda at: open_batch(files[at], Reading()).points()[0]
{}
print(best_time(lambda: ({}, None)[1])[0])
"""


def function(setup, call, folder):
    _, megabytes, output = measure([sys.executable, "-c", PROGRAM.format(setup, call)], cwd=folder)
    return float(output), megabytes


def command(arguments, folder, **environment):
    shutil.rmtree(folder / "out", ignore_errors=True)
    return measure([*GPUCYTO, *arguments.split()], cwd=folder, env=os.environ | environment)[:2]


def show(name, measurements):
    if not sys.argv[1:] or any(wanted in name for wanted in sys.argv[1:]):
        print(
            f"| {name} |",
            " | ".join(f"{seconds:.3g} | {megabytes:,.0f}" for seconds, megabytes in measurements),
            "|",
            flush=True,
        )


with tempfile.TemporaryDirectory() as temporary:
    folders = [Path(temporary) / str(size) for size in SIZES]
    for folder, size in zip(folders, SIZES, strict=True):
        write_batch(folder / "data", 2, size, 39)
    print("| Call |", " | ".join(f"Seconds at {size:,} | Peak MB" for size in SIZES), "|\n|---" + "|--:" * 4 + "|")
    for name, (setup, call) in FUNCTIONS.items():
        show(name, (function(setup, call, folder) for folder in folders))
    for name, arguments in COMMANDS.items():
        show(f"`gpucyto` {name}", (command(arguments, folder) for folder in folders))
    show(
        "`gpucyto` spade, compiling first",
        (command("spade data --out out", folder, NUMBA_CACHE_DIR=str(folder / "cache")) for folder in folders),
    )
