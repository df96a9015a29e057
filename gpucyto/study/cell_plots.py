"""Figures of the cells that a run keeps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gpucyto.docstrings import documented
from gpucyto.errors import InputError
from gpucyto.plotting.canvas import save, text
from gpucyto.plotting.cells import CELLS_PAGE, EMBEDDING_PAGE, MARGIN, draw_cells, draw_embedding
from gpucyto.preprocess.design_roles import meaning, values_of
from gpucyto.preprocess.names.lookup import find_name
from gpucyto.study.embedding import AXES, embed_cells, is_embedded, kept_cells
from gpucyto.study.folder import write_cells
from gpucyto.study.node_values import named_groups
from gpucyto.study.report import write_report
from gpucyto.study.run import Run
from gpucyto.study.stored import RunLike, as_run


@documented
def plot_cells(
    result: RunLike,
    x: str,
    y: str,
    *,
    population: str | ArrayLike | None = None,
    against: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a population's cells on two markers, over its parent's in grey, with the cuts of its cell type.

    The dots are the run's kept cells, among which rare populations have more than their share. The histograms allow
    for that, and each is scaled to its own peak.

    Parameters
    ----------
    {result}
    x, y
        Any two antibodies.
    population
        Any name in the hierarchy, or a list of nodes. By default, all cells.
    against
        The population to draw in grey, or ``"all"``. By default, the parent.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> samples = gc.datasets.simulate_batch(samples=1, events=3000, markers=6).samples
    >>> result = gc.fit_spade(samples, cell_types="human", k=30)
    >>> gc.plot_cells(result, "CD4", "CD8", population="CD4 T cells").figure.savefig("cd4.png")
    """
    run = as_run(result)
    cells = kept_cells(run)
    markers = [_marker(run, name) for name in (x, y)]
    path: Sequence[str] = ()
    nodes = run.counts.index.to_numpy()
    if isinstance(population, str):
        name = run.find_population(population)
        assert run.grouping
        path = run.grouping.paths[name]
        nodes = np.array(run.grouping.members[name])
    elif population is not None:
        nodes = np.ravel(population)
        if not np.isin(nodes, run.counts.index).all():
            raise InputError(f"population must be a name, or nodes from 1 to {run.k}.")
    parent = ["all", *path[:-1]][-1] if against is None else against
    if parent != "all":
        parent = run.find_population(parent)
        assert run.grouping
        cells = cells[cells["node"].isin([*run.grouping.members[parent], *nodes])]
    cells = cells.dropna(subset=markers)

    weights = cells["node"].map(run.counts.sum(axis=1) / cells["node"].value_counts()).to_numpy()
    cuts = run.model.cuts if run.model else pd.DataFrame(columns=["cell_type", "marker", "value"])
    axes: Axes = CELLS_PAGE.axes_or_new(ax)
    draw_cells(axes, cells[markers], weights, cells["node"].isin(nodes).to_numpy(), cuts[cuts["cell_type"].isin(path)])
    if population is not None:
        among = "all cells" if parent == "all" else parent
        axes.set_title(text(f"{path[-1] if path else 'The nodes'} among {among}"), y=1.02 + MARGIN)
    return axes


@documented
def plot_embedding(result: RunLike, color: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a UMAP of a run's kept cells. To draw several, give it the result of `embed_cells`.

    Parameters
    ----------
    {result}
    color
        A marker, ``"sample"``, or a column of the design, such as the condition or the batch. By default, the
        population or, where those are many, its lineage.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> result = gc.fit_spade(gc.datasets.simulate_batch(samples=1, events=500, markers=6).samples, k=10)
    >>> gc.plot_embedding(result, "CD3").figure.savefig("umap.png")
    """
    run = as_run(result)
    values = _values(run, color)
    places = kept_cells(embed_cells(run))[AXES].to_numpy()
    axes: Axes = EMBEDDING_PAGE.axes_or_new(ax)
    draw_embedding(axes, places, values)
    return axes


def save_embedding(folder: Path, path: Path, color: str | None) -> None:
    """The first one is kept in the run's folder, for later figures and for its report."""
    stored = as_run(folder)
    _values(stored, color)  # a misspelt name is refused before the wait
    run = embed_cells(stored)
    save(plot_embedding(run, color, ax=EMBEDDING_PAGE.for_file()), path)
    if not is_embedded(stored):
        write_cells(run, folder)
        write_report(run, folder / "report.html")


def _marker(run: Run, typed: str) -> str:
    names = kept_cells(run).columns.drop(["sample", "node"]).tolist()
    return str(names[find_name(typed, names, "the run")])


def _values(run: Run, color: str | None) -> pd.Series:
    cells = kept_cells(run)
    if color is None or meaning(color) == "population":
        names = named_groups(run, run.grouping) if run.grouping else pd.Series("cells", run.counts.index)
        return cells["node"].map(names).astype(pd.CategoricalDtype(names.unique())).rename("Populations")
    if meaning(color) == "sample":
        return cells["sample"]
    for name, column in () if run.design is None else run.design.items():
        if meaning(name) == meaning(color):
            return cells["sample"].astype(str).map(values_of(column)).rename(name)
    return cells[_marker(run, color)]
