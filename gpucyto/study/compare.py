"""Testing a run's populations between two conditions, and the folder that holds the tests."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.errors import InputError, check_choice, check_integer
from gpucyto.io.tables import write_table
from gpucyto.options import Default, Design, FigureFormat, PathLike
from gpucyto.runtime.folder import open_folder
from gpucyto.runtime.job import own_version
from gpucyto.stats.contrast import make_contrast, without_repeats
from gpucyto.study.comparison import Comparison, compare_tables
from gpucyto.study.stored import RunLike, as_run


@documented
def compare(
    run: RunLike,
    by: str,
    *,
    reference: str | int,
    condition: str | int | None = None,
    paired_by: str | None = None,
    design: Design | None = None,
    by_node: bool = False,
    markers: Sequence[str] | None = None,
    least_events: int = Default.least_events,
    key: str | None = None,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
) -> Comparison:
    """Test each population's abundance, and its signalling markers' medians, between two conditions.

    The unit is the sample, and no events are needed. The tests are Welch's or the paired t test, with Benjamini and
    Hochberg's q values. This is also the `compare` method of a result.

    Parameters
    ----------
    {run}
    by
        The column of the design table that holds the conditions.
    reference
        The condition that effects are measured from.
    condition
        The other one, if the column has more than two.
    paired_by
        The column that names each sample's subject, if subjects are in both conditions.
    design
        A table with a row per file. By default, the run's own.
    by_node
        Whether to test nodes instead of populations.
    markers
        By default, the antibodies that the tree was not built on.
    {least_events}
    key
        The `key_added` of the run, in an AnnData that has several.
    out
        A new or empty folder for the tables, figures and report that the command writes.
    figures
        The format of the figures in `out`.

    Returns
    -------
    Comparison
        A table of abundance, and one of markers.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=8, events=1500, markers=18)
    >>> result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=30, design=batch.design)
    >>> found = result.compare("condition", reference="reference", paired_by="donor").markers
    >>> found.loc[found["effect"].idxmax(), "marker"]
    'pS6'
    """
    check_choice("figures", figures, get_args(FigureFormat))
    least_events = check_integer("least_events", least_events, 1)
    tables = as_run(run, key)
    samples = tables.design_or(design)
    if samples is None:
        raise InputError("A comparison needs a design table, with a column of files and one of conditions.")
    samples = samples[tables.counts.any()]
    if "fingerprint" in tables.diagnostics:
        samples = without_repeats(samples, by, tables.diagnostics["fingerprint"])
    contrast = make_contrast(samples, by, reference, condition, paired_by)
    comparison = compare_tables(tables, contrast, by_node=by_node, markers=markers, least_events=least_events)
    if out is not None:
        _write_comparison(comparison, Path(out), figures)
    return comparison


def _write_comparison(comparison: Comparison, out: Path, suffix: str) -> None:
    from gpucyto.study.comparison_plots import write_figures  # Matplotlib takes a second to import

    tables = {"abundance": comparison.abundance, "markers": comparison.markers}
    record = {"gpucyto": own_version(), "command": "compare", "comparison": str(comparison.contrast)}
    contents = [zlib.crc32(pd.util.hash_pandas_object(table).to_numpy().data) for table in tables.values()]
    with open_folder(out, record | {"contents": contents, "figures": suffix}) as folder:
        if not folder.is_finished:
            for name, table in tables.items():
                write_table(out / f"{name}.csv", table)
            write_figures(comparison, out, suffix)
            folder.finish(record)
