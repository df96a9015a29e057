"""A UMAP of the cells that a run keeps."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.primitives import kneighbors
from gpucyto.errors import InputError
from gpucyto.study.run import Run
from gpucyto.study.stored import RunLike, as_run

AXES = ["UMAP 1", "UMAP 2"]
NEIGHBOURS = 15


def kept_cells(run: Run) -> pd.DataFrame:
    if run.cells is None:
        raise InputError("This run was stored without cells. Apply its tree to its files to get them.")
    return run.cells


def is_embedded(run: Run) -> bool:
    return run.cells is not None and AXES[0] in run.cells


@documented
def embed_cells(result: RunLike) -> Run:
    """Lay out a run's kept cells by UMAP, on their exact neighbours in the tree's markers. Needs ``gpucyto[umap]``.

    Parameters
    ----------
    {result}

    Returns
    -------
    Run
        The same run with the columns ``UMAP 1`` and ``UMAP 2`` in its `cells`, which `plot_embedding` and
        `write_report` then show. A run that has them is returned as it is.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(samples=1, events=500, markers=6).samples, k=10)
    >>> gc.embed_cells(result).cells.filter(like="UMAP").shape
    (500, 2)
    """
    run = as_run(result)
    cells = kept_cells(run)
    if is_embedded(run):
        return run
    if len(cells) <= NEIGHBOURS:
        raise InputError(f"A UMAP needs more than {NEIGHBOURS} cells, but the run has {len(cells)}.")
    try:
        from umap import UMAP
    except ModuleNotFoundError:
        raise InputError('A UMAP needs umap-learn: pip install "gpucyto[umap]"') from None

    values = cells[list(run.markers)].to_numpy(np.float32)
    graph = kneighbors(values, values, NEIGHBOURS, metric="euclidean")
    umap = UMAP(
        NEIGHBOURS,
        min_dist=0.3,
        init="pca",
        random_state=0,
        n_jobs=1,
        compatibility_layout=False,
        precomputed_knn=tuple(graph),
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that it cannot place further cells
        places = umap.fit_transform(values)
    return replace(run, cells=cells.assign(**dict(zip(AXES, places.T, strict=True))))
