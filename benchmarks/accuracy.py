"""The tables of docs/accuracy.md. FlowSOM and Leiden need the peers extra.

    python benchmarks/accuracy.py seeds FOLDER PANEL_CSV     agreement between seeds, on a batch of FCS files
    python benchmarks/accuracy.py gates FOLDER               agreement with the gates of a folder of tables
    python benchmarks/accuracy.py rare FOLDER                F1 of each gated population, thinned to 45 events
    python benchmarks/accuracy.py types TABLE TYPES_CSV      F1 of named cell types, whose names are the gates'

Add the names of some methods, such as "default", to run only those.
"""

import sys
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

import gpucyto as gc
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.stats.agreement import adjusted_rand

from gated_data import load_gated

SEEDS = range(200, 205)  # no setting was chosen on these
RARE_EVENTS = 45
RARE_AMONG = 30_000
RARE_NODES = 100  # as on FlowSOM's map


class Found(NamedTuple):
    """Of each event, from 0."""

    populations: np.ndarray
    nodes: np.ndarray
    tree: object = None  # a sparse matrix of the edges


def spade(samples, seed, wanted, k, **settings):
    result = gc.fit_spade(samples, seed=seed, k=k, **settings)
    nodes = np.concatenate(result.labels) - 1
    tree = coo_array((np.ones(k - 1), tuple(result.edges.T - 1)), (k, k)).tocsr()
    return Found(pd.factorize(result.groups)[0][nodes], nodes, tree)


def flowsom(samples, seed, wanted, k):
    from flowsom.models import FlowSOMEstimator

    model = FlowSOMEstimator(xdim=10, ydim=10, seed=seed, n_clusters=wanted)
    populations = model.fit_predict(np.concatenate(samples))
    tree = minimum_spanning_tree(cdist(model.codes, model.codes))
    return Found(populations.astype(int), model.cluster_labels.astype(int), tree)


def leiden(samples, seed, wanted, k, resolution):
    import random

    import igraph

    events = np.concatenate(samples)
    neighbours = gc.kneighbors(events, events, 16, metric="euclidean")[0][:, 1:]
    links = np.column_stack([np.repeat(np.arange(len(events)), 15), neighbours.ravel()])
    random.seed(seed)
    found = igraph.Graph(len(events), links).community_leiden("modularity", resolution=resolution, n_iterations=2)
    return Found(np.array(found.membership), np.array(found.membership))


METHODS = {
    "default": spade,
    '`tree="mst"`': partial(spade, tree="mst"),
    '`upsampling="cell"`': partial(spade, upsampling="cell"),
    "paper preset": partial(spade, preset="paper"),
    "FlowSOM": flowsom,
    "Leiden 1": partial(leiden, resolution=1),
    "Leiden 0.1": partial(leiden, resolution=0.1),
}


def between_seeds(runs):
    """The mean adjusted Rand index of the populations, and the mean correlation of distances along the trees."""
    pairs = list(combinations(range(len(runs)), 2))
    populations = np.mean([adjusted_rand(runs[a].populations, runs[b].populations) for a, b in pairs])
    if runs[0].tree is None:
        return populations, np.nan
    events = np.random.default_rng(0).integers(len(runs[0].nodes), size=(2, 20_000))
    steps = [shortest_path(run.tree, directed=False, unweighted=True)[tuple(run.nodes[events])] for run in runs]
    return populations, np.mean([np.corrcoef(steps[a], steps[b])[0, 1] for a, b in pairs])


def f1(gates, clusters, name):
    """When each cluster takes the name of its largest gate."""
    called = pd.crosstab(clusters, gates).idxmax(axis=1).reindex(clusters).to_numpy() == name
    return 2 * np.sum(called & (gates == name)) / (called.sum() + np.sum(gates == name))


def show(*cells):
    print(
        "|",
        " | ".join(f"{cell:.2f}".replace("nan", "") if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def seeds_table(methods, folder, panel):
    samples = open_batch(folder, Reading(markers=panel)).points()
    show("Method", "Populations", "Agreement of populations", "Correlation of trees")
    for name, method in methods.items():
        runs = [method(samples, seed, wanted=10, k=200) for seed in SEEDS]
        show(name, round(np.median([len(np.unique(run.populations)) for run in runs])), *between_seeds(runs))


def gates_table(methods, folder):
    show("Table", "Gates", *methods)
    for tables in load_gated(folder).values():
        for table, (events, gates) in tables.items():
            codes = pd.factorize(gates)[0]
            cells = []
            for method in methods.values():
                runs = [method([events], seed, wanted=codes.max() + 3, k=200) for seed in SEEDS[:2]]
                with_gates = np.mean([adjusted_rand(codes, run.populations) for run in runs])
                cells.append(f"{with_gates:.2f} ({between_seeds(runs)[0]:.2f})")
            show(table, codes.max() + 1, *cells)


def rare_table(methods, folder):
    show("Study", "Cases", *methods)
    for study, tables in load_gated(folder).items():
        scores = [
            rare_scores(methods, events, gates, name) for events, gates in tables.values() for name in np.unique(gates)
        ]
        show(
            study, len(scores), *(f"{nodes:.2f} ({populations:.2f})" for nodes, populations in np.mean(scores, axis=0))
        )


def rare_scores(methods, events, gates, name):
    """For each method, the F1 of its nodes and of its populations."""
    rows = np.random.default_rng(SEEDS[0]).permutation(len(gates))
    is_rare = gates[rows] == name
    kept = np.concatenate([rows[is_rare][:RARE_EVENTS], rows[~is_rare][:RARE_AMONG]])
    events = events[kept]
    gates = gates[kept]
    runs = (method([events], SEEDS[0], wanted=len(set(gates)) + 2, k=RARE_NODES) for method in methods.values())
    return [(f1(gates, run.nodes, name), f1(gates, run.populations, name)) for run in runs]


def types_table(_, table, types):
    events = pd.read_csv(table).dropna(subset="population")
    gates = events.pop("population").to_numpy()
    show("Seed", "Mean F1", "Lowest")
    for seed in SEEDS:
        result = gc.fit_spade(events, cell_types=types, seed=seed)
        called = result.groups[result.labels[0]].to_numpy()
        scores = pd.Series(
            {
                name: 2 * np.sum((called == name) & (gates == name)) / np.sum([called == name, gates == name])
                for name in set(gates)
            }
        )
        show(seed, scores.mean(), f"{scores.idxmin()} {scores.min():.2f}")


if __name__ == "__main__":
    table, *arguments = sys.argv[1:]
    peers = {name: method for name, method in METHODS.items() if table == "seeds" or "=" not in name}
    chosen = {name: method for name, method in METHODS.items() if name in arguments} or peers
    paths = [argument for argument in arguments if argument not in METHODS]
    {"seeds": seeds_table, "gates": gates_table, "rare": rare_table, "types": types_table}[table](chosen, *paths)
