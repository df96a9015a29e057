"""Testing a run's populations between two conditions, and the folder that holds the tests."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.errors import InputError, check_choice, check_integer
from gpucyto.io.files import write_text
from gpucyto.io.tables import THOUSANDS, write_table
from gpucyto.options import Default, Design, FigureFormat, PathLike
from gpucyto.preprocess.design_roles import design_column, values_of
from gpucyto.preprocess.names.lookup import listed
from gpucyto.runtime.folder import open_folder
from gpucyto.runtime.job import own_version
from gpucyto.stats.contrast import Question, make_contrast
from gpucyto.study.comparison import Comparison, Tested, compare_tables
from gpucyto.study.stored import RunLike, as_run


@documented
def compare(
    run: RunLike,
    by: str,
    *,
    reference: str | float | None = None,
    condition: str | float | None = None,
    paired_by: str | None = None,
    subject: str | None = None,
    adjust: Sequence[str] | None = None,
    trend: bool = False,
    differs_by: str | None = None,
    of: Literal["sample", "parent"] = "sample",
    totals: str | None = None,
    design: Design | None = None,
    by_node: bool = False,
    markers: Sequence[str] | None = None,
    least_events: int = Default.least_events,
    key: str | None = None,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
) -> Comparison:
    """Test each population's abundance, its signalling markers and its positive cells between conditions.

    One linear model serves all designs, and no events are needed. The unit is the subject, batches are adjusted for,
    and variances are borrowed across tests as in limma. This is also the `compare` method of a run.

    Parameters
    ----------
    {run}
    by
        The column of the design table that holds the conditions.
    reference
        The condition that effects are measured from.
    condition
        The one to test against it. By default, each of the others.
    paired_by
        As `subject`, but leaves out the subjects that are in only one condition.
    subject
        The column that names each sample's subject, or ``"none"``. By default, one that is called patient, donor,
        subject, animal or the like.
    adjust
        Further columns to adjust for. The batch column is, unless this holds ``"none"``.
    trend
        Whether `by` holds numbers, such as doses or days. The effect is then the change for each 1.
    differs_by
        A column of arms. The effect is then how much the change differs from that in the arm that sorts first.
    of
        Whether abundance is a share of the sample, or of the parent population.
    totals
        A column of each sample's counted cells. Abundance is then a number of cells, and not a share.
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
        The format of the figures in `out`, or ``"none"``.

    Returns
    -------
    Comparison
        A table of abundance, one of markers, and one of positive cells.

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
    check_choice("of", of, ("sample", "parent"))
    if totals is not None and of == "parent":
        raise InputError("Abundance is either of the parent or of the totals. Give one of the two.")
    dropped = dict.fromkeys(tables.counts.columns[~tables.counts.any()], "no events in the gate")
    numbers = None if totals is None else _totals(samples, totals)
    if numbers is not None:
        dropped = dict.fromkeys(numbers.index[numbers.isna()], f"no {numbers.name}") | dropped
    question = Question(
        by,
        reference,
        condition,
        paired_by,
        subject,
        [str(name).strip() for name in listed(adjust or [])],
        trend,
        differs_by,
    )
    contrast = make_contrast(samples, question, tables.diagnostics.get("fingerprint", pd.Series(dtype=str)), dropped)
    used = contrast.samples.index
    tested = Tested(
        tables,
        used,
        by_node,
        of if numbers is None else "totals",
        None if numbers is None else numbers[used].to_numpy(),
        least_events,
    )
    comparison = compare_tables(tested, contrast, markers)
    if out is not None:
        _write_comparison(comparison, Path(out), figures)
    return comparison


def _totals(design: pd.DataFrame, typed: str) -> pd.Series:
    cells = values_of(design[design_column(design, typed)])
    for sample, cell in cells.dropna().items():
        if (
            ("," in cell and THOUSANDS.fullmatch(cell))
            or not re.fullmatch(r"\d*[.,]?\d+(e[-+]?\d+)?", cell, re.IGNORECASE)
            or not float(cell.replace(",", "."))
        ):
            raise InputError(
                f'The {cells.name} of {sample} is "{cell}". It must be a number above 0, with no thousands mark.'
            )
    return cells.str.replace(",", ".").astype(float)


def _write_comparison(comparison: Comparison, out: Path, suffix: str) -> None:
    from gpucyto.study.comparison_plots import write_figures  # Matplotlib takes a second to import

    tables = {
        "abundance": comparison.abundance,
        "markers": comparison.markers,
        "samples": comparison.samples.reset_index(),
    }
    if len(comparison.positive):
        tables["positive"] = comparison.positive
    record = {"gpucyto": own_version(), "command": "compare", "comparison": str(comparison.contrast)}
    contents = [zlib.crc32(pd.util.hash_pandas_object(table).to_numpy().data) for table in tables.values()]
    with open_folder(out, record | {"contents": contents, "figures": suffix}) as folder:
        if not folder.is_finished:
            for name, table in tables.items():
                write_table(out / f"{name}.csv", table)
            write_text(out / "summary.txt", f"{comparison}\n")
            write_figures(comparison, out, suffix)
            folder.finish(record)
