"""Filling a run's folder."""

import logging
from dataclasses import replace

from gpucyto.preprocess.alignment.view import AlignmentView
from gpucyto.preprocess.recipe import Batch
from gpucyto.runtime.job import Job
from gpucyto.study.aligning import write_view
from gpucyto.study.folder import write_tables
from gpucyto.study.run import Run

log = logging.getLogger("gpucyto")


def finish_run(run: Run, batch: Batch, job: Job) -> Run:
    """Fill the job's folder, if it has one."""
    view = AlignmentView.of(batch)
    run = replace(run, alignment=view and view.moves)
    if view and not job.out:
        log.info(view)
    if job.out:
        with job.stage("Tables and figures"):
            from gpucyto.study.plots import write_figures  # Matplotlib takes a second to import

            write_tables(run, job.out)
            write_figures(run, job.out, job.options.figures, batch.gate_view)
            write_view(view, job.out, job.out / "figures", job.options.figures)
    return run
