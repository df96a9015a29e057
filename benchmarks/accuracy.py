"""How well SPADE's nodes recover gated populations, beside FlowSOM if it is installed.

    python benchmarks/accuracy.py FOLDER

Each of 100 nodes takes the name of its largest population. "Rare" thins one population at a time to 45 of at most
30,000 events, for each population and three seeds. "Whole" is the mean over the populations of the whole table.
"""

import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd

import gpucyto as gc
from gpucyto.benchmark.peers import flowsom_nodes

from gated_data import load_gated

METHODS = {
    "default": lambda events, seed: gc.fit_spade(events, k=100, seed=seed).labels[0],
    "paper preset": lambda events, seed: gc.fit_spade(events, k=100, seed=seed, preset="paper").labels[0],
} | ({"FlowSOM": flowsom_nodes} if find_spec("flowsom") else {})


def f1(populations, nodes, name):
    named = pd.Series(populations).groupby(nodes).transform(lambda own: own.value_counts().idxmax()).to_numpy()
    return 2 * np.sum((named == name) & (populations == name)) / (np.sum(named == name) + np.sum(populations == name))


def scores(method, events, populations):
    nodes, rare = method(events, 0), []
    whole = np.mean([f1(populations, nodes, name) for name in np.unique(populations)])
    events, populations = events[:30_000], populations[:30_000]
    for name in np.unique(populations):
        for seed in range(3):
            surplus = np.random.default_rng(seed).permutation(np.flatnonzero(populations == name))[45:]
            rare.append(f1(np.delete(populations, surplus), method(np.delete(events, surplus, axis=0), seed), name))
    return np.mean(rare), whole


def main(folder):
    columns = [f"{kind}, {name}" for kind in ("Rare", "Whole") for name in METHODS]
    print("| Study |", " | ".join(columns), "|\n|---" + "|--:" * len(columns) + "|")
    for study, tables in load_gated(folder).items():
        means = np.mean([[scores(method, *table) for method in METHODS.values()] for table in tables.values()], axis=0)
        print(f"| {study} |", " | ".join(f"{value:.2f}" for value in means.T.ravel()), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
