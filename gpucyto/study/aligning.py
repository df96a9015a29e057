"""Aligned values for other tools: as tables, and as FCS copies."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError
from gpucyto.io.design import read_design
from gpucyto.io.fcs.reader import Sample
from gpucyto.io.fcs.writer import write_fcs
from gpucyto.io.sources import Samples
from gpucyto.io.spillover import SPILLOVER_KEYS
from gpucyto.io.tables import write_table
from gpucyto.options import (
    AlignName,
    BackendName,
    Cofactor,
    Default,
    Design,
    FigureFormat,
    GateLike,
    Markers,
    PanelTable,
    PathLike,
    Table,
    TransformName,
)
from gpucyto.preprocess.alignment.plan import plan_alignment
from gpucyto.preprocess.alignment.samples import align_batch
from gpucyto.preprocess.alignment.view import AlignmentView
from gpucyto.preprocess.design_roles import batch_column
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.preprocess.scale.transforms import undo_transforms
from gpucyto.runtime.copies import file_stem
from gpucyto.runtime.job import RunOptions, start_job

log = logging.getLogger("gpucyto")


@documented
def align_samples(
    samples: Samples,
    *,
    design: Design | None = None,
    markers: Markers | None = None,
    align: AlignName = Default.align,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
) -> Sequence[pd.DataFrame]:
    """Bring a study's batches onto one scale, by a rising curve for each batch and marker.

    No control sample is needed, and a difference in the populations' frequencies is not taken for drift.

    Parameters
    ----------
    {samples}
    design
        A table with a row per ``file`` and a column ``batch``. A column ``control`` may mark a repeated sample in each.
    {markers}
    align
        ``"auto"`` aligns the batches but for those that are confounded with a condition, ``"batch"`` aligns them all,
        and ``"sample"`` each sample.
    {reading}
    {backend}
    progress
        Whether to show each stage's progress.
    out
        A new or empty folder for an FCS copy of each sample, with all its events, compensated and on the linear scale.
    figures
        The format of the figure in `out`, or ``"none"``.

    Returns
    -------
    sequence of pandas.DataFrame
        For each sample, the aligned and transformed markers of the events in the gate. With `out`, each is made when it
        is asked for.

    Examples
    --------
    >>> events = gc.datasets.simulate_events(8000, markers=6)[0]
    >>> design = pd.DataFrame({"file": ["a", "b"], "batch": [1, 2]})
    >>> a, b = gc.align_samples({"a": events[::2], "b": 0.8 * events[1::2]}, design=design)
    >>> bool((a.mean() - b.mean()).abs().max() < 0.1)
    True
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    options = RunOptions(backend, None, progress, out, figures)
    batch = open_batch(samples, reading)
    table = None if design is None else read_design(design, batch.paths)
    batch = aligned_batch(batch, table, align, backend)
    tables = AlignedTables(batch)
    if out is None:
        return list(tables)
    with start_job(
        "align", batch, options, {"align": align}, {"design": None if table is None else table.to_csv()}
    ) as job:
        if job.out:
            job.gather("Writing", WriteAligned(job.out.absolute() / "fcs"), batch.with_events().inputs)
            write_view(AlignmentView.of(batch), job.out, job.out, figures)
        else:
            job.check(batch.with_events().inputs)
    return tables


def aligned_batch(batch: Batch, design: pd.DataFrame | None, align: AlignName, backend: BackendName) -> Batch:
    if align == "auto" and (design is None or not batch_column(design)):
        raise InputError('Aligning needs a design table with a column "batch". Or set align to "sample".')
    return align_batch(batch, plan_alignment(batch, design, align), get_backend(backend))[0]


def write_view(view: AlignmentView | None, folder: Path, figures: Path, suffix: str) -> None:
    if view is None:
        return
    log.info(view)
    write_table(folder / "alignment.csv", view.moves.reset_index(allow_duplicates=True))
    if suffix != "none":
        from gpucyto.plotting.alignment import write_alignment  # Matplotlib takes a second to import

        write_alignment(view, figures / f"alignment.{suffix}")


@dataclass(frozen=True)
class AlignedTables(Sequence[pd.DataFrame]):
    batch: Batch

    def __len__(self) -> int:
        return len(self.batch.inputs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return AlignedTables(replace(self.batch, inputs=self.batch.inputs[index]))
        values = self.batch.recipe.apply(self.batch.inputs[index], may_keep_none=True)
        rows = None if values.kept is None else np.flatnonzero(values.kept)
        return pd.DataFrame(values.points, rows, list(values.markers), copy=values.points is values.linear)


@dataclass(frozen=True)
class WriteAligned:
    """The task of writing one sample's copy. A marker that does not move keeps its values exactly."""

    folder: Path

    def __call__(self, values: Values) -> None:
        sample = values.sample
        events = values.linear.copy()
        if sample.curves:
            moving = np.flatnonzero(sample.curves.moves.any(axis=1))
            every = replace(values, kept=None).in_order(moving)
            linear = undo_transforms(every.points, [values.transforms[name] for name in every.markers])
            events[:, [sample.columns[name] for name in every.markers]] = linear
        keywords = dict(sample.source.keywords) | {"$ORIGINALITY": "DataModified"}
        if sample.compensation.inverse is not None:
            keywords = {key: value for key, value in keywords.items() if key not in SPILLOVER_KEYS} | {
                "COMPENSATED": "true"
            }
        copy = Sample(events, sample.source.channels, sample.source.markers, keywords)
        write_fcs(self.folder / f"{file_stem(sample.source.name)}.fcs", copy)
