"""The SPADE supplement's checks of a tree: against added noise (S3), and against the choice of markers (S2)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError, check_number
from gpucyto.io.sources import Opener, Samples
from gpucyto.options import (
    BackendName,
    ClusteringName,
    Cofactor,
    DaskClient,
    Default,
    GateLike,
    Markers,
    PanelTable,
    Preset,
    Table,
    TransformName,
    TreeName,
    UpsamplingName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.runtime.job import RunOptions
from gpucyto.spade.fit import run_spade
from gpucyto.spade.steps.settings import Steps, Thinning, make_settings
from gpucyto.stats.agreement import adjusted_rand
from gpucyto.study.run import Run

EVENT_PAIRS = 20_000


@documented
def noise_robustness(
    samples: Samples,
    levels: Sequence[float] = (0, 0.05, 0.1, 0.2),
    *,
    markers: Markers | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    preset: Preset = Default.preset,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    radius_multiple: float | None = None,
    radius_cap: float | None = None,
    outlier_percentile: float | None = None,
    target_share: float | None = None,
    target_number: int | None = None,
    target_percentile: float | None = None,
    exact_counts: bool | None = None,
    pool_size: int | None = None,
    clustering: ClusteringName | None = None,
    upsampling: UpsamplingName | None = None,
    tree: TreeName | None = None,
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
) -> pd.DataFrame:
    """Compare a tree with trees built from another seed, after adding Gaussian noise. The samples are held in memory.

    Parameters
    ----------
    {samples}
    levels
        The noise's SD, as shares of each marker's SD. At 0, only the seed changes.
    {markers}
    {spade}
    {reading}
    {workers}

    Returns
    -------
    pandas.DataFrame
        A row per level, with the measures of `compare_trees`.

    Examples
    --------
    >>> events, _ = gc.datasets.simulate_events(3000, markers=8)
    >>> gc.noise_robustness(events, levels=[0, 0.5], k=20).shape
    (2, 3)
    """
    thinning = Thinning(radius_multiple, radius_cap, outlier_percentile, target_share, target_number, target_percentile)
    settings = make_settings(preset, k, seed, thinning, Steps(exact_counts, pool_size, clustering, upsampling, tree))
    options = RunOptions(backend, client, progress)
    shares = [check_number("a noise level", level, 0) for level in np.atleast_1d(levels).tolist()]
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    points = open_batch(samples, reading).points()
    spread = np.concatenate(points).std(axis=0, dtype=np.float64)
    rng = np.random.default_rng(seed)

    def fit(arrays: list[Array], seed: int) -> Run:
        return run_spade(
            open_batch(arrays, Reading(transform="none")), replace(settings, seed=seed), options, groups=None
        )

    original = fit(points, seed)
    rows = []
    for share in shares:
        noisy = [each + rng.normal(size=each.shape) * (share * spread) for each in points]
        rows.append(compare_trees(original, fit(noisy, seed + 1)))
    return pd.DataFrame(rows, pd.Index(shares, name="noise"))


@documented
def marker_robustness(
    samples: Samples,
    marker_sets: Sequence[Markers],
    *,
    markers: Markers | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    preset: Preset = Default.preset,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    radius_multiple: float | None = None,
    radius_cap: float | None = None,
    outlier_percentile: float | None = None,
    target_share: float | None = None,
    target_number: int | None = None,
    target_percentile: float | None = None,
    exact_counts: bool | None = None,
    pool_size: int | None = None,
    clustering: ClusteringName | None = None,
    upsampling: UpsamplingName | None = None,
    tree: TreeName | None = None,
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
) -> pd.DataFrame:
    """Compare the tree on `markers` with trees built on other markers.

    Parameters
    ----------
    {samples}
    marker_sets
        The markers of each other tree.
    {markers}
    {spade}
    {reading}
    {workers}

    Returns
    -------
    pandas.DataFrame
        A row per set, with the measures of `compare_trees`.

    Examples
    --------
    >>> samples = gc.datasets.simulate_batch(samples=1, events=3000, markers=8).samples
    >>> gc.marker_robustness(samples, [["CD3"], ["CD3", "CD20"]], k=20).index.tolist()
    ['CD3', 'CD3, CD20']
    """
    thinning = Thinning(radius_multiple, radius_cap, outlier_percentile, target_share, target_number, target_percentile)
    settings = make_settings(preset, k, seed, thinning, Steps(exact_counts, pool_size, clustering, upsampling, tree))
    options = RunOptions(backend, client, progress)
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    sources = Opener(dataset).open_all(samples)

    def fit(markers: Markers | None) -> Run:
        return run_spade(open_batch(sources, replace(reading, markers=markers)), settings, options, groups=None)

    original = fit(markers)
    rows = {", ".join(other.markers): compare_trees(original, other) for other in map(fit, marker_sets)}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("markers")


def compare_trees(first: Run, second: Run) -> dict[str, float]:
    """Measure how alike two trees of the same events are: 1 is the same, and 0 is chance.

    Parameters
    ----------
    first, second
        Results on the same samples, in the same order.

    Returns
    -------
    dict
        ``node_agreement`` and ``group_agreement`` are adjusted Rand indices, of the nodes and of the automatic
        populations. ``tree_correlation`` is that of the distances along the two trees, between random pairs of events.

    Examples
    --------
    >>> events, _ = gc.datasets.simulate_events(3000, markers=8)
    >>> first, second = (gc.fit_spade(events, k=20, seed=seed) for seed in (0, 1))
    >>> list(gc.compare_trees(first, second))
    ['node_agreement', 'group_agreement', 'tree_correlation']
    """
    if first.diagnostics["events"].tolist() != second.diagnostics["events"].tolist():
        raise InputError("Comparing trees needs two results on the same samples.")
    nodes = []
    groups = []
    distances = []
    both = np.array([np.concatenate(list(result.labels)) for result in (first, second)])
    for result, labels in zip((first, second), both[:, both.all(axis=0)] - 1, strict=True):  # in both gates
        start, end = labels[(np.random.default_rng(0).random((2, EVENT_PAIRS)) * len(labels)).astype(int)]
        nodes.append(labels)
        groups.append(pd.factorize(result.suggest_groups())[0][labels])
        distances.append(_distances_along_tree(result)[start, end])
    return {
        "node_agreement": adjusted_rand(*nodes),
        "group_agreement": adjusted_rand(*groups),
        "tree_correlation": float(np.corrcoef(distances)[0, 1]),
    }


def _distances_along_tree(result: Run) -> Array:
    parents, children = result.edges.T - 1
    lengths = np.abs(result.centers[parents] - result.centers[children]).sum(axis=1, dtype=np.float64)
    return shortest_path(csr_array((lengths, (parents, children)), shape=(result.k, result.k)), directed=False)
