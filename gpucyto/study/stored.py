"""A run wherever it is kept: in memory, in its folder, or in an AnnData."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from gpucyto.errors import InputError
from gpucyto.io.objects import is_anndata
from gpucyto.options import PathLike
from gpucyto.study.annotated import run_in_anndata
from gpucyto.study.folder import read_run
from gpucyto.study.run import Run

if TYPE_CHECKING:
    from anndata import AnnData

type RunLike = Run | PathLike | AnnData


def load_run(folder: "PathLike | AnnData", *, key: str | None = None) -> Run:
    """Open a finished run.

    Parameters
    ----------
    folder
        As written by ``gpucyto spade``, ``apply`` or ``match``, or by their functions with `out`. Or an AnnData that
        `tl.spade` or `tl.match` has run on, which is taken as it is now: its events, and its columns in ``obs``.
    key
        The `key_added` of the run in an AnnData. By default ``"spade"``, or its only one.

    Returns
    -------
    Run
        The tree and the tables. Labels are read from the folder's files when they are asked for.

    Examples
    --------
    >>> samples = gc.datasets.simulate_batch(samples=2, events=1000, markers=4).samples
    >>> _ = gc.fit_spade(samples, k=10, out="run")
    >>> gc.load_run("run").counts.shape
    (10, 2)
    """
    return as_run(folder, key or ("spade" if is_anndata(folder) and "spade" in getattr(folder, "uns", ()) else None))


def as_run(run: RunLike, key: str | None = None) -> Run:
    if isinstance(run, Run):
        return run
    if isinstance(run, str | os.PathLike):
        return read_run(Path(run))
    if not is_anndata(run):
        raise InputError(
            f"A run is the result of SPADE or of matching, its folder or an AnnData, not {type(run).__name__}."
        )
    return run_in_anndata(run, key)
