"""Renaming and merging the populations of a finished run."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from gpucyto.docstrings import documented
from gpucyto.errors import check_choice, warn
from gpucyto.options import Default, FigureFormat, Groups, PathLike
from gpucyto.preprocess.design_roles import some_of
from gpucyto.runtime.folder import open_folder
from gpucyto.runtime.job import own_version
from gpucyto.study.folder import write_tables
from gpucyto.study.groups import checked_groups, groups_of
from gpucyto.study.renaming import with_groups
from gpucyto.study.run import Run
from gpucyto.study.stored import RunLike, as_run


@documented
def regroup(
    run: RunLike, groups: Groups, *, out: PathLike | None = None, figures: FigureFormat = Default.figures
) -> Run:
    """Rename or merge a run's populations, with no need of its events. This is also the `regroup` method of a run.

    A renamed population keeps all its statistics. A merged one has counts, and gets medians from `apply_tree`.

    Parameters
    ----------
    {run}
    groups
        A table or mapping from ``population`` to ``new_name``, a table of ``node`` and ``group``, or a number.
    out
        A new or empty folder for the tables, the figures, the report and the tree. It gets no label files.
    figures
        The format of the figures in `out`, or ``"none"``.

    Returns
    -------
    Run
        The same run with those groups, which its tree gives to later samples too.

    Examples
    --------
    >>> samples = gc.datasets.simulate_batch(samples=2, events=2000).samples
    >>> result = gc.fit_spade(samples, markers=["CD3", "CD20"], k=20)
    >>> "B cells" in result.regroup({"CD20+": "B cells"}).populations.index
    True
    """
    check_choice("figures", figures, get_args(FigureFormat))
    old = as_run(run)
    new, lacking = with_groups(old, groups_of(old, checked_groups(groups, old.k)))
    if lacking:
        warn(f"Only the events can give the medians of {some_of(lacking)}. Apply the tree to the files to get them.")
    if out is None:
        return new
    from gpucyto.study.plots import write_figures  # Matplotlib takes a second to import

    new = replace(new, name=Path(out).resolve().name)
    record = {"gpucyto": own_version(), "command": "regroup", "samples": {name: {} for name in new.samples}}
    contents = [new.graph.name, new.counts.to_csv(), None if new.groups is None else new.groups.to_csv(), figures]
    with open_folder(Path(out), record | {"contents": contents}) as folder:
        if not folder.is_finished:
            write_tables(new, folder.path)
            write_figures(new, folder.path, figures, None)
            folder.finish(record)
    return new
